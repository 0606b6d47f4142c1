package ledger

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
)

// EpochName names the file by which a driver claims an epoch.
func EpochName(epoch int64) string { return fmt.Sprintf("epochs/%012d", epoch) }

// LogName names a batch's plan.
func LogName(batch int64) string { return fmt.Sprintf("log/%012d", batch) }

// leadingNumber returns the epoch or batch that a stored file's name starts with.
func leadingNumber(name string) (int64, bool) {
	digits, _, _ := strings.Cut(name, "-")
	n, err := strconv.ParseInt(digits, 10, 64)
	return n, err == nil && len(digits) == 12
}

// list leaves out files that are not ours, such as a file manager's.
func list(ctx context.Context, store storage.Store, folder string) ([]string, error) {
	names, err := store.List(ctx, folder)
	return slices.DeleteFunc(names, func(name string) bool {
		_, ours := leadingNumber(name)
		return !ours
	}), err
}

// batchOf returns the batch that the name of a log entry or a checkpoint ends with.
func batchOf(name string) int64 {
	batch, _ := leadingNumber(name[len(name)-12:])
	return batch
}

// Digest is a short name for some text, fit for a file name.
func Digest(text string) string { return fmt.Sprintf("%016x", xxh3.HashString(text)) }

// ProgramName names the text of a program, by its digest.
func ProgramName(digest string) string { return "programs/" + digest }

// StateName is the prefix of the files that hold an operator's state after a batch.
func StateName(batch, epoch int64, operator string) string {
	return fmt.Sprintf("state/%012d-%d-%s", batch, epoch, Digest(operator))
}

// TableName names the contents of a lookup table.
func TableName(epoch int64, table string, contents []byte) string {
	return fmt.Sprintf("tables/%012d-%s-%s", epoch, Digest(table), contentsDigest(contents))
}

// InputName names the file with what a batch read from one split. The name includes the plan's time, since a batch whose log
// entry was lost is planned again with other ranges. It includes the columns, since another build of a Go job may read
// different ones.
func (p *Plan) InputName(source string, columns record.Schema, split int) string {
	columns = record.StructOf(columns).WithAllUnits().Fields
	return fmt.Sprintf("input/%012d-%d-%s-%s-%d", p.Batch, p.Time, p.Program, Digest(source+columns.String()), split)
}

// RejectedName is the prefix of the files of the records that one stage rejected from one split.
func (p *Plan) RejectedName(stage, reader, split int) string {
	return fmt.Sprintf("rejected/%012d-%s-%d-%d-%06d", p.Batch, p.Program, stage, reader, split)
}

// RejectedAgainName is RejectedName for the records that the batch retries.
func (p *Plan) RejectedAgainName(stage, reader int) string {
	return fmt.Sprintf("rejected/%012d-%s%s-%d-%d", p.Batch, p.Program, againInName, stage, reader)
}
