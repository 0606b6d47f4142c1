package workloads

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"
)

// digest is a hash of a column's name, type and value. A row's digest is the sum of its columns' digests, so the order of
// the columns does not matter. An answer of millions of rows is then small and quick to search.
type digest uint64

func column(name string, kind byte, value []byte) digest {
	return digest(xxh3.HashSeed(value, xxh3.HashString(name)+uint64(kind)))
}

func word(name string, kind byte, value uint64) digest {
	return column(name, kind, binary.LittleEndian.AppendUint64(make([]byte, 0, 8), value))
}

func text(name, value string) digest { return column(name, 's', []byte(value)) }

func id(name string, value uint64) digest {
	return column(name, 's', appendID(make([]byte, 0, 16), value))
}

func number(name string, value int64) digest { return word(name, 'n', uint64(value)) }

func fraction(name string, value float64) digest {
	if value == math.Trunc(value) {
		return number(name, int64(value))
	}
	return word(name, 'f', math.Float64bits(value))
}

func instant(name string, ms int64) digest { return word(name, 't', uint64(ms)*1e6) }

// field is a column of a row that an engine wrote.
type field struct {
	name    string
	digest  digest
	integer int64 // its value, if it is one
}

// rowReader takes JSON objects apart. Engines may differ in how they spell a number or a time.
type rowReader struct {
	source  bytes.Buffer
	decoder jsontext.Decoder
	names   map[string]string // saves an allocation for each field
	scratch []byte
	fields  []field
}

// read returns a row's fields, which last until the next call.
func (r *rowReader) read(row []byte) ([]field, error) {
	r.source, r.fields = *bytes.NewBuffer(row), r.fields[:0]
	r.decoder.Reset(&r.source, jsontext.AllowDuplicateNames(true)) // a second one changes the digest
	if open, err := r.decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return nil, errors.New("it is not a JSON object")
	}
	for r.decoder.PeekKind() != '}' {
		quoted, err := r.decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		name := r.name(quoted)
		value, err := r.decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		r.fields = append(r.fields, r.field(name, value))
	}
	_, _ = r.decoder.ReadToken() // the brace just seen
	if _, err := r.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("something follows the object")
	}
	return r.fields, nil
}

func (r *rowReader) name(quoted []byte) string {
	name, known := r.names[string(quoted)]
	if !known {
		name = string(r.unquote(quoted))
		r.names[string(quoted)] = name
	}
	return name
}

func (r *rowReader) unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	r.scratch, _ = jsontext.AppendUnquote(r.scratch[:0], quoted) // the decoder has checked it
	return r.scratch
}

func (r *rowReader) field(name string, value jsontext.Value) field {
	switch value.Kind() {
	case '"':
		content := r.unquote(value)
		var t time.Time
		if len(content) >= len("2006-01-02T15:04:05Z") && content[10] == 'T' && t.UnmarshalText(content) == nil {
			return field{name: name, digest: word(name, 't', uint64(t.UnixNano()))}
		}
		return field{name: name, digest: column(name, 's', content)}
	case '0':
		if n, err := strconv.ParseInt(string(value), 10, 64); err == nil {
			return field{name, number(name, n), n}
		} else if x, err := strconv.ParseFloat(string(value), 64); err == nil {
			return field{name: name, digest: fraction(name, x)}
		}
	}
	return field{name: name, digest: column(name, '?', value)} // which is in no answer
}
