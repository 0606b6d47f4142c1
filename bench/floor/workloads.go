package main

import (
	"strings"

	"github.com/streamd/streamd/record"
)

// An input is one table that a workload reads.
type input struct {
	topic    string // the suffix of the topic's name, if its records are Debezium's events
	columns  string // the columns that the workload uses; a string's name ends with $, and a decimal's with a point
	keys     int    // how many of the first columns are the key
	slotBits int    // log2 of the hash table's slots, enough for the input's usual size
}

var (
	shopOrders = input{".orders", "id customer amount.", 1, 22}
	lines      = "l_orderkey l_linenumber l_extendedprice. l_discount. "
)

var workloads = map[string][]input{
	"totals":        {{"", "user_id$ amount", 1, 21}},
	"sliding":       {{"", "page_id$ click_time", 1, 13}},
	"sessions":      {{"", "user_id$ click_time", 1, 18}},
	"deduplication": {{"", "id$ a$ b$ c$ d$ e$ f$", 1, 21}},

	"latest":  {{"", "id status$ ts", 1, 22}},
	"revenue": {shopOrders, {".customers", "id tier$", 1, 18}},
	"top":     {shopOrders},
	"tpch-q3": {
		{".lineitem", lines + "l_shipdate", 2, 22}, {".orders", "o_orderkey o_custkey o_orderdate o_shippriority", 1, 20},
		{".customer", "c_custkey c_mktsegment$", 1, 16},
	},
	"tpch-q5": {
		{".lineitem", lines + "l_suppkey", 2, 22}, {".orders", "o_orderkey o_custkey o_orderdate", 1, 20},
		{".customer", "c_custkey c_nationkey", 1, 16}, {".supplier", "s_suppkey s_nationkey", 1, 13},
	},
	"tpch-q10": {
		{".lineitem", lines + "l_returnflag$", 2, 22}, {".orders", "o_orderkey o_custkey o_orderdate", 1, 20},
		{".customer", "c_custkey c_name$ c_acctbal. c_phone$ c_address$ c_comment$ c_nationkey", 1, 16},
	},
}

// schema returns the columns to read. From a Debezium event it reads only op, the key columns of before, and after.
func (in input) schema() (columns record.Schema) {
	for name := range strings.FieldsSeq(in.columns) {
		t := record.Type{Kind: record.BigInt}
		switch name[len(name)-1] {
		case '$':
			t.Kind = record.String
		case '.':
			t = record.DecimalOf(15, 2)
		}
		columns = append(columns, record.Field{Name: strings.TrimRight(name, "$."), Type: t})
	}
	if in.topic == "" {
		return columns
	}
	return record.Schema{
		{Name: "after", Type: record.StructOf(columns)}, {Name: "before", Type: record.StructOf(columns[:in.keys])},
		{Name: "op", Type: record.Type{Kind: record.String}},
	}
}

func (in input) rowsOf(b *record.Batch) []*record.Vector {
	if in.topic == "" {
		return b.Columns
	}
	return b.Columns[0].Children
}
