package memory

// programBytes is the part of a process that Go's own limit does not cover: its code, and what the
// collector overshoots by.
const programBytes = 52 << 20

// Least is the smallest budget that a whole process can keep to. A smaller one counts data alone.
const Least = 128 << 20

// HeapLimit returns the limit for Go's collector that keeps a process within a budget.
func HeapLimit(budget int64) int64 { return budget - programBytes }
