package workloads

// Ordered lists the workloads that take each key's rows in the order of their event times.
var Ordered = []Workload{
	{Name: "pattern", Input: loginsInput, Solve: solvePattern},
}
