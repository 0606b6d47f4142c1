package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
)

// displaced cannot occur in a file's name. In source.read, the key NAME+displaced+NUMBER holds the progress of a file whose name
// another file has taken.
const displaced = "\x00"

// displace frees a name for a new file, and keeps the old file's progress under another key. The old file may have been renamed, and
// a rewind may need it.
func (s *source) displace(name string) {
	if read := s.read[name]; read.To > 0 {
		s.read[fmt.Sprint(name, displaced, read.Number)] = read
	}
	delete(s.read, name)
}

// followRenames moves the progress of each renamed file to its new name, and returns the old names.
//
// The same bytes do not prove a rename, since two files may hold the same records. So the file must also have its old time and size,
// or else have grown and gained or lost an extension. In the cases that [suspects] finds, only the user can tell.
func (s *source) followRenames(ctx context.Context, listing []storage.Entry, present map[string]bool) (renamed map[string]bool, err error) {
	listing = slices.DeleteFunc(slices.Clone(listing), func(e storage.Entry) bool {
		isKnown := s.read[e.Name].To > 0 && s.read[e.Name].Missed == 0
		return e.Size == 0 || isKnown
	})
	if len(listing) == 0 {
		return nil, nil
	}
	type stamp struct{ modified, size int64 }
	byStamp, byName, byStem := map[stamp][]string{}, map[string][]string{}, map[string][]string{}
	var justGone []string // the files that the last listing had and this one lacks
	for key, read := range s.read {
		if !present[key] && read.Missed == 0 && s.config.Renamed != ReadRenamed {
			justGone = append(justGone, key)
		}
		if name, _, _ := strings.Cut(key, displaced); !present[key] {
			at := stamp{read.Modified, read.Size}
			byStamp[at], byName[name], byStem[stem(name)] = append(byStamp[at], key), append(byName[name], key), append(byStem[stem(name)], key)
		}
	}
	renamed = map[string]bool{}
	suspectsOf := s.suspects(justGone)
	for _, e := range listing {
		kin := slices.Concat(byStem[e.Name], byName[stem(e.Name)])
		kin = slices.DeleteFunc(kin, func(name string) bool { return s.read[name].Size >= e.Size })
		old, err := s.formerName(ctx, e, append(kin, byStamp[stamp{e.Modified.UnixNano(), e.Size}]...))
		if old == "" && err == nil {
			old, err = s.doubtfulName(ctx, e, suspectsOf(e))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: %w", s.root.Tree.Path(e.Name), err)
		} else if old != "" {
			read := s.read[old]
			delete(s.read, old)
			s.displace(e.Name)
			s.read[e.Name], renamed[old] = read, true
		}
	}
	return renamed, nil
}

// suspects returns a function that gives the files, among those that have just disappeared, of which a new file
// may be a rename that its modification time cannot prove.
//
// On S3 a rename is a copy with a new time, so these are the objects of the same size. On a disk they are the smaller
// files, since a file may have grown before it was renamed, as when a log is rotated.
func (s *source) suspects(justGone []string) func(storage.Entry) []string {
	if storage.IsS3(s.config.Path) {
		bySize := map[int64][]string{}
		for _, name := range justGone {
			bySize[s.read[name].Size] = append(bySize[s.read[name].Size], name)
		}
		return func(e storage.Entry) []string { return slices.Clone(bySize[e.Size]) }
	}
	// A short file may be just the header that the next file has too.
	justGone = slices.DeleteFunc(justGone, func(name string) bool { return s.read[name].To < textfile.SampleBytes })
	// Each suspect costs a read of each new file, so only the most recently written ones count.
	const mostSuspects = 64
	slices.SortFunc(justGone, func(a, b string) int { return cmp.Compare(s.read[b].Modified, s.read[a].Modified) })
	justGone = justGone[:min(len(justGone), mostSuspects)]
	return func(e storage.Entry) []string {
		return slices.DeleteFunc(slices.Clone(justGone), func(name string) bool { return s.read[name].Size >= e.Size })
	}
}

// doubtfulName is formerName for a rename that cannot be proved. A match is an error, unless the option renamed accepts it.
func (s *source) doubtfulName(ctx context.Context, e storage.Entry, names []string) (string, error) {
	old, err := s.formerName(ctx, e, names)
	if old == "" {
		return "", err
	}
	if s.config.Renamed == FailIfRenamed {
		name, _, _ := strings.Cut(old, displaced)
		return "", fmt.Errorf("it seems to hold the records of %s, which was read and has just disappeared, so it may be that file under a new name; "+
			"set the option renamed to 'skip' to skip those records in such files, or to 'read' if they are new records", name)
	}
	read := s.read[old]
	read.Modified = e.Modified.UnixNano()
	s.read[old] = read
	return old, nil
}

func stem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

// formerName returns the first of names whose stored fingerprint matches the file, or "".
func (s *source) formerName(ctx context.Context, e storage.Entry, names []string) (string, error) {
	names = slices.DeleteFunc(names, func(name string) bool { return s.read[name].To == 0 })
	if len(names) == 0 {
		return "", nil
	}
	f, err := textfile.Open(ctx, s.root.Tree, e.Name, e.Size, s.config.Encoding)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sums := map[int64]uint32{} // by length, since many objects on S3 may have the same size
	for _, name := range names {
		read := s.read[name]
		if _, known := sums[read.To]; !known {
			sum, err := f.Fingerprint(read.To)
			if errors.Is(err, io.EOF) { // the file is shorter
				continue
			} else if err != nil {
				return "", err
			}
			sums[read.To] = sum
		}
		if sums[read.To] == read.Sum {
			return name, nil
		}
	}
	return "", nil
}
