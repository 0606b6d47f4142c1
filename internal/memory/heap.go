package memory

// programBytes is the part of a process that Go's own limit does not cover: its code.
const programBytes = 24 << 20

// HeapLimit returns the limit for Go's collector that keeps a process within a budget.
func HeapLimit(budget int64) int64 { return budget - programBytes }
