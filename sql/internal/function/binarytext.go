package function

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/streamd/streamd/sql/internal/expr"
)

// A binaryEncoding is a way for to_char to write bytes as text, and for to_binary to read them.
type binaryEncoding struct {
	encode func(dst, src []byte) []byte
	decode func(dst, src []byte) ([]byte, error)
}

func encodingNamed(name string) (binaryEncoding, error) {
	switch strings.ToLower(name) {
	case "hex":
		return binaryEncoding{func(dst, src []byte) []byte { return fmt.Appendf(dst, "%X", src) }, appendFromHex}, nil
	case "base64":
		return binaryEncoding{base64.StdEncoding.AppendEncode, appendFromBase64}, nil
	case "utf-8", "utf8":
		return binaryEncoding{
			func(dst, src []byte) []byte { return append(dst, bytes.ToValidUTF8(src, []byte("\uFFFD"))...) },
			func(dst, src []byte) ([]byte, error) { return append(dst, src...), nil },
		}, nil
	}
	return binaryEncoding{}, fmt.Errorf("unknown encoding %.64q; write 'hex', 'base64' or 'utf-8'", name)
}

// appendFromHex decodes hex. If the number of digits is odd, the first digit is a byte by itself.
func appendFromHex(dst, text []byte) ([]byte, error) {
	if len(text)%2 == 1 {
		text = append([]byte("0"), text...)
	}
	return hex.AppendDecode(dst, text)
}

// appendFromBase64 takes text with its padding or without, and with spaces anywhere before that.
func appendFromBase64(dst, text []byte) ([]byte, error) {
	digits, padding, padded := bytes.Cut(text, []byte("="))
	digits = bytes.Join(bytes.Fields(digits), nil)
	if padded {
		return base64.StdEncoding.AppendDecode(dst, append(append(digits, '='), padding...))
	}
	return base64.RawStdEncoding.AppendDecode(dst, digits)
}

func encodeBinary(e binaryEncoding, f *expr.Frame, row int) error {
	return putData(f, e.encode(f.Out.Data, f.Args[0].Bytes(row)))
}

func decodeBinary(e binaryEncoding, f *expr.Frame, row int) error {
	data, err := e.decode(f.Out.Data, f.Args[0].Bytes(row))
	if err != nil {
		return fmt.Errorf("%.64q is not valid %s", f.Args[0].Bytes(row), f.Args[1].Bytes(row))
	}
	return putData(f, data)
}
