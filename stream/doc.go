// Package stream runs pipelines as a series of small batches, exactly once.
//
// A program declares a [Pipeline]: in Go with [From], [Map], [Fold], [To] and the
// rest, or in SQL, which compiles to the [Flow]s beneath those. [Run] then repeats:
//
//	plan     ask the sources what is new, and log it
//	run      build the batch's RDDs, whose lineage joins the state of the batch before
//	commit   the sinks publish
//
// Now and then it checkpoints the state in the background, and cuts the lineage.
// After a crash it starts from the last checkpoint and replays the log.
//
// The checkpoint folder holds write-once files, each with a version and a checksum:
//
//	epochs/E          claimed by the E-th driver, which fences off those before
//	checkpoints/E-N-B source positions, event time, and the files that hold the state after batch B
//	edits/            the first checkpoint of each version of the program, which recovery never goes back past
//	log/B             the plan of batch B, and how the batch before ended
//	state/            layers of changes to the state
//	tables/           the contents of lookup tables, as plans saw them
//	input/            what batches read from compacted topics, which they could not read again
//	programs/         each version of the SQL, to replay its batches after an edit
//	rejected/         the records that could not be used
package stream
