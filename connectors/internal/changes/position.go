package changes

import (
	"bytes"
	"cmp"
	"strconv"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// sourceType has the fields of an event's source that say where and when the database made the change.
var sourceType = record.StructOf(record.Schema{
	sourceMillis:    {Name: "ts_ms", Type: record.Type{Kind: record.BigInt}},
	sourceMicros:    {Name: "ts_us", Type: record.Type{Kind: record.BigInt}},
	postgresLSN:     {Name: "lsn", Type: record.Type{Kind: record.BigInt}},
	binlogFile:      {Name: "file", Type: record.Type{Kind: record.String}},
	binlogOffset:    {Name: "pos", Type: record.Type{Kind: record.BigInt}},
	sqlServerLSN:    {Name: "change_lsn", Type: record.Type{Kind: record.String}},
	oracleChangeNum: {Name: "scn", Type: record.Type{Kind: record.String}},
})

const (
	sourceMillis = iota
	sourceMicros
	postgresLSN
	binlogFile // of MySQL and MariaDB
	binlogOffset
	sqlServerLSN // Db2 has it too
	oracleChangeNum
)

func (e *events) position(event int) connector.Position {
	source, p := e.sources.Children, connector.Position{Read: intAt(e.readTimes, event)}
	p.Segment, p.LSN = placeInLog(source, event)
	if string(e.ops.Bytes(event)) != "r" {
		p.Changed = cmp.Or(intAt(source[sourceMicros], event), 1000*intAt(source[sourceMillis], event))
	}
	return p
}

func intAt(v *record.Vector, row int) int64 {
	if v.IsNull(row) {
		return 0
	}
	return v.Ints[row]
}

// placeInLog returns an event's position in its database's log, or zeros if the event's source has none that can be parsed.
func placeInLog(source []*record.Vector, event int) (segment, lsn int64) {
	var err error
	switch {
	case !source[postgresLSN].IsNull(event):
		lsn = source[postgresLSN].Ints[event]
	case !source[binlogFile].IsNull(event): // such as mysql-bin.000003
		name := source[binlogFile].Bytes(event)
		segment, err = strconv.ParseInt(string(name[bytes.LastIndexByte(name, '.')+1:]), 10, 64)
		lsn = intAt(source[binlogOffset], event)
	case !source[sqlServerLSN].IsNull(event): // such as 00000027:00000b00:0003
		first, rest, _ := bytes.Cut(source[sqlServerLSN].Bytes(event), []byte(":"))
		var restErr error
		segment, err = strconv.ParseInt(string(first), 16, 64)
		lsn, restErr = strconv.ParseInt(string(bytes.ReplaceAll(rest, []byte(":"), nil)), 16, 64)
		err = cmp.Or(err, restErr)
	case !source[oracleChangeNum].IsNull(event):
		lsn, err = strconv.ParseInt(string(source[oracleChangeNum].Bytes(event)), 10, 64)
	}
	if err != nil {
		return 0, 0
	}
	return segment, lsn
}
