package json

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
)

// Decoders lends decoders to the tasks that read one table, so that a decoder's memory, and the order of members that it has learnt,
// outlast a task. It also warns, once, about a column that no record has had, which is most often a misspelt name.
//
// The zero value is ready, and it is safe for concurrent use.
type Decoders struct {
	Table    string // names the input in warnings
	Notation record.Notation

	mu      sync.Mutex
	idle    []idleDecoder
	settled map[string]bool // the columns that were seen or warned of
}

type idleDecoder struct {
	columns record.Schema
	*decoder
}

// Get returns a decoder, and the function that gives it back.
func (p *Decoders) Get(columns record.Schema, inferred *record.InferredRead) (d record.Decoder, release func()) {
	lent := p.take(columns)
	lent.inferred = inferred
	return lent.decoder, func() { p.put(lent) }
}

func (p *Decoders) take(columns record.Schema) idleDecoder {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, d := range p.idle {
		if d.columns.Equal(columns) && sameUnread(d.columns, columns) {
			p.idle = slices.Delete(p.idle, i, i+1)
			return d
		}
	}
	return idleDecoder{columns, newDecoder(columns, p.Notation)}
}

// sameUnread reports whether two equal schemas mark the same fields as unread. Queries that share a source may differ in that.
func sameUnread(a, b record.Schema) bool {
	return slices.EqualFunc(a, b, func(x, y record.Field) bool {
		return x.Type.Unread == y.Type.Unread && sameUnread(x.Type.Fields, y.Type.Fields)
	})
}

func (p *Decoders) put(d idleDecoder) {
	d.batch.Reset() // lets go of the source's buffers
	p.mu.Lock()
	defer p.mu.Unlock()
	if d.rows > 0 {
		p.warnOfUnseen(d.root, d.rows)
	}
	if cap(d.text) <= 1<<20 {
		p.idle = append(p.idle, d)
	}
}

func (p *Decoders) warnOfUnseen(row *object, rows int) {
	if p.settled == nil {
		p.settled = map[string]bool{}
	}
	for _, f := range row.fields {
		if !p.settled[f.name] && f.filled == 0 && f.otherCase == 0 {
			slog.Warn(fmt.Sprintf("%s: none of the first %d records read has the column %q, so it is null%s",
				p.Table, rows, f.name, suggest.Hint(f.name, row.skippedNames())))
		}
		p.settled[f.name] = true
	}
}

func (o *object) skippedNames() (names []string) {
	for _, m := range o.members {
		if m.action == skipValue {
			names = append(names, m.name)
		}
	}
	slices.Sort(names)
	return names
}
