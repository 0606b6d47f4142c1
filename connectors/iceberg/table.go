package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A catalog knows the current metadata of one table, and replaces it atomically.
type catalog interface {
	// load fails with errNoTable if there is none.
	load(ctx context.Context) (*table, error)
	// create makes the table. It is no error if another writer has just made it.
	create(ctx context.Context, schema *iceberg.Schema, spec iceberg.PartitionSpec) error
	// commit applies a change, unless the table's snapshot or schema is no longer that of base. If its
	// error is a retry.Passing, the change may or may not have been applied, and only loading the table can tell.
	commit(ctx context.Context, base *table, c change) error
}

var errNoTable = errors.New("it does not exist")

func (c Config) catalog() catalog {
	if c.Catalog != "" {
		return newRESTCatalog(c)
	}
	return folderCatalog{c}
}

// A change is one commit. Each of its parts is optional.
type change struct {
	schema     *iceberg.Schema
	snapshot   *snapshot // becomes the current one
	properties map[string]string
	expired    []int64 // snapshots
}

// metadata is the part of a table's metadata file that streamd reads.
type metadata struct {
	Version         int                     `json:"format-version"`
	UUID            string                  `json:"table-uuid"`
	Location        string                  `json:"location"`
	LastSequence    int64                   `json:"last-sequence-number"`
	LastUpdated     int64                   `json:"last-updated-ms"`
	LastColumnID    int                     `json:"last-column-id"`
	Schemas         []*iceberg.Schema       `json:"schemas"`
	SchemaID        int                     `json:"current-schema-id"`
	Specs           []iceberg.PartitionSpec `json:"partition-specs"`
	SpecID          int                     `json:"default-spec-id"`
	Properties      map[string]string       `json:"properties"`
	Snapshots       []*snapshot             `json:"snapshots"`
	CurrentSnapshot int64                   `json:"current-snapshot-id"`
	// Refs has the branches and tags.
	Refs map[string]map[string]json.RawMessage `json:"refs"`
}

const (
	writtenVersion = 2
	mainBranch     = "main"
	// A table that the sink creates keeps its snapshots for six hours.
	maxAgeProperty, maxAgeOfNew = "history.expire.max-snapshot-age-ms", "21600000"
)

type snapshot struct {
	ID           int64          `json:"snapshot-id"`
	Parent       int64          `json:"parent-snapshot-id,omitzero"`
	Sequence     int64          `json:"sequence-number"`
	Time         int64          `json:"timestamp-ms"`
	ManifestList string         `json:"manifest-list"`
	Summary      jsontext.Value `json:"summary,omitzero"` // the summaries are most of the metadata, and seldom needed
	SchemaID     *int           `json:"schema-id,omitempty"`
}

// operation returns what kind of change a snapshot made, or "" if it does not say.
func (s *snapshot) operation() string {
	var summary struct{ Operation string }
	_ = json.Unmarshal(s.Summary, &summary) // a snapshot in format version 1 may have no summary
	return summary.Operation
}

// metadataJSON has the JSON options for a table's metadata. The metadata grows with each snapshot, and encoding/json would take
// several times as long as version 2 of that package.
var metadataJSON = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsonv2.Deterministic(true))

// table is one version of a table. It never changes.
type table struct {
	metadata
	*store
	schema  *iceberg.Schema
	spec    iceberg.PartitionSpec
	current *snapshot // nil if it has none

	encoded []byte // all of its metadata
	file    string // the name of the metadata file, for a table that has no catalog
}

func parseTable(encoded []byte, c Config) (t *table, err error) {
	t = &table{encoded: encoded}
	if err := jsonv2.Unmarshal(encoded, &t.metadata, metadataJSON); err != nil {
		return nil, fmt.Errorf("its metadata cannot be read: %w", err)
	}
	t.schema, t.current = t.schemaWithID(t.SchemaID), t.snapshotWithID(t.CurrentSnapshot)
	spec, found := t.specWithID(t.SpecID)
	switch {
	case t.Version > writtenVersion:
		return nil, fmt.Errorf("it is in format version %d, and streamd reads versions 1 and 2", t.Version)
	case t.schema == nil || !found || t.current == nil && t.CurrentSnapshot > 0:
		return nil, errors.New("its metadata lacks the current schema, partition spec or snapshot")
	}
	t.spec = spec
	t.store, err = newStore(c, t.Location)
	return t, err
}

func find[T any](items []*T, test func(*T) bool) *T {
	at := slices.IndexFunc(items, func(item *T) bool { return item != nil && test(item) })
	if at < 0 {
		return nil
	}
	return items[at]
}

func (m *metadata) schemaWithID(id int) *iceberg.Schema {
	return find(m.Schemas, func(s *iceberg.Schema) bool { return s.ID == id })
}

func (m *metadata) snapshotWithID(id int64) *snapshot {
	return find(m.Snapshots, func(s *snapshot) bool { return s.ID == id })
}

func (m *metadata) specWithID(id int) (_ iceberg.PartitionSpec, found bool) {
	for _, spec := range m.Specs {
		if spec.ID() == id {
			return spec, true
		}
	}
	return iceberg.PartitionSpec{}, false
}

// history returns the current snapshot and those of its ancestors that have not expired, oldest first.
func (t *table) history() (line []*snapshot) {
	byID := map[int64]*snapshot{}
	for _, s := range t.Snapshots {
		byID[s.ID] = s
	}
	for s := t.current; s != nil && len(line) < len(byID); s = byID[s.Parent] {
		line = append(line, s)
	}
	slices.Reverse(line)
	return line
}
