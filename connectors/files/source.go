package files

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/streamd/streamd/connectors/internal/changes"
	"github.com/streamd/streamd/internal/format/csv"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// S3Config says how to reach S3. What it leaves empty comes from the AWS environment variables.
type S3Config = storage.S3Config

// SourceConfig says which files to read, and how. Only Path is required.
type SourceConfig struct {
	// Path is a file, a folder with all below it, or a glob. Names that start with
	// . or _ are ignored.
	Path string
	S3   S3Config // for a Path that starts with s3://
	// ListInterval is the longest that a stream goes without looking for new files on S3. The default is 30 seconds.
	ListInterval time.Duration
	// Ordered declares that the names sort in the order of event time. Without it,
	// the watermark waits until all the files that are present have been read.
	Ordered bool
	// IgnoreTouched treats a file as unchanged if its modification time has changed but its size, start and end have not. By default
	// that is an error, since its middle may differ.
	IgnoreTouched bool
	// Renamed says what to do with a new object on S3 that may be a renamed one. By default that is an error.
	Renamed Renamed
	// ContinueOnDataLoss goes on, and warns, if a file is gone that was partly read, or that a rewind or a rebuild has to read again.
	ContinueOnDataLoss bool
	// Encoding is the character set, such as "windows-1252". The default is UTF-8,
	// or UTF-16 after a byte-order mark.
	Encoding string
	Notation record.Notation

	// Glob, if set, is a pattern such as *.json that the name of a file must match.
	Glob string

	// OptionalColumns names the columns that the header of a CSV file may lack, which are then null.
	OptionalColumns []string
	// FileNameColumn, if set, names a string column that holds the name of each row's file under Path.
	FileNameColumn string

	// The fields from Header to Null are for CSV.
	Header    Header
	Separator byte // 0 for whichever of comma, semicolon, tab and bar fits the columns
	Quote     byte // 0 for the double quote
	NoQuotes  bool // no field is in quotes
	Escape    byte // inside quotes, makes a quote or itself plain text; 0 if quotes are only doubled
	Comment   byte // starts a line that is skipped; 0 for none
	// These keep the spaces around a field that is not in quotes.
	KeepLeadingSpace, KeepTrailingSpace bool
	Null                                string // an unquoted field with this text is null, as an empty one is
	// Columns lists the whole table, if a query may read only a part of it.
	Columns record.Schema

	confinement *storage.Confinement
	inferred    *record.Inferred
	changes     changes.Table
	anyOrder    bool // lets a changing table's files arrive out of the order of their names
}

// Renamed says what a stream does when an object that it has read disappears from S3, and a new one has the same records.
// S3 renames by copying, so a rename looks like a new upload.
type Renamed uint8

// The values of [Renamed].
const (
	FailIfRenamed Renamed = iota
	SkipRenamed           // the new file is the old one, and keeps its position
	ReadRenamed           // the new file has new records
)

// Header says whether the columns of a CSV file have names.
type Header = csv.Header

// The values of [Header].
const (
	DetectHeader = csv.DetectHeader // it has one if a row near the top names a column
	HasHeader    = csv.HasHeader
	NoHeader     = csv.NoHeader
)

// JSONSource returns a source of files of JSON objects: one a line, pretty-printed, back to back, or in one array.
func JSONSource(c SourceConfig) connector.Source {
	return &source{config: c, format: &jsonFormat{json.Decoders{Table: c.Path, Notation: c.Notation}, c.changes}}
}

// CSVSource returns a source of CSV files.
func CSVSource(c SourceConfig) connector.Source {
	return &source{config: c, format: csvFormat{c.csvOptions(), c.withoutFileName(c.Columns)}}
}

func (c SourceConfig) csvOptions() csv.Options {
	dialect := csv.Dialect{
		Separator: c.Separator, Quote: c.Quote, NoQuotes: c.NoQuotes, Escape: c.Escape, Comment: c.Comment,
		KeepLeadingSpace: c.KeepLeadingSpace, KeepTrailingSpace: c.KeepTrailingSpace,
	}
	if dialect.Escape == cmp.Or(c.Quote, '"') { // escaping a quote with a quote is the same as doubling it
		dialect.Escape = 0
	}
	return csv.Options{Header: c.Header, Dialect: dialect, Null: c.Null, Notation: c.Notation, Inferred: c.inferred, Optional: c.OptionalColumns}
}

// TextSource returns a source of files in which each line, blank or not, is the one value of a row.
func TextSource(c SourceConfig) connector.Source {
	return &source{config: c, format: plainFormat{c.Notation}}
}

// partition names the one partition of a source.
const partition = "files"

type source struct {
	config SourceConfig
	format format // nil for Parquet
	coded  bool
	table  record.Schema // wanted refers to these columns by index
	wanted record.Predicate
	warned sync.Map
	lines  lineCounts

	rootMu sync.Mutex
	root   *textfile.Root

	// Only the driver uses these.
	read        map[string]progress // the position
	numbered    int64               // the greatest number that a file has had
	debts       []debt
	retracing   bool // in a rebuild, the source offers only the files in debts
	listing     []storage.Entry
	packed      map[string]packing // the files that listing has with their decompressed sizes
	copies      map[string]pendingCopy
	pace        storage.Pace // of listings
	held        map[string]heldEnd
	recordBytes int64 // an estimate
}

// progress is how much of a file has been read.
type progress struct {
	// Number counts files in the order in which they were first read, and stays with one that is renamed.
	Number   int64  `json:"number"`
	To       int64  `json:"to"`
	Sum      uint32 `json:"sum"`              // the fingerprint up to To
	Modified int64  `json:"modified"`         // in nanoseconds, when it was offered
	Size     int64  `json:"size,omitempty"`   // of the file, when it was offered
	Missed   int64  `json:"missed,omitempty"` // when the file was first found missing, in Unix seconds, or 0
	identity
	packing
}

func (p progress) sizeOnDisk() int64 { return cmp.Or(p.Packed, p.Size) }

// piece is some whole records of a file. A split is a list of pieces.
type piece struct {
	Name string `json:"name"`
	From int64  `json:"from"`
	progress
}

func (c SourceConfig) find(ctx context.Context) (textfile.Root, error) {
	root, err := textfile.Find(ctx, c.Path, c.S3, c.confinement)
	root.Only = c.Glob
	return root, err
}

// locate finds out whether the path is a file, a folder or a glob, once in each process.
func (s *source) locate(ctx context.Context) (textfile.Root, error) {
	s.rootMu.Lock()
	defer s.rootMu.Unlock()
	if s.root == nil {
		r, err := s.config.find(ctx)
		if err != nil {
			return r, err
		}
		s.root = &r
	}
	return *s.root, nil
}

func (s *source) Open(ctx context.Context, position stdjson.RawMessage) error {
	s.listing, s.held, s.debts, s.pace = nil, map[string]heldEnd{}, nil, storage.Pace{Most: s.config.ListInterval}
	if err := s.restore(position); err != nil {
		return err
	}
	_, err := s.locate(ctx)
	return err
}

func (s *source) restore(position stdjson.RawMessage) error {
	s.read, s.numbered = map[string]progress{}, 0
	if position != nil {
		if err := stdjson.Unmarshal(position, &s.read); err != nil {
			return fmt.Errorf("the saved position in %s: %w", s.config.Path, err)
		}
	}
	for _, read := range s.read {
		s.numbered = max(s.numbered, read.Number)
	}
	return nil
}

// Properties implements connector.Source.
func (s *source) Properties() connector.SourceProperties {
	return connector.SourceProperties{Check: s.Check, Size: s.Size, Lag: s.Lag, Reread: s.Reread, Retrace: s.Retrace, Retrier: s}
}

// Check finds the files, and looks at the start of the first.
func (s *source) Check(ctx context.Context) error {
	trial := &source{config: s.config, format: s.format}
	if err := trial.Open(ctx, nil); err != nil {
		return err
	}
	_, err := trial.Offer(ctx, connector.Want{Records: 1})
	return err
}

func (s *source) Position() (stdjson.RawMessage, error) { return stdjson.Marshal(s.read) }

func (s *source) Advance(splits []connector.Split) error {
	for _, split := range splits {
		pieces, err := piecesOf(split)
		if err != nil {
			return err
		}
		for _, p := range pieces {
			if s.read[p.Name].Number != p.Number {
				s.displace(p.Name)
				if p.From > 0 { // renames are not logged
					maps.DeleteFunc(s.read, func(_ string, read progress) bool { return read.Number == p.Number })
				}
			}
			s.read[p.Name], s.numbered = p.progress, max(s.numbered, p.Number)
		}
	}
	return nil
}

func piecesOf(split connector.Split) (pieces []piece, err error) {
	if err := stdjson.Unmarshal(split.Range, &pieces); err != nil {
		return nil, fmt.Errorf("the logged input is not a list of files: %w", err)
	}
	return pieces, nil
}

func (s *source) Close() error { return nil }

// forgetAfter is how long a missing file is remembered. If it comes back within that time, as from an unmounted disk, it is not read again.
const forgetAfter = 7 * 24 * time.Hour

// checkWhollyRead fails if only a part was read of a file that has just disappeared. In a rebuild, checkDebts decides.
func (s *source) checkWhollyRead(name string, read progress) error {
	size := max(read.Size, read.Unpacked)
	if read.To >= size || read.Missed != 0 || s.retracing || s.config.ContinueOnDataLoss {
		return nil
	}
	return fmt.Errorf("%s was removed when only %d of its %d bytes had been read; put it back or, to go on without the rest, "+
		"set the option on_data_loss 'continue' (ContinueOnDataLoss in Go)", s.root.Tree.Path(name), read.To, size)
}

// relist looks at the files again, and forgets those that have long been gone.
func (s *source) relist(ctx context.Context) (reachable bool, err error) {
	for range mostListings {
		var listing []storage.Entry
		listing, err = s.list(ctx)
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		} else if err == nil {
			err = s.useListing(ctx, listing)
		}
		if !outdated(err) {
			return err == nil, err
		}
	}
	return false, nil
}

// warnOfUnread warns of each file that the last listing had, and that went away with bytes unread.
func (s *source) warnOfUnread(listing []storage.Entry, present, renamed map[string]bool) {
	rotatedLogs := sync.OnceValue(func() map[string]bool {
		logs := map[string]bool{}
		for _, e := range listing {
			if log := logName(e.Name); log != e.Name && s.read[e.Name].To == 0 {
				logs[log] = true
			}
		}
		return logs
	})
	for _, e := range s.listing {
		if left := e.Size - s.read[e.Name].To; left > 0 && !present[e.Name] && !renamed[e.Name] && !rotatedLogs()[logName(e.Name)] {
			slog.Warn("a file went away before it was read to its end", "file", s.root.Tree.Path(e.Name), "unread_bytes", left)
		}
	}
}

func (s *source) useListing(ctx context.Context, listing []storage.Entry) error {
	present := make(map[string]bool, len(listing))
	for _, e := range listing {
		present[e.Name] = true
	}
	if err := s.checkDebts(ctx, listing, present); err != nil {
		return err
	}
	renamed, err := s.follow(ctx, listing, present)
	if err != nil {
		return err
	}
	for name, read := range s.read {
		// If nothing is listed, the disk may only be unmounted.
		if len(listing) > 0 && !present[name] && !strings.Contains(name, displaced) {
			if err := s.checkWhollyRead(name, read); err != nil {
				return err
			}
		}
	}
	copies, err := s.findCopies(ctx, listing)
	if err != nil {
		return err
	}
	s.copies, s.packed = copies, s.unpack(listing)
	s.warnOfUnread(listing, present, renamed)
	now := time.Now()
	for name, read := range s.read {
		switch {
		case present[name]:
		case read.Missed == 0:
			read.Missed = now.Unix()
			s.read[name] = read
		case len(listing) > 0 && now.Sub(time.Unix(read.Missed, 0)) > forgetAfter:
			delete(s.read, name)
		}
	}
	maps.DeleteFunc(s.held, func(name string, _ heldEnd) bool { return !present[name] })
	s.listing = slices.Grow(listing, 1) // never nil, which stands for not yet listed
	return nil
}
