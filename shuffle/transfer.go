package shuffle

import (
	"iter"
	"slices"
)

// A block crosses the network in pieces, so that neither side holds all of it. A
// piece is some packed frames, then a byte that says whether it is the block's last.
const (
	pieceBytes = 256 << 10
	morePieces = 0
	lastPiece  = 1
)

// Sender cuts blocks into pieces.
type Sender struct {
	Send    func(piece []byte) error // may keep the piece
	pending Block
	bytes   int
}

// Add sends a frame, which must not change.
func (s *Sender) Add(frame []byte) (err error) {
	if s.bytes >= pieceBytes {
		err = s.flush(morePieces)
	}
	s.pending, s.bytes = append(s.pending, frame), s.bytes+len(frame)
	return err
}

// End ends the block.
func (s *Sender) End() error { return s.flush(lastPiece) }

func (s *Sender) flush(mark byte) error {
	piece := append(s.pending.Pack(), mark)
	s.pending, s.bytes = s.pending[:0], 0
	return s.Send(piece)
}

// Block sends a whole block of o. What is on the disk goes as it is.
func (s *Sender) Block(o *Output, partition int) error {
	for f, err := range o.stored(partition) {
		if err == nil && f.size == 0 {
			err = s.Add(f.data)
		} else if err == nil && len(s.pending) > 0 {
			err = s.flush(morePieces)
		}
		if err == nil && f.size > 0 {
			err = s.Send(slices.Concat(f.data, []byte{morePieces}))
		}
		if err != nil {
			return err
		}
	}
	return s.End()
}

// Receiver returns the next piece that a Sender sent.
type Receiver func() ([]byte, error)

// Frames gives the frames of the next block. They never change.
func (next Receiver) Frames() iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for {
			piece, err := next()
			var block Block
			if err == nil {
				block, err = Unpack(piece[:max(0, len(piece)-1)])
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for _, frame := range block {
				if !yield(frame, nil) {
					return
				}
			}
			if piece[len(piece)-1] == lastPiece {
				return
			}
		}
	}
}
