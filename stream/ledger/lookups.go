package ledger

import (
	"fmt"
	"maps"
	"strings"

	"github.com/zeebo/xxh3"
)

// LookupHistory has, for each lookup table, the digest of the contents that all batches have seen, or "" once they have seen
// different contents. It is nil if what the earlier batches saw is not known, as after a rewind or in a checkpoint of format 1.
type LookupHistory map[string]string

func contentsDigest(contents []byte) string { return fmt.Sprintf("%016x", xxh3.Hash(contents)) }

// With returns the history after the batches of some plans.
func (h LookupHistory) With(plans ...*Plan) LookupHistory {
	if h == nil {
		return nil
	}
	h = maps.Clone(h)
	for _, p := range plans {
		for table, file := range p.Tables {
			digest := file[strings.LastIndexByte(file, '-')+1:] // see TableName
			if before, seen := h[table]; seen && before != digest {
				digest = ""
			}
			h[table] = digest
		}
	}
	return h
}

// AlwaysHad reports whether a table is known to have had these contents in every batch.
func (h LookupHistory) AlwaysHad(table string, contents []byte) bool {
	return h[table] == contentsDigest(contents)
}
