// Package engine runs a pipeline as a series of small batches, exactly once.
//
// SQL and package stream both compile to this engine. Each declares a [Pipeline] as [Flow]s, with [Read], [Derive], [Stateful]
// and [Write]. [Run] then repeats:
//
//	plan     ask the sources what is new, and log it (plan.go)
//	build    make the batch's RDDs, whose lineage joins the state of the batch before (graph.go)
//	execute  run them, and have the sinks commit (execute.go)
//
// Periodically it checkpoints the state in the background, and cuts the lineage (checkpoint.go). After a crash it starts from
// the last checkpoint and replays the log (recover.go). Package ledger stores the checkpoints and the log. The planner, the
// executor, the checkpointer and recovery are a type each, and loop.go decides when each one works.
//
// Package rebuild decides how a rebuild or a rewind replaces the state, and the engine runs its passes (pass.go).
//
// [Check], [Rewind], [OpenReplay] and [OwnTables] work on a pipeline's checkpoint without running it.
package engine
