package codec

import (
	"cmp"
	"encoding/binary"
	"sync"
	"time"
	"unsafe"

	"github.com/streamd/streamd/internal/wire"
)

// zoned is added to the nanoseconds of a time that is followed by its zone's name and offset.
const zoned = 1 << 30

// timeCoder encodes a time with its zone. If instant is set, it leaves the zone out, and the time is read back in UTC.
func timeCoder(instant bool) coder {
	return coder{"time",
		func(dst []byte, p unsafe.Pointer) []byte {
			t := (*time.Time)(p)
			dst = binary.AppendVarint(dst, t.Unix())
			if instant || t.Location() == time.UTC {
				return binary.AppendUvarint(dst, uint64(t.Nanosecond()))
			}
			_, offset := t.Zone()
			dst = binary.AppendUvarint(dst, uint64(t.Nanosecond())+zoned)
			return binary.AppendVarint(wire.AppendBytes(dst, t.Location().String()), int64(offset))
		},
		func(src []byte, p unsafe.Pointer) ([]byte, error) {
			seconds, src, err := wire.Int(src)
			if err != nil {
				return nil, err
			}
			nanos, src, err := wire.Uint(src)
			t := (*time.Time)(p)
			*t = time.Unix(seconds, int64(nanos%zoned)).UTC()
			if nanos < zoned || err != nil {
				return src, err
			}
			name, src, err := wire.Bytes(src)
			if err != nil {
				return nil, err
			}
			offset, src, err := wire.Int(src)
			*t = inZone(*t, string(name), int(offset))
			return src, err
		}}
}

type zoneKey struct {
	name   string
	offset int
}

var zones sync.Map // a zoneKey to the zone of that name, and the fixed one

// inZone returns t in the named zone, if that zone has the given offset at t. Otherwise it uses a fixed zone with that name and offset.
func inZone(t time.Time, name string, offset int) time.Time {
	known, ok := zones.Load(zoneKey{name, offset})
	if !ok {
		fixed := time.FixedZone(name, offset)
		named, _ := time.LoadLocation(name) // nil if there is none
		known, _ = zones.LoadOrStore(zoneKey{name, offset}, [2]*time.Location{cmp.Or(named, fixed), fixed})
	}
	both := known.([2]*time.Location)
	if _, found := t.In(both[0]).Zone(); found == offset {
		return t.In(both[0])
	}
	return t.In(both[1])
}
