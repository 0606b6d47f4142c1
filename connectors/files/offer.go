package files

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/stream/connector"
)

// The bounds of a split, in bytes.
const (
	minSplit = 256 << 10
	maxSplit = 256 << 20
)

func (s *source) Offer(ctx context.Context, want connector.Want) (connector.Offer, error) {
	o := offer{
		source: s, want: want, room: want.Records, numbers: map[string]int64{},
		partition: connector.Partition{Name: partition, Unordered: !s.config.Ordered},
	}
	if want.Records == 0 {
		o.room = math.MaxInt64
	}
	if want.Hold[partition] {
		o.room = 0
	}
	if err := o.gather(ctx); err != nil {
		return connector.Offer{}, err
	}
	if o.partition.Backlog {
		o.partition.Lag = o.lag()
	}
	splits, err := o.splits()
	if len(splits) > 0 || o.partition.Backlog || o.partition.Blocked {
		s.pace.Reset()
	}
	return connector.Offer{Splits: splits, Partitions: []connector.Partition{o.partition}}, err
}

// offer is an Offer being put together.
type offer struct {
	*source
	want      connector.Want
	room      int64 // in records
	partition connector.Partition

	splitBytes int64
	pieces     [][]piece
	records    []int64          // an estimate for each split
	filled     int64            // bytes in the last split
	numbers    map[string]int64 // of the files that are new
	lastRead   string           // the greatest name in earlier offers; checkOrder computes it on demand
}

func (o *offer) gather(ctx context.Context) error {
	if o.listing == nil || !o.want.Known && (o.want.Records == 0 || o.pace.Due(o.config.Path)) {
		reachable, err := o.relist(ctx)
		o.partition.Blocked, o.partition.Unreachable = !reachable, !reachable
		if err != nil || !reachable {
			return err
		}
	}
	if o.want.Records == 0 && len(o.listing) == 0 && o.root.Glob() {
		return fmt.Errorf("%s: no file matches", o.config.Path)
	}
	if !o.wanted.IsTrue() {
		o.listing = slices.DeleteFunc(o.listing, func(e storage.Entry) bool { return !o.mayWantFile(e.Name) })
	}
	for i, e := range o.listing {
		read, known := o.read[e.Name]
		unchanged := read.Missed == 0 && e.Size == read.To && e.Modified.UnixNano() == read.Modified
		if limit, _ := o.limit(e); o.retracing && read.To >= limit {
			continue
		}
		if unchanged || e.Size == 0 && (!known || read.Missed != 0) {
			continue
		}
		if o.room <= 0 {
			o.partition.Backlog = true
			break
		}
		// The next listing deals with a file that has just been removed or cut short.
		if err := o.addFile(ctx, e, o.listing[i:]); outdated(err) {
			o.partition.Blocked = true
		} else if err != nil {
			return fmt.Errorf("%s: %w", o.root.Tree.Path(e.Name), err)
		}
		if o.partition.Blocked && o.config.changes.Changes() { // later files wait for the rest of this one
			o.partition.Lag = o.lag()
			break
		}
	}
	return nil
}

// addFile offers the unread part of a file. rest is the listing from that file on.
func (o *offer) addFile(ctx context.Context, e storage.Entry, rest []storage.Entry) error {
	if held, ok := o.held[e.Name]; ok && held.Entry == e && held.from == o.read[e.Name].To && !o.want.Known && !o.leftAlone(e) {
		o.partition.Blocked = true
		return nil
	}
	if wait, err := o.awaitsCopy(ctx, e.Name); wait || err != nil {
		o.partition.Blocked = true
		return err
	}
	f, err := o.open(ctx, e)
	if err != nil {
		return err
	}
	defer f.Close()
	from, err := o.resume(f, e)
	if err != nil || from == e.Size {
		return err
	}
	err = o.checkOrder(e)
	if err != nil {
		return err
	}
	if o.format == nil {
		return o.addRowGroups(f, e, from, rest)
	}
	final, err := o.finished(ctx, f, e)
	if err != nil {
		return err
	}
	_, ended := o.limit(e)
	_, packed := o.packed[e.Name]
	final = final || ended || packed
	least, err := o.format.check(f, e.Name)
	if err != nil {
		if final || !errors.Is(err, io.ErrUnexpectedEOF) && (len(f.Head) == textfile.HeadBytes || textfile.EndsLine(f.Head)) {
			return err
		}
		o.hold(e, from) // the header may be half written
		return nil
	}
	recordBytes, err := o.recordBytesOf(f)
	if err != nil {
		return err
	}
	if o.splitBytes == 0 {
		o.sizeSplits(rest, recordBytes)
	}
	return o.addPieces(f, e, from, least, recordBytes, final)
}

// resume checks that the part of a file which was read is unchanged, and returns the offset to go on from.
func (o *offer) resume(f *textfile.File, e storage.Entry) (int64, error) {
	const wayOut = "move it away or, to have all of it read again, replace it by a copy with a wholly new name"
	read, known := o.read[e.Name]
	if !known {
		return 0, nil
	}
	same, err := f.Holds(read.To, read.Sum)
	if err != nil {
		return 0, err
	}
	if read.Missed != 0 {
		if !same { // a new file has taken the name of one that disappeared
			o.displace(e.Name)
			return 0, nil
		}
		read.Missed = 0
		o.read[e.Name] = read
	}
	if !same || e.Size < read.To || e.Size > read.To && !f.Plain() || o.format == nil && e.Size != read.Size {
		return 0, errors.New("it has changed since it was read; " + wayOut +
			"; if it is a log that was rotated, the path must also match the rotated files, as access.log* does")
	}
	if e.Size == read.To {
		return read.To, o.touched(e, read)
	}
	if o.format == nil || read.To < read.Size { // it was cut between records
		return read.To, nil
	}
	var seam [2]byte
	if _, err := f.ReadAt(seam[:], read.To-1); err != nil {
		return 0, err
	}
	framing, err := o.format.framing(f)
	if err != nil {
		return 0, err
	}
	if !textfile.EndsLine(seam[:1]) && !textfile.EndsLine(seam[:]) && strings.IndexByte(framing.closers, seam[0]) < 0 {
		return 0, errors.New("its last record looked unfinished and was read as it stood, but has since grown; " + wayOut)
	}
	return read.To, nil
}

// recordBytesOf estimates how much of a file a record takes.
func (s *source) recordBytesOf(f *textfile.File) (int64, error) {
	framing, err := s.format.framing(f)
	return f.RecordBytes(framing.Framing), err
}

// sizeSplits sets the size of a split, so that the offer's bytes are shared evenly among the tasks.
func (o *offer) sizeSplits(rest []storage.Entry, recordBytes int64) {
	total := o.unread(rest)
	if total/recordBytes > o.room {
		total = o.room * recordBytes
	}
	o.recordBytes = recordBytes
	tasks := int64(max(1, o.want.Tasks))
	rounds := total/(tasks*maxSplit) + 1
	// The margin keeps an error in the estimate from leaving a task for the remainder.
	share := total / (tasks * rounds)
	o.splitBytes = max(minSplit, share+share/256)
}

func (o *offer) addPieces(f *textfile.File, e storage.Entry, from, least, recordBytes int64, final bool) error {
	end, _ := o.limit(e)
	for from < end {
		if o.room <= 0 {
			o.partition.Backlog = true
			return nil
		}
		if len(o.pieces) == 0 || o.filled >= o.splitBytes {
			o.addSplit()
		}
		size := min(o.splitBytes-o.filled, end-from)
		if size/recordBytes >= o.room {
			size = o.room * recordBytes
		}
		if _, packed := o.packed[e.Name]; packed { // each piece would decompress all that is before it
			size = e.Size - from
		}
		to, err := o.cut(f, from, max(from+size, least), final)
		if err != nil {
			return err
		}
		to = min(to, end)
		if to == from {
			o.hold(e, from)
			return nil
		}
		if err := o.addPiece(f, e, from, to); err != nil {
			return err
		}
		o.count((to - from) / recordBytes)
		from = to
	}
	return nil
}

func (o *offer) addSplit() {
	o.pieces, o.records, o.filled = append(o.pieces, nil), append(o.records, 0), 0
}

// count adds an estimate of records to the last split.
func (o *offer) count(records int64) {
	records = max(1, records)
	o.room -= records
	o.records[len(o.records)-1] += records
}

// addPiece adds a range of a file to the last split.
func (o *offer) addPiece(f *textfile.File, e storage.Entry, from, to int64) (err error) {
	p := piece{e.Name, from, progress{Number: o.number(e.Name), To: to, Modified: e.Modified.UnixNano(), Size: e.Size}}
	p.identity, p.packing = o.identityOf(e), o.packed[e.Name]
	p.Sum, err = f.Fingerprint(to)
	last := &o.pieces[len(o.pieces)-1]
	*last, o.filled = append(*last, p), o.filled+to-from
	return err
}

// number returns a file's progress.Number. A file that has never been read gets the next one.
func (o *offer) number(name string) int64 {
	number := cmp.Or(o.read[name].Number, o.owed(name), o.numbers[name])
	if number == 0 {
		number = o.numbered + int64(len(o.numbers)) + 1
		o.numbers[name] = number
	}
	return number
}

// cut returns the first record boundary at or after target. If there is none, it returns the last boundary before target.
func (o *offer) cut(f *textfile.File, from, target int64, final bool) (int64, error) {
	framing, err := o.format.framing(f)
	if err != nil {
		return 0, err
	}
	to, rest, err := f.Cut(framing.Framing, from, target, final)
	if len(rest) > 0 && framing.whole != nil && framing.whole(rest) {
		to = f.Size
	}
	return to, err
}

// lag estimates the records beyond the offer, from the size of the records in the last file that was sampled.
func (o *offer) lag() int64 {
	left := o.unread(o.listing)
	for _, p := range slices.Concat(o.pieces...) {
		left -= p.To - p.From
	}
	return o.recordsIn(max(1, left))
}

func (s *source) unread(entries []storage.Entry) (bytes int64) {
	for _, e := range entries {
		end, _ := s.limit(e)
		bytes += max(0, end-s.read[e.Name].To)
	}
	return bytes
}

func (s *source) recordsIn(bytes int64) int64 {
	return max(min(1, bytes), bytes/cmp.Or(s.recordBytes, 100))
}

// Lag estimates the records that are yet to be read. Until the next offer, a file that was renamed counts as new.
func (s *source) Lag(ctx context.Context) (map[string]int64, error) {
	listing, err := s.root.List(ctx)
	if err != nil {
		return nil, err
	}
	s.unpack(listing)
	return map[string]int64{partition: s.recordsIn(s.unread(listing))}, nil
}

func (o *offer) splits() (splits []connector.Split, err error) {
	for i, pieces := range o.pieces {
		if len(pieces) > 0 {
			split := connector.Split{Partition: partition, Records: o.records[i]}
			split.Range, err = stdjson.Marshal(pieces)
			if err != nil {
				return nil, err
			}
			splits = append(splits, split)
		}
	}
	return splits, nil
}
