package files

import (
	"bytes"
	"slices"
	"sync"

	"github.com/streamd/streamd/internal/textfile"
)

// lineCounts finds the line number at which a piece starts. That needs a scan of the file up to the piece, so it is done only for a
// rejected record's position, and resumes from a recent result.
type lineCounts struct {
	mu     sync.Mutex
	recent []lineCount
}

type lineCount struct {
	name          string
	offset, lines int64
	sum           uint32 // the file's fingerprint at offset
	askedFor      piece
}

const recentLineCounts = 64

func (c *lineCounts) before(f *textfile.File, p piece) (int64, error) {
	if p.From == 0 {
		return 0, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var at lineCount
	for _, known := range slices.Backward(c.recent) {
		if known.askedFor == p {
			return known.lines, nil
		}
		if known.name == p.Name && at.offset < known.offset && known.offset <= p.From {
			at = known
		}
	}
	if same, err := f.Holds(at.offset, at.sum); err != nil || !same {
		at = lineCount{}
	}
	buf := textfile.Buffers.Get().(*[textfile.BufferBytes]byte)
	defer textfile.Buffers.Put(buf)
	for at.offset < p.From {
		n, err := f.ReadAt(buf[:min(textfile.BufferBytes, p.From-at.offset)], at.offset)
		if err != nil {
			return 0, err
		}
		at.offset, at.lines = at.offset+int64(n), at.lines+int64(bytes.Count(buf[:n], []byte{f.Newline}))
	}
	sum, err := f.Fingerprint(p.From)
	if err == nil {
		c.recent = append(c.recent[max(0, len(c.recent)-recentLineCounts):], lineCount{p.Name, p.From, at.lines, sum, p})
	}
	return at.lines, err
}
