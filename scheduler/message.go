package scheduler

// Message goes from the driver to a worker, in order. One field is set.
type Message struct {
	Entry  *[]byte // the next entry of the journal
	Launch *Launch
	Cancel uint64 // a Launch.Task
}

// Launch starts a task.
type Launch struct {
	Task        uint64
	Stage       ID
	Partition   int
	Attempt     int    // how many earlier ones failed
	Operator    string // describes the stage, for a worker that lacks it
	Fingerprint []uint64
	Shuffles    []Sources
}

// Sources says where the output of a shuffle's map side is.
type Sources struct {
	Shuffle ID
	Workers []string // for each map partition
}

// Result goes from a worker to the driver when a task ends.
type Result struct {
	Task     uint64
	Value    []byte
	Checksum uint64 // of a map task's output
	Kept     []Part // partitions of persistent nodes that the worker now holds
	Notes    []Note
	Failure  *Failure
}

// Part names a partition of a node.
type Part struct {
	Node      ID
	Partition int
}

// Note is what an operator tells the driver about a partition it has computed.
type Note struct {
	About Part
	Value []byte
}

// Failure is why a task failed.
type Failure struct {
	Message string
	Retry   bool // another attempt may succeed
	// Shuffle and Holder are set if map output could not be fetched.
	Shuffle ID
	Holder  string
}

func (f *Failure) Error() string { return f.Message }
