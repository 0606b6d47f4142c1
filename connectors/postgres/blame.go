package postgres

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/internal/retry"
)

// classify marks transient errors as retry.Passing, and errors that a row caused as deliver.Refusal.
func classify(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); err == nil || untrusted {
		return err
	}
	answer, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case !answered, hasCode(answer, "08", "40", "53300", "55P03", "57P", "25006", "25P03"):
		// A lost connection, a deadlock, a shutdown, or a server that has become a standby.
		return retry.Passing{Err: err}
	case answer.Routine == "ExecFindPartition": // A missing partition has the same SQLSTATE as a failed CHECK constraint.
		return fmt.Errorf("%w: %.300s To go on, create the partition, or a DEFAULT one", dataError{answer}, answer.Detail)
	case hasCode(answer, "2200H"), answer.Routine == "GetNewTransactionId", answer.Routine == "GetNewMultiXactId":
		return err // A sequence or the server has run out of numbers.
	case hasCode(answer, "22", "23", "54000"): // a value, a constraint, or a size
		return deliver.Refusal{Err: dataError{answer}}
	}
	return err
}

func hasCode(answer *pgconn.PgError, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(answer.Code, prefix) })
}

// dataError shortens and quotes a server's error, whose message may repeat a user's value.
type dataError struct{ *pgconn.PgError }

func (e dataError) Error() string {
	return fmt.Sprintf("the server answered %.300q (SQLSTATE %s)", e.Message, e.Code)
}

// classify does not blame a row for a constraint on columns that the output does not write, such as
// the key of a serial column whose sequence is behind.
func (t target) classify(err error) error {
	err = classify(err)
	answer, refused := errors.AsType[dataError](err)
	if !refused {
		return err
	}
	dependsOnRow := slices.ContainsFunc(t.columns, func(c column) bool {
		return c.name == answer.ColumnName && (c.computed || slices.Contains(t.written, c))
	})
	lacksColumn := answer.Code == "23502" && answer.TableName == t.bare && !dependsOnRow
	if lacksColumn || slices.Contains(t.othersIndexes, answer.ConstraintName) {
		return fmt.Errorf("%w, which is about no column that the output writes", answer)
	}
	return err
}

// othersIndexes returns the unique indexes of the table and its partitions that cover none of the written columns.
func (s session) othersIndexes(t target) (names []string, err error) {
	rows, err := s.query(`
		SELECT relname FROM pg_index JOIN pg_class c ON c.oid = indexrelid
		WHERE (indrelid = $1::oid OR indrelid IN (SELECT relid FROM pg_partition_tree($1::oid))) AND indisunique AND indexprs IS NULL AND indpred IS NULL
			AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey)
				AND (attname = ANY ($2::text[]) OR attgenerated <> ''))`,
		t.oid, textArray(namesOf(t.written)))
	return slices.Concat(rows...), err
}
