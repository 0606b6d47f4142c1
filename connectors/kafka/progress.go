package kafka

import "slices"

// progress is how far one topic has been read.
type progress struct {
	Topic string          `json:"topic"`
	ID    topicID         `json:"id"`
	Next  map[int32]int64 `json:"next"`            // a partition added since is absent, and so starts at 0
	First map[int32]int64 `json:"first,omitempty"` // where reading began
	// Epochs holds, where it is known, the epoch of a leader whose log reached Next.
	Epochs map[int32]int32 `json:"epochs,omitempty"`
	// Handovers holds each partition's latest changes of leader.
	Handovers map[int32][]handover `json:"handovers,omitempty"`
	// End is the option end, and Ends holds the offsets that it has been resolved to so far.
	End  Bound           `json:"end,omitempty"`
	Ends map[int32]int64 `json:"ends,omitempty"`
}

// restart moves to the beginning of a recreated topic.
func (p *progress) restart(id topicID) {
	*p = progress{Topic: p.Topic, ID: id, Next: map[int32]int64{}, First: map[int32]int64{}, End: p.End}
}

// cursor returns where reading a partition goes on.
func (p *progress) cursor(partition int32) cursor {
	epoch, known := p.Epochs[partition]
	if !known {
		epoch = noEpoch
	}
	return cursor{partition, p.Next[partition], epoch, p.Handovers[partition]}
}

// addHandover records a change of leader, and drops the earlier ones that it replaces.
func (p *progress) addHandover(partition int32, h handover) {
	const mostKept = 4
	// The slice is cloned because cursors in other goroutines share it.
	earlier := slices.DeleteFunc(slices.Clone(p.Handovers[partition]), func(old handover) bool {
		return old.Epoch >= h.Epoch || old.Offset >= h.Offset
	})
	if p.Handovers == nil {
		p.Handovers = map[int32][]handover{}
	}
	p.Handovers[partition] = append(earlier[max(0, len(earlier)+1-mostKept):], h)
}

func (p *progress) moveTo(at cursor) {
	p.Next[at.partition] = at.offset
	p.setEpoch(at.partition, at.epoch)
}

func (p *progress) setEpoch(partition, epoch int32) {
	if p.Epochs == nil {
		p.Epochs = map[int32]int32{}
	}
	p.Epochs[partition] = epoch
}
