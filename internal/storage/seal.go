package storage

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
)

// Format is the version of every stored file that this build writes. It reads the earlier ones too.
const Format = 2

// Sealed bytes are laid out as
//
//	"strd" | format, 4 bytes | CRC-32C of the payload, 4 bytes | payload
//
// with little-endian integers.
const (
	magic      = "strd"
	headerSize = 12
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrFormat is in the error for a file of a format that this build does not know.
var ErrFormat = errors.New("it is damaged, or needs a newer streamd")

// DamagedError says that a stored file cannot be trusted.
type DamagedError struct {
	Path string
	Err  error
}

func (e *DamagedError) Error() string { return fmt.Sprintf("%s is damaged: %v", e.Path, e.Err) }
func (e *DamagedError) Unwrap() error { return e.Err }

// Missing is the error for a file that must be there and is not.
func Missing(s Store, name string) error {
	return &DamagedError{s.Path(name), errors.New("it is missing")}
}

// Seal appends payload to dst behind its format version and checksum.
func Seal(dst, payload []byte) []byte {
	dst = append(dst, magic...)
	dst = binary.LittleEndian.AppendUint32(dst, Format)
	dst = binary.LittleEndian.AppendUint32(dst, crc32.Checksum(payload, castagnoli))
	return append(dst, payload...)
}

// Unseal checks sealed bytes from the file at path and returns their payload.
func Unseal(path string, sealed []byte) ([]byte, error) {
	if len(sealed) < headerSize || string(sealed[:len(magic)]) != magic {
		return nil, &DamagedError{path, errors.New("its header is missing")}
	}
	if format := binary.LittleEndian.Uint32(sealed[4:]); format < 1 || format > Format {
		return nil, fmt.Errorf("%s has format %d and this build reads formats up to %d: %w", path, format, Format, ErrFormat)
	}
	payload := sealed[headerSize:]
	if binary.LittleEndian.Uint32(sealed[8:]) != crc32.Checksum(payload, castagnoli) {
		return nil, &DamagedError{path, errors.New("its checksum does not match")}
	}
	return payload, nil
}

// Put creates a sealed file.
func Put(ctx context.Context, s Store, name string, payload []byte) error {
	return s.Create(ctx, name, func(w io.Writer) error {
		_, err := w.Write(Seal(nil, payload))
		return err
	})
}

// Ensure is like Put, but it is no error if the file exists. Use it for a file whose name determines its contents.
func Ensure(ctx context.Context, s Store, name string, payload []byte) error {
	if err := Put(ctx, s, name, payload); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Exists reports whether a file is there.
func Exists(ctx context.Context, s Store, name string) (bool, error) {
	f, err := s.Open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, f.Close()
}

// Get reads what Put stored.
func Get(ctx context.Context, s Store, name string) ([]byte, error) {
	f, err := s.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	sealed := make([]byte, f.Size())
	if _, err := io.ReadFull(io.NewSectionReader(f, 0, f.Size()), sealed); err != nil {
		return nil, err
	}
	return Unseal(s.Path(name), sealed)
}

// PutJSON creates a sealed file that holds v as JSON.
func PutJSON[T any](ctx context.Context, s Store, name string, v T) error {
	payload, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return Put(ctx, s, name, payload)
}

// EnsureJSON is PutJSON for a file that may be there already, and then stays as it is.
func EnsureJSON[T any](ctx context.Context, s Store, name string, v T) error {
	if err := PutJSON(ctx, s, name, v); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// GetJSON reads what PutJSON stored.
func GetJSON[T any](ctx context.Context, s Store, name string) (T, error) {
	var v T
	payload, err := Get(ctx, s, name)
	if err != nil {
		return v, err
	}
	if err := json.Unmarshal(payload, &v); err != nil {
		return v, &DamagedError{s.Path(name), err}
	}
	return v, nil
}
