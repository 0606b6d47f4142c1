package files

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
)

// This file knows the names of rotated logs, and keeps a stream from acting on a rotation that is half done.

var (
	compressedExtension = regexp.MustCompile(`\.(gz|zst|bz2|xz)$`)
	rotationNumber      = regexp.MustCompile(`\.\d+$`)
	rotationSuffix      = regexp.MustCompile(`(\.\d+|[._-]\d{4}[\dT_-]*)$`) // a number or a date
)

func uncompressedName(name string) string { return compressedExtension.ReplaceAllString(name, "") }

// logName returns access.log for names such as access.log.1, access.log.2.gz and access.log-20260101.
func logName(name string) string { return rotationSuffix.ReplaceAllString(uncompressedName(name), "") }

// isNumberedLog reports whether a name is one that each rotation of a present log gives to another file.
func isNumberedLog(name string, present map[string]bool) bool {
	return rotationNumber.MatchString(uncompressedName(name)) && present[logName(name)]
}

// mostListings bounds how often a folder is listed in a row while its files are being renamed.
const mostListings = 4

// list lists the files. A listing that overlaps a rotation can miss a file or show it twice. So if a known file has moved, list
// repeats until two listings agree.
func (s *source) list(ctx context.Context) ([]storage.Entry, error) {
	listing, err := s.root.List(ctx)
	if err != nil || storage.IsS3(s.config.Path) || !s.anyMoved(listing) {
		return listing, err
	}
	for range mostListings - 1 {
		before := listing
		listing, err = s.root.List(ctx)
		if err != nil || slices.EqualFunc(before, listing, func(a, b storage.Entry) bool { return a.Name == b.Name && a.Inode == b.Inode }) {
			break
		}
	}
	return listing, err
}

func (s *source) anyMoved(listing []storage.Entry) bool {
	moved := 0
	for _, read := range s.read {
		if read.Missed == 0 {
			moved++
		}
	}
	for _, e := range listing {
		if read, known := s.read[e.Name]; known && read.Missed == 0 && read.Inode == e.Inode && e.Size >= read.sizeOnDisk() {
			moved--
		}
	}
	return moved > 0
}

// A pendingCopy is a new file that has the name and the start of a rotated or compressed copy of a file that is still there. The
// original is probably about to be removed or truncated, and then the copy takes over its progress.
type pendingCopy struct {
	copy, original storage.Entry
	since          time.Time // when the copy was last seen to change, or zero if its start differs after all
}

// findCopies returns the pending copies by the names of the files that have to wait for them.
func (s *source) findCopies(ctx context.Context, listing []storage.Entry) (map[string]pendingCopy, error) {
	copies := map[string]pendingCopy{}
	if storage.IsS3(s.config.Path) {
		return copies, nil
	}
	var byName map[string]storage.Entry
	for _, e := range listing {
		if _, known := s.read[e.Name]; known || e.Size == 0 {
			continue
		}
		name := uncompressedName(e.Name)
		compressed := name != e.Name
		if !compressed {
			name = logName(name)
		}
		if name == e.Name {
			continue
		}
		if byName == nil {
			byName = make(map[string]storage.Entry, len(listing))
			for _, e := range listing {
				byName[e.Name] = e
			}
		}
		original, present := byName[name]
		if !present {
			continue
		}
		c := s.copies[e.Name]
		if c.copy != e {
			same, err := s.startsLike(ctx, e, original)
			if err != nil {
				return nil, err
			}
			c = pendingCopy{copy: e}
			if same {
				c.since = time.Now()
			}
		}
		c.original = original
		copies[e.Name] = c
		// What the original has beyond the copy's end may be truncated away. Progress in it could not be carried over.
		if !compressed && original.Size > e.Size && !c.since.IsZero() {
			copies[name] = c
		}
	}
	return copies, nil
}

func (s *source) startsLike(ctx context.Context, e, original storage.Entry) (bool, error) {
	var heads [2][]byte
	for i, e := range []storage.Entry{e, original} {
		f, err := textfile.Open(ctx, s.root.Tree, e.Name, e.Size, s.config.Encoding)
		if err != nil {
			return false, err
		}
		heads[i] = f.Head
		if err := errors.Join(s.checkListed(ctx, e), f.Close()); err != nil {
			return false, err
		}
	}
	return bytes.HasPrefix(heads[1], heads[0]), nil
}

// awaitsCopy reports whether a file has to wait for a pending copy. If the original stays, the two count as different files.
func (o *offer) awaitsCopy(ctx context.Context, name string) (bool, error) {
	c := o.copies[name]
	if c.since.IsZero() || o.want.Records == 0 {
		return false, nil
	}
	if !o.want.Known {
		return time.Since(c.since) < quietTime, nil
	}
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case <-time.After(quietTimeAtExit - time.Since(c.since)):
	}
	return false, o.checkListed(ctx, c.original)
}

// outdated reports whether an error means that a file was removed, replaced or cut short after it was listed.
func outdated(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) }

// unpack gives each file that was compressed after it was first read its decompressed size, and returns those files.
func (s *source) unpack(listing []storage.Entry) map[string]packing {
	packed := map[string]packing{}
	for i, e := range listing {
		p := s.read[e.Name].packing
		for _, d := range s.debts {
			if owed := d.read[e.Name]; owed.Packed > 0 {
				p = owed.packing
			}
		}
		if p.Packed > 0 && p.Packed == e.Size {
			packed[e.Name], listing[i].Size = p, p.Unpacked
		}
	}
	return packed
}

// open opens a file of the source's listing.
func (s *source) open(ctx context.Context, e storage.Entry) (*textfile.File, error) {
	open, onDisk := textfile.Open, e
	if p, packed := s.packed[e.Name]; packed {
		open, onDisk.Size = textfile.OpenUnpacked, p.Packed
	}
	f, err := open(ctx, s.root.Tree, e.Name, e.Size, s.config.Encoding)
	if err != nil {
		return nil, err
	}
	if err := s.checkListed(ctx, onDisk); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
