// Package staging is for sinks that commit each batch but publish only now and then, as those of files and of Iceberg do.
// Until then the rows wait under the sink's own location, in
//
//	_streamd/WRITER/segments/…    what tasks wrote
//	_streamd/WRITER/manifests/…   which segments are committed
//
// where WRITER stands for one output of one pipeline. A manifest is the sink's whole durable state. Each change is a new write-once
// file with the next number, so if two drivers try to change the same manifest, only one succeeds.
package staging

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/connector"
)

// MaxPending bounds the segments that a manifest lists, since it is written whole for every batch.
const MaxPending = 2048

const (
	hiddenFolder   = "_streamd"
	manifestFolder = "manifests"
	// This empty file follows the first manifest. It tells a writer that has lost its manifest from a new one.
	openedFile = "opened"
)

// Area is where one output keeps its segments and manifests.
type Area struct {
	// Tree is the sink's location, and OpenTree opens a folder in it by its path.
	storage.Tree
	OpenTree func(path string) (storage.Tree, error)
	// Scope, if set, is a folder between _streamd and the writers' folders. It separates tables that have used the same location.
	Scope  string
	Writer string // from WriterOf
	Place  deliver.Place
}

// WriterOf returns the name that stands for an output.
func WriterOf(out connector.Output) string {
	return fmt.Sprintf("%s-%08x", out.Pipeline, crc32.Checksum([]byte(out.Name), castagnoli))
}

func (a Area) name(folder, name string) string {
	return path.Join(hiddenFolder, a.Scope, a.Writer, folder, name)
}

// Header is the part that all manifests have. A sink's manifest embeds it.
type Header struct {
	Epoch int64 `json:"epoch"`
	Batch int64 `json:"batch"` // the last that had rows

	number int64
}

// Manifest is a pointer to a struct that embeds a [Header].
type Manifest interface{ header() *Header }

func (h *Header) header() *Header { return h }

type pointerTo[M any] interface {
	*M
	Manifest
}

func (a Area) manifestName(number int64) string {
	return a.name(manifestFolder, fmt.Sprintf("%020d", number))
}

// Load returns the latest manifest, or an empty one.
func Load[M any, P pointerTo[M]](ctx context.Context, a Area) (m M, err error) {
	for tried := int64(-1); ; {
		numbers, err := a.manifestNumbers(ctx)
		if err != nil || len(numbers) == 0 {
			return *new(M), err
		}
		latest := numbers[len(numbers)-1]
		m, err = storage.GetJSON[M](ctx, a, a.manifestName(latest))
		P(&m).header().number = latest
		if !errors.Is(err, fs.ErrNotExist) || latest == tried {
			return m, err
		}
		tried = latest // a running driver has just replaced it
	}
}

func (a Area) manifestNumbers(ctx context.Context) (numbers []int64, err error) {
	names, err := a.List(ctx, a.name(manifestFolder, ""))
	for _, name := range names {
		if n, err := strconv.ParseInt(name, 10, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

// Save makes m the successor of the manifest that it was copied from, and removes those before.
func (a Area) Save(ctx context.Context, m Manifest) error {
	h := m.header()
	h.number++
	if err := storage.PutJSON(ctx, a, a.manifestName(h.number), m); errors.Is(err, fs.ErrExist) {
		return deliver.ErrSuperseded
	} else if err != nil {
		return err
	}
	// A stale driver may find its number free because a later driver has removed that manifest.
	numbers, err := a.manifestNumbers(ctx)
	if err != nil {
		return err
	}
	if len(numbers) == 0 || numbers[len(numbers)-1] != h.number {
		return deliver.ErrSuperseded
	}
	for _, n := range numbers[:len(numbers)-1] {
		if err := a.Remove(ctx, a.manifestName(n)); err != nil {
			return err
		}
	}
	return nil
}

// CheckSaved returns an error unless a manifest is still where it was saved.
func (a Area) CheckSaved(ctx context.Context, h Header) error {
	_, err := a.Stat(ctx, a.manifestName(h.number))
	return err
}

// Blame returns deliver.ErrSuperseded in place of a failure if a later driver has taken over. That driver removes the segments that
// it has published, which is the likely cause of the failure.
func (a Area) Blame(ctx context.Context, h Header, failure error) error {
	if failure == nil {
		return nil
	}
	if latest, _ := Load[Header](ctx, a); latest.Epoch > h.Epoch {
		return deliver.ErrSuperseded
	}
	return failure
}

// Claim saves the latest manifest again under this driver's epoch, which fences off earlier drivers, and returns the manifest.
func Claim[M any, P pointerTo[M]](ctx context.Context, a Area, out connector.Output, from connector.Resume) (m M, err error) {
	if err := storage.Check(ctx, a.Tree); err != nil {
		return m, err
	}
	opened, err := storage.Exists(ctx, a, a.name("", openedFile))
	if err != nil {
		return m, err
	}
	for err = deliver.ErrSuperseded; errors.Is(err, deliver.ErrSuperseded); err = a.Save(ctx, P(&m)) {
		m, err = Load[M, P](ctx, a)
		if err != nil {
			return m, err
		}
		h := P(&m).header()
		if h.number == 0 && opened {
			return m, &storage.DamagedError{Path: a.Path(a.name(manifestFolder, "")), Err: errors.New("its manifest is missing")}
		}
		if err := a.agrees(ctx, *h, out, from); err != nil {
			return m, err
		}
		h.Epoch = out.Epoch
	}
	if err != nil || opened {
		return m, err
	}
	return m, storage.Ensure(ctx, a, a.name("", openedFile), nil)
}

// CheckResume fails where Claim would, and changes nothing.
func (a Area) CheckResume(ctx context.Context, out connector.Output, from connector.Resume) error {
	h, err := Load[Header](ctx, a)
	if err != nil {
		return err
	}
	return a.agrees(ctx, h, out, from)
}

// agrees returns an error if a driver with this log may not write the sink.
func (a Area) agrees(ctx context.Context, h Header, out connector.Output, from connector.Resume) error {
	switch {
	case h.Batch > from.Planned:
		return a.Place.Ahead(h.Batch, from.Planned)
	case h.Epoch > out.Epoch:
		return a.Place.Superseded()
	case (h.number == 0 || from.Planned == 0) && !from.Share:
		return a.checkAlone(ctx, out.Pipeline)
	}
	return nil
}

func (a Area) checkAlone(ctx context.Context, pipeline string) error {
	tree, err := a.OpenTree(a.Path(path.Join(hiddenFolder, a.Scope)))
	if err != nil {
		return err
	}
	manifests, err := tree.Walk(ctx, func(name string) bool { return !strings.HasPrefix(name, pipeline) && path.Base(name) != segmentFolder })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range manifests {
		writer, _, inFolder := strings.Cut(e.Name, "/")
		if !inFolder {
			continue
		}
		if h, err := Load[Header](ctx, Area{Tree: a.Tree, Scope: a.Scope, Writer: writer}); err != nil {
			return err
		} else if other, _, _ := strings.Cut(writer, "-"); h.Batch > 0 {
			return a.Place.Taken(other)
		}
	}
	return err
}
