package workloads

// Ordered lists the workloads that take each key's rows in the order of their event times.
var Ordered = []Workload{
	{Name: "rolling", Input: clicksInput, Solve: solveRolling},
	{Name: "asof", Input: marketInput, Solve: solveAsOf},
	{Name: "pattern", Input: loginsInput, Solve: solvePattern},
}
