package codec_test

import (
	"math"
	"reflect"
	"testing"

	"github.com/streamd/streamd/internal/codec"
)

func TestNilAndEmptySlicesStayApart(t *testing.T) {
	type row struct {
		Bytes  []byte
		Nested [][]string
		Behind *[]int
	}
	want := []row{{}, {[]byte{}, [][]string{}, &[]int{}}, {[]byte{1}, [][]string{nil, {}, {""}}, new([]int)}}
	values := codec.Must[[]row]()
	if got, err := values.Decode(values.Encode(want)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("as a value: got %#v, %v", got, err)
	}
	rows, err := codec.RowsOf[row]()
	if err != nil {
		t.Fatal(err)
	}
	frame, _ := rows.Fill(nil, math.MaxInt, want)
	if got, err := rows.Read(nil, frame); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("as rows: got %#v, %v", got, err)
	}
}
