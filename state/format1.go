package state

import (
	"encoding/binary"
	"slices"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/wire"
)

// A file of format 1 is a log of changes, and cannot be searched:
//
//	a section for each group | directory
//
// A section is nothing, or a sealed run of length-prefixed frames, oldest first. The directory is
// sealed too. It holds the file's name, then the length of each section in 8 little-endian bytes.
//
// Such a snapshot is only ever read a whole group at a time. [Snapshot.Rewrite] turns it into sorted runs.

// Unsorted reports whether the snapshot is of format 1, and so must be rewritten before it can be saved from.
func (s Snapshot) Unsorted() bool {
	return slices.ContainsFunc(slices.Concat(s.Layers...), func(f File) bool { return f.Directory == 0 })
}

// replay makes a group's changes in files of format 1.
func (all runs) replay(group int, c *cache) error {
	for _, r := range all {
		if !r.has(group) {
			continue
		}
		if r.sections == nil {
			if err := r.readLogDirectory(); err != nil {
				return err
			}
		}
		s := r.sections[group-r.From]
		if s.blockBytes == 0 {
			continue
		}
		frames, err := r.unseal(s.start, s.blockBytes)
		if err != nil {
			return err
		}
		for len(frames) > 0 {
			var frame []byte
			frame, frames, err = wire.Bytes(frames)
			if err == nil {
				err = c.apply(frame, nil)
			}
			if err != nil {
				return r.damaged(err)
			}
		}
	}
	return nil
}

func (r *run) readLogDirectory() error {
	groups := r.To - r.From
	length := int64(len(storage.Seal(nil, nil)) + len(r.Name) + 8*groups)
	directory, err := r.unseal(r.Size-length, length)
	if err != nil {
		return err
	}
	var start int64
	for lengths := directory[len(r.Name):]; len(lengths) > 0; lengths = lengths[8:] {
		s := section{start: start, blockBytes: int64(min(binary.LittleEndian.Uint64(lengths), uint64(r.Size)))}
		r.sections, start = append(r.sections, s), start+s.blockBytes
	}
	if string(directory[:len(r.Name)]) != r.Name || start != r.Size-length {
		return r.damaged(errOtherContents)
	}
	return nil
}
