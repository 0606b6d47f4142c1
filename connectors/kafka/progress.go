package kafka

// progress is how far one topic has been read.
type progress struct {
	Topic string          `json:"topic"`
	ID    topicID         `json:"id"`
	Next  map[int32]int64 `json:"next"`            // a partition added since is absent, and so starts at 0
	First map[int32]int64 `json:"first,omitempty"` // where reading began
	// Epochs holds, where it is known, the epoch of a leader whose log reached Next.
	Epochs map[int32]int32 `json:"epochs,omitempty"`
	// Ends holds the offsets that End has been found to mean.
	End  Bound           `json:"end,omitempty"`
	Ends map[int32]int64 `json:"ends,omitempty"`
}

// restart moves to the beginning of a recreated topic.
func (p *progress) restart(id topicID) {
	p.ID, p.Next, p.First, p.Epochs, p.Ends = id, map[int32]int64{}, map[int32]int64{}, nil, nil
}

// cursor returns where reading a partition goes on.
func (p *progress) cursor(partition int32) cursor {
	epoch, known := p.Epochs[partition]
	if !known {
		epoch = noEpoch
	}
	return cursor{partition, p.Next[partition], epoch}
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
