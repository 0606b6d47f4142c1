// Package stream runs pipelines as a series of small batches, exactly once.
package stream
