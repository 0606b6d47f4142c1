package workloads

// Changes lists the workloads whose results change and lose rows. Their inputs and outputs are topics with keys.
var Changes = []Workload{
	{Name: "revenue", Suite: "changes", Input: shopInput, Solve: solveRevenue, Reads: []string{"customers", "orders"}},
	{Name: "latest", Suite: "changes", Input: statusesInput, Solve: solveLatest},
	{Name: "top", Suite: "changes", Input: shopInput, Solve: solveTop, Reads: []string{"orders"}},
	{Name: "tpch-q3", Suite: "changes", Input: tpchInput, Solve: solveShippingPriority, Reads: []string{"customer", "orders", "lineitem"}},
	{Name: "tpch-q5", Suite: "changes", Input: tpchInput, Solve: solveLocalVolume},
	{Name: "tpch-q10", Suite: "changes", Input: tpchInput, Solve: solveReturnedItems},
}

// Message is a record in a topic. A tombstone has no Value.
type Message struct {
	Table      string // empty in an input that is one topic
	Partition  int
	Key, Value []byte
}

// Messages passes each of an input's records to emit, which must not keep the bytes.
func (in *Input) Messages(spec Spec, emit func(Message)) {
	if in.Generate == nil {
		in.GenerateKeyed(spec, emit)
		return
	}
	n := 0
	in.Generate(spec, func(record []byte) {
		emit(Message{Partition: n % spec.Partitions, Value: record})
		n++
	})
}

// partition returns the partition that has all the messages of the nth key.
func (s Spec) partition(n int) int { return int(s.id(n) >> 32 % uint64(s.Partitions)) }

// skewed draws one of so many keys. The first hundredth of them gets a tenth of the draws.
func (r random) skewed(keys int) int {
	x := r.Float64()
	return int(x * x * float64(keys))
}

// recent is skewed towards the last keys.
func (r random) recent(keys int) int { return keys - 1 - r.skewed(keys) }

func newKeyedAnswer() Answer {
	a := newAnswer()
	a.keyed = true
	return a
}
