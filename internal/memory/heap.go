package memory

// programBytes is the part of a process that Go's own limit does not cover: its code, of which up to 48 MiB
// is resident, and what the collector overshoots by.
const programBytes = 60 << 20

// Least is the smallest budget that a whole process can keep to. A smaller budget limits only the data, and not the program itself.
const Least = 128 << 20

// HeapLimit returns the limit for Go's collector that keeps a process within a budget.
func HeapLimit(budget int64) int64 { return budget - programBytes }
