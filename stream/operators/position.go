package operators

import "github.com/streamd/streamd/internal/wire"

// Position is where and when a database made a change, as connector.PositionColumn has it. A part that is not known is 0.
//
// The position in the log orders the changes of one row, and orders a truncate among all changes. But the log starts again from a low position
// when the database moves to another server. Only the two clocks can tell a change from such a new log from an old event that is sent again.
type Position struct {
	Segment, LSN int64
	Changed      int64 // in microseconds, by the database's clock
	Read         int64 // in milliseconds, by the clock of the program that read the log
}

func (p Position) isKnown() bool { return p.LSN != 0 }

// lowerThan reports whether p has a lower place in the log than q.
func (p Position) lowerThan(q Position) bool {
	return p.isKnown() && q.isKnown() && (p.Segment < q.Segment || p.Segment == q.Segment && p.LSN < q.LSN)
}

// laterThan reports whether each clock that both positions have puts p more than so many milliseconds after q.
func (p Position) laterThan(q Position, millis int64) bool {
	hasChanged, hasRead := p.Changed != 0 && q.Changed != 0, p.Read != 0 && q.Read != 0
	return (hasChanged || hasRead) && (!hasChanged || p.Changed-q.Changed > 1000*millis) && (!hasRead || p.Read-q.Read > millis)
}

// before reports whether p is earlier than q in the same log.
func (p Position) before(q Position) bool { return p.lowerThan(q) && !p.laterThan(q, 0) }

// repeats reports whether an edit at p is an old one that was sent again, given the position of the last edit that was applied to its row.
func (p Position) repeats(held Position) bool {
	switch {
	case held.Changed == 0:
		// The row is from a snapshot. A transaction that was open during the snapshot has lower positions, but is not included in it.
		return false
	case p.Changed == 0:
		return p.Read != 0 && held.Read != 0 && p.before(held)
	}
	// The times must agree too. An insert that waited for the transaction which deleted its key has a lower position, but commits later.
	return p.lowerThan(held) && p.Changed <= held.Changed
}

// append encodes a position. One that is not known takes one byte.
func (p Position) append(dst []byte) []byte {
	dst = wire.AppendInt(dst, p.LSN)
	if !p.isKnown() {
		return dst
	}
	return wire.AppendInt(wire.AppendInt(wire.AppendInt(dst, p.Segment), p.Changed), p.Read-p.Changed/1000)
}

func takePosition(encoded []byte) (p Position, rest []byte) {
	p.LSN, rest, _ = wire.Int(encoded)
	if p.isKnown() {
		p.Segment, rest, _ = wire.Int(rest)
		p.Changed, rest, _ = wire.Int(rest)
		p.Read, rest, _ = wire.Int(rest)
		p.Read += p.Changed / 1000
	}
	return p, rest
}
