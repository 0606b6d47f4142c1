package codec

import (
	"encoding/binary"
	"sync"
	"time"
	"unsafe"

	"github.com/streamd/streamd/internal/wire"
)

// zoned is added to the nanoseconds of a time that is followed by its zone's name and offset.
const zoned = 1 << 30

// timeCoder leaves the zone out of a key, which is read back in UTC.
func timeCoder(key bool) coder {
	return coder{"time",
		func(dst []byte, p unsafe.Pointer) []byte {
			t := (*time.Time)(p)
			if dst = binary.AppendVarint(dst, t.Unix()); key || t.Location() == time.UTC {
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
			if *t = time.Unix(seconds, int64(nanos%zoned)).UTC(); nanos < zoned || err != nil {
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

var zones sync.Map // a name to its *time.Location, or to UTC if it has none

// inZone uses the rules of the named zone if they give this offset.
func inZone(t time.Time, name string, offset int) time.Time {
	zone, known := zones.Load(name)
	if !known {
		loaded, err := time.LoadLocation(name)
		if err != nil {
			loaded = time.UTC
		}
		zone, _ = zones.LoadOrStore(name, loaded)
	}
	t = t.In(zone.(*time.Location))
	if _, found := t.Zone(); found == offset {
		return t
	}
	return t.In(time.FixedZone(name, offset))
}
