package files

import (
	"context"
	"errors"
	"fmt"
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
// or else have grown and gained or lost an extension. For S3, see formerObject.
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
	justGone := map[int64][]string{} // by size, the objects on S3 that the last listing had and this one lacks
	for key, read := range s.read {
		if !present[key] && read.Missed == 0 && storage.IsS3(s.config.Path) && s.config.Renamed != ReadRenamed {
			justGone[read.Size] = append(justGone[read.Size], key)
		}
		if name, _, _ := strings.Cut(key, displaced); !present[key] {
			at := stamp{read.Modified, read.Size}
			byStamp[at], byName[name], byStem[stem(name)] = append(byStamp[at], key), append(byName[name], key), append(byStem[stem(name)], key)
		}
	}
	renamed = map[string]bool{}
	for _, e := range listing {
		kin := slices.Concat(byStem[e.Name], byName[stem(e.Name)])
		kin = slices.DeleteFunc(kin, func(name string) bool { return s.read[name].Size >= e.Size })
		old, err := s.formerName(ctx, e, append(kin, byStamp[stamp{e.Modified.UnixNano(), e.Size}]...))
		if old == "" && err == nil {
			old, err = s.formerObject(ctx, e, justGone[e.Size])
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

// formerObject is formerName for S3, where a renamed object has a new modification time. Only the user
// can tell such an object from a new upload of the same bytes.
func (s *source) formerObject(ctx context.Context, e storage.Entry, names []string) (string, error) {
	old, err := s.formerName(ctx, e, names)
	if old == "" {
		return "", err
	}
	if s.config.Renamed == FailIfRenamed {
		name, _, _ := strings.Cut(old, displaced)
		return "", fmt.Errorf("it has the same size, start and end as %s, which was read and has just disappeared, "+
			"and S3 does not say whether it was renamed; "+
			"set the option renamed to 'skip' if such objects are renamed ones, or to 'read' if their records are new", name)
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
	for _, name := range names {
		if same, err := f.Holds(s.read[name].To, s.read[name].Sum); err != nil {
			return "", err
		} else if same {
			return name, nil
		}
	}
	return "", nil
}
