// Package infer works out the columns of a table from its first records.
package infer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// The limits of inference.
const (
	sampleRecords = 100_000
	maxColumns    = 1000 // nested fields included
)

var errManyColumns = fmt.Errorf("its records have more than %d different fields; list its columns, with a MAP where the names vary", maxColumns)

// Columns returns the columns that a table's connector knows, or else samples it as JSON.
func Columns(ctx context.Context, c table.Connector, spec table.Spec) (columns record.Schema, err error) {
	if c.Infer != nil {
		columns, err = c.Infer(ctx, spec)
		if err != nil || columns != nil {
			return columns, err
		}
	}
	columns, err = fromJSON(ctx, c, spec)
	if err == nil && len(columns) == 0 {
		err = errNoRecords
	}
	return columns, err
}

var (
	errNoRecords = errors.New("it has no records to infer them from; list its columns")
	errEnough    = errors.New("enough records")
)

// sample calls f with about the first sampleRecords of a table, or until it returns errEnough.
func sample(ctx context.Context, c table.Connector, spec table.Spec, columns record.Schema, f func(*record.Batch) error) error {
	source, err := c.Source(spec)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := source.Open(ctx, nil); err != nil {
		return err
	}
	offer, err := source.Offer(ctx, connector.Want{Tasks: 1})
	for i, seen := 0, 0; i < len(offer.Splits) && err == nil; i++ {
		err = source.Read(ctx, offer.Splits[i], columns, func(b *record.Batch) error {
			if seen >= sampleRecords {
				return errEnough
			}
			seen += len(b.Origin.Raw.Values)
			return f(b)
		})
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// widen returns the kind that holds values of both kinds. Text holds any.
func widen(a, b record.Kind) record.Kind {
	switch low, high := min(a, b), max(a, b); {
	case low == record.Null || low == high, low == record.BigInt && high <= record.Decimal, low == record.Date && high == record.Timestamp:
		return high
	case low == record.Double && high == record.Decimal:
		return low
	}
	return record.String
}

func scalar(kind record.Kind) record.Type {
	switch kind {
	case record.Null:
		return record.Type{Kind: record.String}
	case record.Decimal:
		return record.DecimalOf(38, 0)
	}
	return record.Type{Kind: kind}
}

// numberKind returns the kind for a number's text. A whole number never becomes a DOUBLE, which would round it.
func numberKind(text string) record.Kind {
	if _, err := strconv.ParseInt(text, 10, 64); err == nil {
		return record.BigInt
	}
	switch {
	case strings.ContainsAny(text, ".eE"):
		return record.Double
	case len(text) <= 38:
		return record.Decimal
	}
	return record.String
}
