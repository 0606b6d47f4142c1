package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
)

// This file decides which known file a listed file is. A listed file is a known one if three things hold:
//
//   - The known file has left its place: its name is gone, or now has another file or other bytes.
//   - A [link] connects the two, since two different files may hold the same records.
//   - The listed file starts with the bytes that were read, if need be after it is decompressed.

// identity tells a file on a disk from all others, whatever its name. A file system gives a removed file's inode to the next new
// file, so the time of creation is part of it. The device is not, since its number can change at a reboot. Unknown parts are 0.
type identity struct {
	Inode uint64 `json:"inode,omitempty"`
	Born  int64  `json:"born,omitempty"`
}

func (s *source) identityOf(e storage.Entry) identity {
	if e.Inode == 0 {
		return identity{}
	}
	return identity{e.Inode, storage.Born(s.root.Tree.Path(e.Name))}
}

// packing describes a file that was compressed after it was first read. Its progress goes on counting decompressed bytes.
// It is zero for every other file.
type packing struct {
	Packed   int64 `json:"packed,omitempty"`   // the size on the disk
	Unpacked int64 `json:"unpacked,omitempty"` // the size after decompression
}

// displaced cannot occur in a file's name. In source.read, the key NAME+displaced+NUMBER holds the progress of a file whose name
// another file has taken.
const displaced = "\x00"

func nameOf(key string) string {
	name, _, _ := strings.Cut(key, displaced)
	return name
}

// displace frees a name for a new file, and keeps the old file's progress under another key. The old file may have been renamed, and
// a rewind may need it.
func (s *source) displace(name string) {
	if read := s.read[name]; read.To > 0 {
		s.read[fmt.Sprint(name, displaced, read.Number)] = read
	}
	delete(s.read, name)
}

// A link is a reason to think that a listed file is a known one. The stronger reasons come first.
type link uint8

const (
	sameFile     link = iota // it has the same identity, and it has grown or been rotated
	sameStamp                // it has the same modification time and size
	compressedAs             // it has a name that compressing and rotating the known file gives
	copiedAs                 // it has a name that rotating gives, and it has grown or the known file's name was used again
	extended                 // it has grown, and its name has gained or lost an extension
	sameName                 // as when all the files were restored from a backup
	sameObject               // it has the size of an object that has just disappeared from S3, where a rename is a copy
)

// A clue is what a known file and a listed file have in common if they are linked.
type clue struct {
	link
	name           string
	modified, size int64
	identity
	// Thousands of files can have one size and time, so those clues also have the fingerprint of the file's first bytes.
	summed int64
	sum    uint32
}

// cluesTo returns the clues that lead to a known file.
func (s *source) cluesTo(key string) []clue {
	read, name := s.read[key], nameOf(key)
	clues := []clue{
		{link: sameStamp, modified: read.Modified, size: read.sizeOnDisk()},
		{link: compressedAs, name: name}, {link: compressedAs, name: rotationNumber.ReplaceAllString(name, "")},
		{link: copiedAs, name: name},
		{link: extended, name: name + "."}, {link: extended, name: stem(name)},
		{link: sameName, name: key},
	}
	if read.Born != 0 {
		clues = append(clues, clue{link: sameFile, identity: read.identity})
	}
	if storage.IsS3(s.config.Path) && read.Missed == 0 && s.config.Renamed != ReadRenamed {
		clues = append(clues, clue{link: sameObject, size: read.Size})
	}
	return clues
}

// cluesFrom returns the clues that a listed file gives.
func (s *source) cluesFrom(e storage.Entry) []clue {
	clues := []clue{
		{link: sameFile, identity: s.identityOf(e)},
		{link: sameStamp, modified: e.Modified.UnixNano(), size: e.Size},
		{link: extended, name: stem(e.Name) + "."}, {link: extended, name: e.Name},
		{link: sameName, name: e.Name},
		{link: sameObject, size: e.Size},
	}
	if plain := uncompressedName(e.Name); plain != e.Name {
		return append(clues, clue{link: compressedAs, name: plain}, clue{link: compressedAs, name: logName(plain)})
	} else if log := logName(e.Name); log != e.Name {
		return append(clues, clue{link: copiedAs, name: log})
	}
	return clues
}

func stem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

// A match is a listed file, and the known file that it may be.
type match struct {
	link
	entry storage.Entry
	key   string
}

// plausible checks the part of a link that a clue cannot express.
func (m match) plausible(read progress, present map[string]bool) bool {
	name, grew := nameOf(m.key), m.entry.Size > read.Size
	switch m.link {
	case sameFile: // files that are created within one tick of the clock can share an identity
		return grew || logName(m.entry.Name) == logName(name) && m.entry.Modified.UnixNano() >= read.Modified
	case compressedAs: // or else it is being made from another file
		original := uncompressedName(m.entry.Name)
		return !present[original] || original == name && name == logName(name)
	case copiedAs:
		return grew || present[name]
	case extended: // other than by compression, or back to the name of its log
		return grew && !present[m.key] && uncompressedName(m.entry.Name) == m.entry.Name && logName(name) != m.entry.Name
	default:
		return true
	}
}

// clueIndex finds known files by their clues.
type clueIndex struct {
	keys map[clue][]string
	// lengths has, for a clue without its fingerprint, each length that a known file with that clue has a fingerprint of.
	lengths map[clue][]int64
}

func (s *source) indexClues(left map[string]progress) clueIndex {
	index := clueIndex{map[clue][]string{}, map[clue][]int64{}}
	for key, read := range left {
		for _, c := range s.cluesTo(key) {
			if (c.link == sameStamp || c.link == sameObject) && read.Packed == 0 && read.To > 0 {
				if !slices.Contains(index.lengths[c], read.To) {
					index.lengths[c] = append(index.lengths[c], read.To)
				}
				c.summed, c.sum = read.To, read.Sum
			}
			index.keys[c] = append(index.keys[c], key)
		}
	}
	return index
}

// withFingerprints returns a listed file's clues, and each of them again with any fingerprint by which the index has known files.
func (s *source) withFingerprints(ctx context.Context, e storage.Entry, index clueIndex) ([]clue, error) {
	clues := s.cluesFrom(e)
	for _, c := range clues {
		for _, length := range index.lengths[c] {
			f, err := textfile.Open(ctx, s.root.Tree, e.Name, e.Size, s.config.Encoding)
			if err == nil {
				c.summed = length
				c.sum, err = f.Fingerprint(length)
				err = errors.Join(err, f.Close())
			}
			if err == nil {
				clues = append(clues, c)
			} else if !errors.Is(err, io.EOF) && !textfile.Damaged(err) {
				return nil, err
			}
		}
	}
	return clues, nil
}

// matches returns the links between listed files and the known files that have left their places, best first.
func (s *source) matches(ctx context.Context, entries []storage.Entry, left map[string]progress, present map[string]bool) (found []match, err error) {
	index := s.indexClues(left)
	for _, e := range entries {
		clues, err := s.withFingerprints(ctx, e, index)
		if err != nil {
			return nil, err
		}
		for _, c := range clues {
			for _, key := range index.keys[c] {
				if m := (match{c.link, e, key}); m.plausible(left[key], present) {
					found = append(found, m)
				}
			}
		}
	}
	// What was read of one file, such as a header, may be the start of another. So among the links by name, the longest read goes first.
	rank := func(m match) link {
		if m.link == compressedAs || m.link == extended {
			return copiedAs
		}
		return m.link
	}
	slices.SortFunc(found, func(a, b match) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(left[b.key].To, left[a.key].To),
			cmp.Compare(a.entry.Name, b.entry.Name), cmp.Compare(a.key, b.key))
	})
	return found, nil
}

// follow moves the progress of each known file to the name that the file has now, and returns the old names of those that it moved.
// It fails with fs.ErrNotExist, and moves nothing, if the listing proves to be out of date.
func (s *source) follow(ctx context.Context, listing []storage.Entry, present map[string]bool) (moved map[string]bool, err error) {
	left, entries, err := s.outOfPlace(ctx, listing)
	if err != nil || len(left) == 0 || len(entries) == 0 {
		return nil, err
	}
	matches, err := s.matches(ctx, entries, left, present)
	if err != nil {
		return nil, err
	}
	moved = map[string]bool{}
	now := map[string]progress{}
	for _, m := range matches {
		read, free := left[m.key]
		if _, taken := now[m.entry.Name]; taken || !free {
			continue
		}
		read, same, err := s.heldBy(ctx, m.entry, read)
		if err != nil {
			return nil, err
		} else if !same {
			continue
		}
		if m.link == sameObject && s.config.Renamed == FailIfRenamed {
			return nil, fmt.Errorf("%s: it seems to hold the records of %s, which was read and has just disappeared, so it may be that file under a new name; "+
				"set the option renamed to 'skip' to skip such files, or to 'read' if they hold new records", s.root.Tree.Path(m.entry.Name), nameOf(m.key))
		}
		if m.key != m.entry.Name {
			read.Modified, read.Missed = m.entry.Modified.UnixNano(), 0
		}
		read.identity = s.identityOf(m.entry)
		now[m.entry.Name], moved[m.key] = read, true
		delete(left, m.key)
	}
	// A file that was not found gives up its name if it had disappeared or was the oldest of a rotated log. In other
	// cases it has been changed, which resume reports.
	var freed []string
	for _, e := range entries {
		read, lost := left[e.Name]
		_, taken := now[e.Name]
		if lost && (taken || read.Missed != 0 || isNumberedLog(e.Name, present)) {
			if err := s.checkWhollyRead(e.Name, read); err != nil {
				return nil, err
			}
			freed = append(freed, e.Name)
		}
	}
	for _, name := range freed {
		s.displace(name)
	}
	maps.DeleteFunc(s.read, func(key string, _ progress) bool { return moved[key] })
	maps.Copy(s.read, now)
	return moved, nil
}

// outOfPlace returns the known files that are not under their names, and the listed files that are not known under theirs.
func (s *source) outOfPlace(ctx context.Context, listing []storage.Entry) (left map[string]progress, entries []storage.Entry, err error) {
	left = maps.Clone(s.read)
	for _, e := range listing {
		read, known := s.read[e.Name]
		stays := known && read.Missed == 0 && (read.Inode == 0 || read.Inode == e.Inode)
		if stays && (e.Size != read.sizeOnDisk() || e.Modified.UnixNano() != read.Modified) {
			read, stays, err = s.heldBy(ctx, e, read)
			if err != nil {
				return nil, nil, err
			}
			stays = stays && (read.Born == 0 || read.identity == s.identityOf(e))
		}
		if stays {
			if read.Inode == 0 { // format 1 stored no identity
				read.identity = s.identityOf(e)
			}
			s.read[e.Name] = read
			delete(left, e.Name)
		} else if e.Size > 0 {
			entries = append(entries, e)
		}
	}
	return left, entries, nil
}

// heldBy reports whether a listed file starts with the bytes that were read of a known one. If so, it also updates the packing.
func (s *source) heldBy(ctx context.Context, e storage.Entry, read progress) (_ progress, same bool, err error) {
	f, unpacked, err := s.openHolding(ctx, e.Name, e.Size, read)
	if f == nil {
		return read, false, cmp.Or(err, s.checkListed(ctx, e))
	}
	defer f.Close()
	if !unpacked {
		read.packing = packing{}
	} else if read.Packed != e.Size {
		read.packing, err = s.packingOf(ctx, e)
		read.Modified = e.Modified.UnixNano()
	}
	return read, true, cmp.Or(s.checkListed(ctx, e), err)
}

func (s *source) packingOf(ctx context.Context, e storage.Entry) (packing, error) {
	f, err := textfile.Open(ctx, s.root.Tree, e.Name, e.Size, s.config.Encoding)
	if err != nil {
		return packing{}, err
	}
	defer f.Close()
	if !f.Compressed() { // it has just been replaced
		return packing{}, fs.ErrNotExist
	}
	size, err := f.UnpackedSize()
	if err != nil {
		return packing{}, fmt.Errorf("%s: %w", f.Path, err)
	}
	return packing{e.Size, size}, nil
}

// checkListed fails with fs.ErrNotExist if a file has been replaced or truncated since it was listed.
func (s *source) checkListed(ctx context.Context, e storage.Entry) error {
	if storage.IsS3(s.config.Path) {
		return nil
	}
	now, err := s.root.Tree.Stat(ctx, e.Name)
	if err == nil && (now.Inode != e.Inode || now.Size < e.Size) {
		return fs.ErrNotExist
	}
	return err
}

// openHolding opens a file if it starts with the bytes that were read, as it is or else decompressed. Otherwise it returns nil.
func (s *source) openHolding(ctx context.Context, name string, size int64, read progress) (f *textfile.File, unpacked bool, err error) {
	for i, open := range []opener{textfile.Open, textfile.OpenUnpacked} {
		if i > 0 {
			size = max(read.To, read.Size)
		}
		f, err := open(ctx, s.root.Tree, name, size, s.config.Encoding)
		if err == nil {
			var same bool
			same, err = f.Holds(read.To, read.Sum)
			if same && err == nil {
				return f, i > 0, nil
			}
			err = errors.Join(err, f.Close())
		}
		if err != nil && !errors.Is(err, io.EOF) && !textfile.Damaged(err) {
			return nil, false, err
		}
	}
	return nil, false, nil
}

type opener func(ctx context.Context, store storage.Store, name string, size int64, charset string) (*textfile.File, error)

// openPiece opens the file that has a piece's bytes. The file may have been renamed or compressed since the piece was offered.
func (s *source) openPiece(ctx context.Context, p piece) (*textfile.File, error) {
	size := max(p.To, p.Size) // the size that the driver saw, so that the format is detected in the same way
	f, _, err := s.openHolding(ctx, p.Name, size, p.progress)
	what := "has changed"
	if errors.Is(err, fs.ErrNotExist) {
		what = "is gone"
	} else if f != nil || err != nil {
		return f, err
	}
	for range mostListings { // a rotation may be under way
		listing, err := s.root.List(ctx)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, e := range listing {
			if (p.Inode == 0 || e.Inode != p.Inode) && logName(e.Name) != logName(p.Name) && logName(e.Name) != p.Name {
				continue
			}
			f, _, err := s.openHolding(ctx, e.Name, size, p.progress)
			if f != nil || err != nil && !errors.Is(err, fs.ErrNotExist) {
				return f, err
			}
		}
	}
	return nil, fmt.Errorf("%s %s, but a batch still needs it; %s", s.root.Tree.Path(p.Name), what, wayOut)
}
