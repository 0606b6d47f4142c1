package shuffle

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/streamd/streamd/internal/wire"
)

// Blocks cross the network in pieces, so that neither side holds all of a large block, and many small blocks take one message. Each piece is
// compressed and checksummed, as the package's comment describes. A piece is either one frame, just as it lay on the disk, or
//
//	frames … | ends | an empty frame
//
// where ends has a varint for each block that ends in this piece, which is how many of the frames belong to that block. Any frames
// that are left over start the next block. The empty frame tells this form from a piece of one frame.
const pieceBytes = 256 << 10

// Sender cuts blocks into pieces.
type Sender struct {
	Send    func(piece []byte) error // may keep the piece
	pending Block
	bytes   int
	ends    []byte
	ended   int // how many of the pending frames belong to blocks that have ended
}

// Add adds a frame, which must not change, to the current block.
func (s *Sender) Add(frame []byte) error {
	s.pending, s.bytes = append(s.pending, frame), s.bytes+len(frame)
	if s.bytes >= pieceBytes {
		return s.Flush()
	}
	return nil
}

// End ends the current block.
func (s *Sender) End() {
	s.ends, s.ended = binary.AppendUvarint(s.ends, uint64(len(s.pending)-s.ended)), len(s.pending)
}

// Flush sends what is pending.
func (s *Sender) Flush() error {
	if len(s.pending)+len(s.ends) == 0 {
		return nil
	}
	p := packers.Get().(*packer)
	piece := slices.Clone(p.pack(append(s.pending, s.ends, nil)))
	packers.Put(p)
	s.pending, s.bytes, s.ends, s.ended = s.pending[:0], 0, s.ends[:0], 0
	return s.Send(piece)
}

// Block adds the whole block that o has for a partition. Frames on the disk are already packed, and are sent as they are.
func (s *Sender) Block(o *Output, partition int) error {
	defer s.End()
	if !o.Has(partition) {
		return nil
	}
	for f, err := range o.stored(partition) {
		if err == nil && !f.packed {
			err = s.Add(f.data)
		} else if err == nil {
			err = s.Flush()
			if err == nil {
				err = s.Send(slices.Clone(f.data))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Receiver puts blocks together from the pieces that a Sender sent.
type Receiver struct {
	Next    func() (piece []byte, err error)
	pending Block
	ends    []byte
}

// Frames gives the frames of the next block. They never change.
func (r *Receiver) Frames() iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for ended := false; !ended; {
			var frames Block
			var err error
			frames, ended, err = r.take()
			if err != nil {
				yield(nil, err)
				return
			}
			for _, frame := range frames {
				if !yield(frame, nil) {
					return
				}
			}
		}
	}
}

// take returns what one piece has of the current block.
func (r *Receiver) take() (frames Block, ended bool, err error) {
	if len(r.pending)+len(r.ends) == 0 {
		piece, err := r.Next()
		if err == nil {
			r.pending, err = Unpack(piece)
		}
		if err != nil {
			return nil, false, err
		}
		if last := len(r.pending) - 2; last >= 0 {
			r.pending, r.ends = r.pending[:last], r.pending[last]
		}
	}
	count := uint64(len(r.pending))
	ended = len(r.ends) > 0
	if ended {
		count, r.ends, err = wire.Uint(r.ends)
		if err != nil || count > uint64(len(r.pending)) {
			return nil, false, ErrDamaged
		}
	}
	frames, r.pending = r.pending[:count], r.pending[count:]
	return frames, ended, nil
}
