package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
	"github.com/klauspost/compress/gzip"

	"github.com/streamd/streamd/internal/retry"
	"github.com/streamd/streamd/internal/storage"
)

// folderCatalog is for a table that has no catalog. As in Iceberg's Hadoop catalog, the table's metadata is the file
// metadata/vN.metadata.json with the highest N. A commit creates the next file, which only one writer can do.
type folderCatalog struct{ Config }

const (
	versionHint  = "metadata/version-hint.text"
	keptVersions = 100
)

// metadataFile matches v3.metadata.json, and also 00003-UUID.metadata.json, which a catalog writes.
var metadataFile = regexp.MustCompile(`^(?:v(\d+)|(\d+)-[^.]+)(\.gz)?\.metadata\.json$`)

func versionOf(file string) int {
	parts := metadataFile.FindStringSubmatch(file)
	if parts == nil {
		return -1
	}
	version, _ := strconv.Atoi(parts[1] + parts[2])
	return version
}

func fileOf(version int) string { return fmt.Sprintf("v%d.metadata.json", version) }

func (f folderCatalog) open() (*store, error) {
	location := f.Path
	if !storage.IsS3(location) {
		var err error
		location, err = filepath.Abs(location)
		if err != nil {
			return nil, err
		}
	}
	return newStore(f.Config, location)
}

// versions lists the metadata files, oldest first.
func versions(ctx context.Context, tree storage.Tree) ([]string, error) {
	files, err := tree.List(ctx, "metadata")
	numbers := map[string]int{}
	files = slices.DeleteFunc(files, func(file string) bool {
		if !strings.HasSuffix(file, ".metadata.json") { // a quick test, since other engines keep their manifests in this folder
			return true
		}
		numbers[file] = versionOf(file)
		return numbers[file] < 0
	})
	slices.SortStableFunc(files, func(a, b string) int { return numbers[a] - numbers[b] })
	return files, err
}

func (f folderCatalog) load(ctx context.Context) (*table, error) {
	s, err := f.open()
	if err != nil {
		return nil, err
	}
	files, err := versions(ctx, s.tree)
	if err != nil {
		return nil, err
	} else if len(files) == 0 {
		return nil, errNoTable
	}
	// Whoever made the file may have crashed before it was durable.
	if err := s.tree.Sync(ctx, "metadata"); err != nil {
		return nil, err
	}
	file := files[len(files)-1]
	encoded, err := decode(ctx, s, s.locationOf("metadata/"+file), func(r io.Reader) (_ []byte, err error) {
		if strings.Contains(file, ".gz.") {
			r, err = gzip.NewReader(r)
			if err != nil {
				return nil, err
			}
		}
		return io.ReadAll(r)
	})
	if err != nil {
		return nil, err
	}
	t, err := parseTable(encoded, f.Config)
	if err != nil {
		return nil, err
	} else if storage.FollowLinks(t.root) != storage.FollowLinks(s.root) {
		return nil, fmt.Errorf("its metadata says that it is at %s; "+
			"an Iceberg table names its files by their whole paths, so it cannot be moved or copied", t.root)
	}
	t.file = file
	return t, nil
}

func (f folderCatalog) create(ctx context.Context, schema *iceberg.Schema, spec iceberg.PartitionSpec) error {
	s, err := f.open()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(map[string]any{
		"format-version": writtenVersion, "table-uuid": uuid.NewString(), "location": s.location,
		"last-sequence-number": 0, "last-updated-ms": time.Now().UnixMilli(), "properties": map[string]string{maxAgeProperty: maxAgeOfNew},
		"schemas": []*iceberg.Schema{schema}, "current-schema-id": schema.ID, "last-column-id": schema.HighestFieldID(),
		"partition-specs": []iceberg.PartitionSpec{spec}, "default-spec-id": spec.ID(), "last-partition-id": spec.LastAssignedFieldID(),
		"sort-orders": json.RawMessage(`[{"order-id": 0, "fields": []}]`), "default-sort-order-id": 0,
	})
	if err == nil {
		err = put(ctx, s.tree, "metadata/"+fileOf(1), encoded)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return tidy(ctx, s.tree)
}

var errOvertaken = retry.Passing{Err: errors.New("another writer committed first"), Quiet: true}

func (f folderCatalog) commit(ctx context.Context, base *table, c change) error {
	if !strings.HasPrefix(base.file, "v") {
		return errors.New("a catalog keeps this table, and would not know of a commit to its path; use the options 'catalog' and 'table'")
	}
	encoded, err := c.appliedTo(base)
	if err != nil {
		return err
	}
	err = put(ctx, base.tree, "metadata/"+fileOf(versionOf(base.file)+1), encoded)
	if errors.Is(err, fs.ErrExist) {
		return errOvertaken
	} else if err != nil {
		return err
	}
	// A very stale writer may find its number free because tidy has removed that file. In that case tidy has removed the base file too.
	if _, err := base.tree.Stat(ctx, "metadata/"+base.file); errors.Is(err, fs.ErrNotExist) {
		return errOvertaken
	} else if err != nil {
		return err
	}
	return tidy(ctx, base.tree)
}

// tidy points other readers at the latest metadata file, and removes the oldest.
func tidy(ctx context.Context, tree storage.Tree) error {
	files, err := versions(ctx, tree)
	if err != nil || len(files) == 0 {
		return err
	}
	if err := tree.Remove(ctx, versionHint); err != nil {
		return err
	}
	if err := put(ctx, tree, versionHint, []byte(strconv.Itoa(versionOf(files[len(files)-1])))); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	for _, file := range files[:max(0, len(files)-keptVersions-1)] {
		if err := tree.Remove(ctx, "metadata/"+file); err != nil {
			return err
		}
	}
	return nil
}

// logs is the part of the metadata that a REST catalog maintains itself. Without a catalog, streamd must.
type logs struct {
	Snapshots []snapshotLogEntry
	Metadata  []metadataLogEntry
}

type snapshotLogEntry struct {
	Time int64 `json:"timestamp-ms"`
	ID   int64 `json:"snapshot-id"`
}

type metadataLogEntry struct {
	Time int64  `json:"timestamp-ms"`
	File string `json:"metadata-file"`
}

// appliedTo returns the table's next metadata. It keeps the fields that streamd does not know.
func (c change) appliedTo(base *table) ([]byte, error) {
	var old map[string]jsontext.Value
	if err := jsonv2.Unmarshal(base.encoded, &old, metadataJSON); err != nil {
		return nil, err
	}
	fields := map[string]any{}
	for name, value := range old {
		fields[name] = value
	}
	var log logs
	for name, entries := range map[string]any{"snapshot-log": &log.Snapshots, "metadata-log": &log.Metadata} {
		if old[name] == nil {
			continue
		} else if err := jsonv2.Unmarshal(old[name], entries, metadataJSON); err != nil {
			return nil, err
		}
	}
	now, snapshots := max(time.Now().UnixMilli(), base.LastUpdated), slices.Clone(base.Snapshots)
	if c.schema != nil {
		fields["schemas"], fields["current-schema-id"] = append(slices.Clone(base.Schemas), c.schema), c.schema.ID
		fields["last-column-id"] = max(base.LastColumnID, c.schema.HighestFieldID())
	}
	if s := c.snapshot; s != nil {
		now, snapshots, log.Snapshots = max(now, s.Time), append(snapshots, s), append(log.Snapshots, snapshotLogEntry{s.Time, s.ID})
		branch := merged(base.Refs[mainBranch], map[string]json.RawMessage{"type": []byte(`"branch"`), "snapshot-id": strconv.AppendInt(nil, s.ID, 10)})
		fields["refs"] = merged(base.Refs, map[string]map[string]json.RawMessage{mainBranch: branch})
		fields["current-snapshot-id"], fields["last-sequence-number"] = s.ID, s.Sequence
	}
	log.Metadata = append(log.Metadata, metadataLogEntry{base.LastUpdated, base.locationOf("metadata/" + base.file)})
	fields["metadata-log"] = log.Metadata[max(0, len(log.Metadata)-keptVersions):]
	fields["last-updated-ms"], fields["properties"] = now, merged(base.Properties, c.properties)
	if len(snapshots) > 0 {
		fields["snapshots"] = slices.DeleteFunc(snapshots, func(s *snapshot) bool { return slices.Contains(c.expired, s.ID) })
	}
	// Drop the log up to its last expired snapshot. If the log had a gap, a time travel query for that time would get the snapshot before the gap.
	for i, e := range slices.Backward(log.Snapshots) {
		if slices.Contains(c.expired, e.ID) {
			log.Snapshots = log.Snapshots[i+1:]
			break
		}
	}
	if log.Snapshots != nil {
		fields["snapshot-log"] = log.Snapshots
	}
	return jsonv2.Marshal(fields, metadataJSON)
}

// merged returns a new map in which the later entries win.
func merged[V any](earlier, later map[string]V) map[string]V {
	all := map[string]V{}
	maps.Copy(all, earlier)
	maps.Copy(all, later)
	return all
}
