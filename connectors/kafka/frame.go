package kafka

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/streamd/streamd/record"
)

// A registry's serializer names the schema of each key and value in a frame:
//
//	0 | id (4 bytes)    | message indexes, for Protobuf
//	1 | GUID (16 bytes) | message indexes, for Protobuf
//
// The frame comes before the data, or is the value of one of these headers.
const (
	keySchemaHeader   = "__key_schema_id"
	valueSchemaHeader = "__value_schema_id"
)

const idBytes, guidBytes = 1 + 4, 1 + 16

// schemaID is a frame up to its message indexes.
type schemaID string

// idSize returns the size of the schemaID that data starts with, or 0 if there is none.
func idSize(data []byte) int {
	switch {
	case len(data) >= idBytes && data[0] == 0:
		return idBytes
	case len(data) >= guidBytes && data[0] == 1:
		return guidBytes
	}
	return 0
}

var errNotFramed = errors.New("it does not start with a zero byte and a schema's id, as the data of a registry's serializer does")

func (id schemaID) isGUID() bool { return len(id) == guidBytes }

// String spells the id as the registry does.
func (id schemaID) String() string {
	if !id.isGUID() {
		return fmt.Sprint(binary.BigEndian.Uint32([]byte(id[1:])))
	}
	digits := hex.EncodeToString([]byte(id[1:]))
	return digits[:8] + "-" + digits[8:12] + "-" + digits[12:16] + "-" + digits[16:20] + "-" + digits[20:]
}

var errIndexes = errors.New("the message indexes after its schema's id are damaged")

// cutIndexes returns the message indexes that data starts with, and the rest of data. They are encoded as a count and then the
// indexes, all as signed varints.
func cutIndexes(data []byte) (indexes []int, rest []byte, err error) {
	const deepest = 100
	count, at := varint(data, 0)
	if count < 0 || count > deepest {
		return nil, nil, errIndexes
	}
	for range count {
		var index int64
		index, at = varint(data, at)
		indexes = append(indexes, int(index))
	}
	if at > len(data) {
		return nil, nil, errIndexes
	}
	return indexes, data[at:], nil
}

// appendIndexes appends message indexes. As in Confluent's serializers, the common case [0] is written as an empty list.
func appendIndexes(dst []byte, indexes []int) []byte {
	if len(indexes) == 1 && indexes[0] == 0 {
		indexes = nil
	}
	dst = binary.AppendVarint(dst, int64(len(indexes)))
	for _, index := range indexes {
		dst = binary.AppendVarint(dst, int64(index))
	}
	return dst
}

var errFramedBinary = errors.New("it starts with a schema's id, and no JSON object follows; " +
	"for data from a registry's serializer, set the option format to 'avro' or 'protobuf'")

// unframed wraps a JSON decoder so that it skips a frame before an object. JSON needs no schema to be read, and never starts with a
// frame's first byte. A value with no object after its frame stays whole, so that it is rejected with all its bytes.
func unframed(decode decodeFunc) decodeFunc {
	return func(raw *record.Raw) (*record.Batch, error) {
		for i, value := range raw.Values {
			if idSize(value) > 0 {
				raw.Values[i] = unframedObject(value)
			}
		}
		rows, err := decode(raw)
		for i, r := range raw.Rejections {
			if idSize(raw.Values[r.Index]) > 0 {
				raw.Rejections[i].Err = errFramedBinary
			}
		}
		return rows, err
	}
}

// unframedObject returns the JSON object that follows a frame, or else all of the data.
func unframedObject(data []byte) []byte {
	if size := idSize(data); size < len(data) && data[size] == '{' {
		return data[size:]
	}
	return data
}

// header returns the value of the last header with a name. headers is the end of a record, starting at its count of headers.
func header(headers []byte, name string) (value []byte) {
	count, at := varint(headers, 0)
	for ; count > 0 && at < len(headers); count-- {
		var key, data []byte
		key, at = sized(headers, at)
		data, at = sized(headers, at)
		if string(key) == name {
			value = data
		}
	}
	return value
}
