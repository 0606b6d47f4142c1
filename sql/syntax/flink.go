package syntax

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/streamd/streamd/record"
)

// This file recognises the clauses of Flink's SQL that are spelled another way here, and says how.

// flinkWindow is one of Flink's window functions.
type flinkWindow struct {
	function string
	lengths  []string // placeholders for the lengths that the hint cannot quote, in Flink's order
	swapped  bool     // Flink has the size second
}

var flinkWindows = map[string]flinkWindow{
	"tumble":   {function: "window", lengths: []string{"size"}},
	"hop":      {function: "window", lengths: []string{"slide", "size"}, swapped: true},
	"cumulate": {function: "cumulative_window", lengths: []string{"step", "size"}, swapped: true},
	"session":  {function: "session_window", lengths: []string{"gap"}},
}

// call spells the window, given the time and then the lengths in Flink's order.
func (w flinkWindow) call(args []Expr) string {
	texts := append([]string{"ts"}, w.lengths...)
	for i, arg := range args {
		if i == len(texts) {
			texts = append(texts, "offset")
		}
		texts[i] = cmp.Or(quote(arg), texts[i])
	}
	switch {
	case w.swapped:
		texts[1], texts[2] = texts[2], texts[1]
	case w.function == "window" && len(texts) == 3: // an offset comes after the slide
		texts = []string{texts[0], texts[1], texts[1], texts[2]}
	}
	return w.function + "(" + strings.Join(texts, ", ") + ")"
}

// quote spells a name, an interval or PROCTIME() as streamd would have it, and anything else as "".
func quote(e Expr) string {
	switch e := e.(type) {
	case *Name:
		return strings.Join(e.Parts, ".")
	case *Literal:
		if e.Kind == record.Interval {
			return "INTERVAL " + cmp.Or(e.Masked, e.Text)
		}
	case *Call:
		if e.Name == "proctime" {
			return clockCall
		}
	}
	return ""
}

const (
	clockCall  = "current_timestamp()"
	byTheClock = "use " + clockCall + " in the query, as in GROUP BY window(" + clockCall + ", INTERVAL 10 SECONDS)"
)

// FromFlink says what to write in place of a call of one of Flink's functions, or returns "".
func (c *Call) FromFlink() string {
	name, part, _ := strings.Cut(c.Name, "_")
	w, isWindow := flinkWindows[name]
	column := map[string]string{"start": w.function + ".start", "end": w.function + ".end", "rowtime": "window_time(" + w.function + ")"}[part]
	switch {
	case c.Name == "proctime":
		return "PROCTIME is Flink's; " + byTheClock
	case isWindow && part == "":
		return fmt.Sprintf("%s is Flink's; write GROUP BY %s, and select %s.start and %[3]s.end", strings.ToUpper(name), w.call(c.Args), w.function)
	case isWindow && column != "":
		return fmt.Sprintf("%s is Flink's; select %s, and write GROUP BY %s", strings.ToUpper(c.Name), column, w.call(c.Args))
	}
	return ""
}

// refuseFlinkWindowTable fails at TUMBLE(TABLE t, DESCRIPTOR(ts), ...) and its like, with or without TABLE(...) around it.
func (p *parser) refuseFlinkWindowTable() {
	at := 0
	if p.peek().is("TABLE") && p.ahead(1).is("(") {
		at = 2
	}
	name := p.ahead(at)
	w, isWindow := flinkWindows[strings.ToLower(name.text)]
	if !isWindow || !p.ahead(at+1).is("(") {
		return
	}
	table, keys, args := "t", "", []Expr{nil}
	for end := p.afterGroup[p.at+at+1]; p.at < end; {
		switch {
		case p.sees("TABLE") && p.ahead(1).isName():
			p.next()
			table = p.dottedName().Name
		case p.accept("PARTITION", "BY"):
			keys = ", " + p.written(func() { p.primary() })
		case p.accept("DESCRIPTOR", "("):
			args[0] = p.primary()
		case p.sees("INTERVAL"):
			args = append(args, p.primary())
		default:
			p.next()
		}
	}
	Failf(name.pos, "%s is Flink's; write FROM STREAM %s WATERMARK %s DELAY OF INTERVAL 10 SECONDS GROUP BY %s%s, and select %s.start and %[6]s.end. "+
		"If %[2]s is a view that has STREAM and WATERMARK already, leave them out here",
		strings.ToUpper(name.text), table, cmp.Or(quote(args[0]), "ts"), w.call(args), keys, w.function)
}

// written returns the text that read passes over, with its variables not filled in.
func (p *parser) written(read func()) string {
	from := p.pos()
	read()
	return OneLine(p.text[from:p.tokens[p.at-1].end])
}

// refuseFlinkTemporalJoin fails at FOR SYSTEM_TIME AS OF after a relation.
func (p *parser) refuseFlinkTemporalJoin(right Relation) {
	at := p.pos()
	if !p.peek().is("FOR") || !p.accept("FOR", "SYSTEM_TIME", "AS", "OF") {
		return
	}
	table, time := "b", cmp.Or(quote(p.primary()), "a.ts")
	named, ok := right.(*Table)
	if ok {
		table = named.Name
	}
	alias := table
	if p.seesAlias() {
		alias = p.ident().Name
		table += " AS " + alias
	}
	on := "..."
	if p.accept("ON") {
		on = p.written(func() { p.expr() })
	}
	advice := fmt.Sprintf("To look a row up now, write JOIN %s ON %s, and give that table the option refresh '1 minute' if it changes", table, on)
	if time != clockCall {
		advice = fmt.Sprintf("For the row that was valid at an event time, write ASOF [LEFT] JOIN %s ON %s AND %s >= %s.ts, "+
			"where ts is the time from which a row is valid. %s",
			table, on, time, alias, advice)
	}
	Failf(at, "FOR SYSTEM_TIME AS OF is Flink's. %s", advice)
}

// refuseFlinkElement fails at a watermark, a computed column or a metadata column in CREATE TABLE.
func (p *parser) refuseFlinkElement(table string) {
	at := p.pos()
	switch {
	case p.peek().is("WATERMARK") && p.accept("WATERMARK", "FOR"):
		time, delay := p.dottedName().Name, "INTERVAL 0 SECONDS"
		p.expect("AS")
		c, ok := p.expr().(*Call)
		if ok && c.Name == "-" {
			delay = cmp.Or(quote(c.Args[1]), "INTERVAL 10 SECONDS")
		}
		Failf(at, "WATERMARK FOR is Flink's; leave it out of the table, and in the query write FROM STREAM %s WATERMARK %s DELAY OF %s", table, time, delay)
	case !p.ahead(1).is("AS"):
	case p.ahead(2).is("PROCTIME"):
		Failf(at, "PROCTIME is Flink's; leave this column out, and %s", byTheClock)
	default:
		Failf(at, "a table has no computed columns; compute %s in a view, "+
			"or for an event time write FROM STREAM %s WATERMARK timestamp_millis(ms) AS %[1]s DELAY OF INTERVAL 10 SECONDS",
			p.peek().text, table)
	}
}

// refuseFlinkColumnEnd fails at what Flink allows after a column's type.
func (p *parser) refuseFlinkColumnEnd(t record.Type) {
	switch {
	case t.Kind == record.Timestamp && p.peek().is("("):
		Failf(p.pos(), "a TIMESTAMP takes no precision, since it always has microseconds; write just TIMESTAMP")
	case p.peek().is("METADATA"):
		Failf(p.pos(), "METADATA is Flink's; a Kafka table has its metadata in columns with fixed names, "+
			"such as _timestamp TIMESTAMP, _partition INT and _offset BIGINT")
	}
}

// flinkOptions pairs Flink's options with streamd's that take the same values. The hint quotes their values, so none may hold a password.
var flinkOptions = [][2]string{
	{"properties.bootstrap.servers", "brokers"}, {"topic", "topic"}, {"topic-pattern", "topic_pattern"}, {"path", "path"}, {"table-name", "table"},
}

// refuseFlinkOptions fails at WITH ('connector' = ...).
func (p *parser) refuseFlinkOptions(table string) {
	at, given := p.pos(), map[string]string{}
	if !p.peek().is("WITH") || !p.ahead(1).is("(") {
		return
	}
	for end := p.afterGroup[p.at+1]; p.at < end; p.next() {
		value := p.ahead(2)
		if p.ahead(1).is("=") && value.kind == stringToken {
			given[p.peek().text] = cmp.Or(value.masked, value.text)
		}
	}
	var options []string
	for _, pair := range flinkOptions {
		if given[pair[0]] != "" {
			options = append(options, fmt.Sprintf("%s '%s'", pair[1], given[pair[0]]))
		}
	}
	format, debezium := strings.CutPrefix(strings.TrimSuffix(cmp.Or(given["format"], given["value.format"]), "-confluent"), "debezium-")
	using := "kafka"
	switch given["connector"] {
	case "kafka", "upsert-kafka":
		if format == "avro" || format == "csv" {
			options = append(options, "format '"+format+"'")
		}
		if given["scan.startup.mode"] == "latest-offset" {
			options = append(options, "start 'latest'")
		}
	case "filesystem":
		using = cmp.Or(format, "json")
	case "jdbc", "postgres-cdc":
		using, options = "postgres", append([]string{"url 'postgres://user@host/database'"}, options...)
	case "print":
		using = "console"
	case "blackhole":
		using = "discard"
	default:
		options = []string{"..."}
	}
	if debezium {
		options = append(options, "envelope 'debezium'")
	}
	if options != nil {
		using += " OPTIONS (" + strings.Join(options, ", ") + ")"
	}
	Failf(at, "WITH ('connector' = ...) is Flink's; write USING %s. To read the table as a stream, write FROM STREAM %s", using, table)
}
