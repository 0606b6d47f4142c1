// Package ledger manages a pipeline's checkpoint folder: its files, which driver may write to it, the checkpoint from which a
// run starts, and which files may be removed.
//
// The folder holds write-once files, each with a version and a checksum:
//
//	epochs/E          claimed by the E-th driver, which fences off those before
//	checkpoints/E-N-B source positions, event time, and the files that hold the state after batch B
//	edits/            the first checkpoint of each version of the program, which recovery never goes back past
//	log/B             the plan of batch B, and how the batch before ended
//	flags/B-WHY       batch B was given up, or met a damaged file
//	state/            the state, as layers of sorted changes
//	tables/           the contents of lookup tables, as plans saw them
//	input/            what batches read from compacted topics, which they could not read again
//	spool/            the snapshots and changes of PostgreSQL tables, until a checkpoint covers them
//	programs/         each version of the SQL, to replay its batches after an edit, and where in the input it ran
//	rebuild/          what a rebuild has computed so far, and then its state, until that is merged into new files
//	rejected/         the records that could not be used
//	requests/         requests to retry rejected records; answers/ has their outcomes
//	retries/B         the records that batch B retries, for as long as its plan is kept
//	retried/B         the outputs that still lack each of those records after batch B
//	drivers/          a file for each machine that has run a driver, which is locked while one runs there
//	events/           what has happened to the pipeline, for its web page; no run depends on it
//
// A driver writes through the [Ledger] that it claims. Anyone may read, also while a driver runs.
package ledger
