package ledger

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/storage"
)

// Cursor is the place of a rejected record among all of a pipeline's. The zero one is after the newest.
type Cursor struct {
	batch       int64
	bundle, row int
}

// MarshalText implements encoding.TextMarshaler.
func (c Cursor) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%d-%d-%d", c.batch, c.bundle, c.row), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Cursor) UnmarshalText(text []byte) error {
	if _, err := fmt.Sscanf(string(text)+"\n", "%d-%d-%d\n", &c.batch, &c.bundle, &c.row); err != nil {
		return fmt.Errorf("%.40q is not the id of a rejected record", text)
	}
	return nil
}

func (c Cursor) before(other Cursor) bool {
	return other == Cursor{} || cmp.Or(cmp.Compare(c.batch, other.batch), cmp.Compare(c.bundle, other.bundle), cmp.Compare(c.row, other.row)) < 0
}

// ListedRejection is a rejected record with its cursor.
type ListedRejection struct {
	ID Cursor `json:"id"`
	Rejection
}

// ListRejections returns up to n of the records before a cursor, newest first. Unless reason is empty, it gives only records
// with that reason.
func ListRejections(ctx context.Context, store storage.Store, reason string, until Cursor, n int) (page []ListedRejection, err error) {
	parts, err := RejectedParts(ctx, store)
	if err != nil {
		return nil, err
	}
	marks, err := openMarks(ctx, store)
	if err != nil {
		return nil, err
	}
	for _, part := range slices.Backward(parts) {
		for number, names := range slices.Backward(bundles(part)) {
			at := Cursor{rejectedBatch(names[0]), number, 0}
			if len(page) == n || ctx.Err() != nil {
				return page, ctx.Err()
			} else if !at.before(until) {
				continue
			}
			var found []ListedRejection
			if err := rejectedRows(ctx, marks, names, func(rows []Rejection) error {
				for _, r := range rows {
					if at.before(until) && (reason == "" || r.Reason == reason) {
						found = append(found, ListedRejection{at, r})
					}
					at.row++
				}
				found = found[max(0, len(found)-(n-len(page))):]
				return nil
			}); err != nil {
				return nil, err
			}
			slices.Reverse(found)
			page = append(page, found...)
		}
	}
	return page, nil
}

// LatestRejections returns up to n of the records that were rejected last, newest first.
func LatestRejections(ctx context.Context, store storage.Store, n int) (latest []Rejection, err error) {
	page, err := ListRejections(ctx, store, "", Cursor{}, n)
	for _, r := range page {
		latest = append(latest, r.Rejection)
	}
	return latest, err
}

// bundleFiles bounds what one page reads of a batch, which may have rejected gigabytes.
const bundleFiles = 16

// bundles cuts the files of a batch into runs. The copies that several queries have stored of the same records
// differ only in the start of their names, and stay in one run, so that they are listed once.
func bundles(names []string) (runs [][]string) {
	contents := func(name string) string {
		fields := strings.Split(path.Base(name), "-") // the last three: the split, the number of the file and its records' hash
		return strings.Join(fields[max(0, len(fields)-3):len(fields)-1], "-")
	}
	names = slices.SortedStableFunc(slices.Values(names), func(a, b string) int { return cmp.Compare(contents(a), contents(b)) })
	for i, name := range names {
		if i == 0 || len(runs[len(runs)-1]) >= bundleFiles && contents(name) != contents(names[i-1]) {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], name)
	}
	return runs
}
