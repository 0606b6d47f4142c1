package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
)

// These types are stored as JSON, so their tags are part of the format.

// Route is the path from a source to the first stateful operator, or to an output if there is no such operator.
type Route struct {
	State   string   `json:"state,omitempty"` // the id of the first operator on it
	Outputs []string `json:"outputs"`         // that it leads to, sorted
	// Meaning is a digest of what the route does to a record. It differs between any two routes to the same state or output.
	Meaning string `json:"meaning"`
}

// RoutesDigest names all the routes of a source in one program. It is empty if there are none.
func RoutesDigest(routes []Route) string {
	if len(routes) == 0 {
		return ""
	}
	text, _ := json.Marshal(routes) // never fails
	return Digest(string(text))
}

// Miss says that a record was rejected on some routes.
type Miss struct {
	// Routes is the digest of all the routes that the record was sent on. It is empty for a result of an operator, and in format 1.
	Routes  string        `json:"routes,omitempty"`
	Missed  []int         `json:"missed,omitempty"`  // the routes that rejected it
	Outputs []string      `json:"outputs,omitempty"` // that lack the record
	Reason  record.Reason `json:"reason"`
	Message string        `json:"message"`

	Partial       bool `json:"partial,omitempty"`        // as in RejectedRecord
	BeforeRebuild bool `json:"before_rebuild,omitempty"` // as in RejectedFile
	// Doubtful says that two programs each published a part of the batch, so the outputs may have the record after all.
	Doubtful bool `json:"doubtful,omitempty"`
}

// Rebuild says that all state was computed again after a batch, and all outputs but the silent ones were corrected.
type Rebuild struct {
	After  int64    `json:"after"`
	Silent []string `json:"silent,omitempty"`
}

// lacking returns which of the given outputs still lack a record after the rebuild. If outputs is nil, it is not known which
// lacked the record before, so it returns every output that the rebuild did not correct.
func (r Rebuild) lacking(outputs []string) []string {
	if outputs == nil {
		return slices.Clone(r.Silent)
	}
	return sets.Common(outputs, r.Silent)
}

// Leaves returns what remains of some misses after the rebuild.
func (r Rebuild) Leaves(misses []Miss) (left []Miss) {
	for _, m := range misses {
		m.Outputs, m.BeforeRebuild = r.lacking(m.Outputs), true
		if len(m.Outputs) > 0 {
			left = append(left, m)
		}
	}
	return left
}

// KeptRecord is a rejected record, merged from all its stored copies and the marks of its retries.
type KeptRecord struct {
	Batch  int64  `json:"batch"`
	Source string `json:"source"`
	RejectedRecord
	Misses []Miss `json:"misses"` // none once it is done

	Last *Mark `json:"-"` // of its last retry, if it has had one

	time  int64
	split int
}

// Key identifies the record within the pipeline.
func (k *KeptRecord) Key() string { return k.key(k.Batch, k.Source) }

// RecordSet is some rejected records, and what they refer to by digest.
type RecordSet struct {
	Records  []KeptRecord       `json:"records"`
	Routes   map[string][]Route `json:"routes"`
	Contexts map[string][]byte  `json:"contexts"`
}

// NewRecordSet returns an empty set.
func NewRecordSet() *RecordSet {
	return &RecordSet{Routes: map[string][]Route{}, Contexts: map[string][]byte{}}
}

// Add adds a record of another set.
func (s *RecordSet) Add(k KeptRecord, from *RecordSet) {
	s.Records = append(s.Records, k)
	for _, m := range k.Misses {
		s.Routes[m.Routes] = from.Routes[m.Routes]
	}
	if k.Context != "" {
		s.Contexts[k.Context] = from.Contexts[k.Context]
	}
}

// miss returns what a file says of one of its records, given the digest of its routes.
func (f *RejectedFile) miss(r RejectedRecord, routes string, doubtful bool) Miss {
	return Miss{
		Routes: routes, Missed: f.Missed, Outputs: f.Outputs, Reason: r.Reason, Message: r.Message,
		Partial: r.Partial, BeforeRebuild: f.BeforeRebuild, Doubtful: doubtful,
	}
}

// EachRejected passes on the rejected records of each batch that is wanted, in the order in which they were read.
func EachRejected(ctx context.Context, store storage.Store, wanted func(batch int64) bool, use func(*RecordSet) error) error {
	parts, err := RejectedParts(ctx, store)
	if err != nil {
		return err
	}
	marks, err := openMarks(ctx, store)
	if err != nil {
		return err
	}
	for _, names := range parts {
		if !wanted(rejectedBatch(names[0])) {
			continue
		}
		set, err := readBatch(ctx, marks, names)
		if err == nil {
			err = use(set)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func readBatch(ctx context.Context, marks *markReader, names []string) (*RecordSet, error) {
	batch, set, places := rejectedBatch(names[0]), NewRecordSet(), map[string]int{}
	if err := marks.seek(ctx, batch); err != nil {
		return nil, err
	}
	doubtful, identified := marks.isDoubtful(batch), positionsWithIDs{}
	err := eachRejectedFile(ctx, marks.store, names, func(file RejectedFile) error {
		routes := RoutesDigest(file.Routes)
		set.Routes[routes] = file.Routes
		maps.Copy(set.Contexts, file.Contexts)
		for _, r := range file.Records {
			key := r.key(file.Batch, file.Source)
			identified.note(file.Source, r)
			at, seen := places[key]
			if !seen {
				at, places[key] = len(set.Records), len(set.Records)
				first := KeptRecord{Batch: file.Batch, Source: file.Source, RejectedRecord: r, time: file.Time, split: file.Split}
				set.Records = append(set.Records, first)
			}
			k := &set.Records[at]
			k.Last = marks.last(key, file.Rebuilds)
			if k.Last != nil {
				k.Misses = k.Last.Misses
			} else {
				k.Misses = append(k.Misses, file.miss(r, routes, doubtful))
			}
		}
		return nil
	})
	for _, file := range marks.loaded {
		maps.Copy(set.Routes, file.Routes)
	}
	set.Records = slices.DeleteFunc(set.Records, func(k KeptRecord) bool { return identified.replaces(k.Source, k.RejectedRecord) })
	slices.SortStableFunc(set.Records, func(a, b KeptRecord) int {
		return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.split, b.split), cmp.Compare(a.Number, b.Number))
	})
	return set, err
}

// key identifies a record within the pipeline. All stored copies of the record have the same key.
func (r *RejectedRecord) key(batch int64, source string) string {
	id := r.ID
	if id == "" {
		id = Digest(r.Position + string(r.Bytes))
	}
	return strconv.FormatInt(batch, 10) + " " + source + " " + id
}
