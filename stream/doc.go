// Package stream declares pipelines in Go, as typed streams of values.
//
// A job function reads sources with [From] or [FromTimed], passes the values through operators such
// as [Map], [Join], [Fold] and [Process], and writes them to sinks with [To]. Give the function to
// cli.Main, or to [engine.Run], which runs it in small batches, exactly once.
//
// Every process calls the job function, so it must declare the same pipeline everywhere. The names
// that it gives to sources, stateful operators and outputs find their positions, state and markers
// after a restart.
package stream

import "github.com/streamd/streamd/stream/engine"

// Pipeline is what a job function declares its streams on. It has the job's settings.
// Its methods, such as Need and Var, are documented at [engine.Pipeline].
type Pipeline = engine.Pipeline

// Batch tells the functions of [Transform] and [ForEachRDD] which batch they are in.
type Batch = engine.Batch
