package syntax

import (
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
)

func (p *parser) statement() Statement {
	at := p.pos()
	switch {
	case p.accept("CREATE"):
		return p.create()
	case p.accept("ALTER", "VIEW"):
		return p.createView(Create{Ident: p.dottedName(), Replace: true, MustExist: true})
	case p.accept("DROP"):
		return p.drop()
	case p.accept("DECLARE"):
		return p.declare()
	case p.accept("SET"):
		return p.set(at)
	case p.accept("EXPLAIN"):
		return &Explain{at, p.acceptAny("EXTENDED", "FORMATTED") == "EXTENDED", p.queryOrInsert()}
	case p.accept("SHOW"):
		return p.show(at)
	case p.acceptAny("DESCRIBE", "DESC") != "":
		return p.describe(at)
	case p.accept("CACHE"):
		return p.cache()
	case p.accept("UNCACHE"):
		p.expect("TABLE")
		ifExists := p.accept("IF", "EXISTS")
		return &Uncache{p.dottedName(), ifExists}
	case p.accept("CLEAR"):
		p.expect("CACHE")
		return &ClearCache{at}
	case p.accept("REFRESH"):
		p.accept("TABLE")
		return &Refresh{p.dottedName()}
	}
	if reason := unsupported[strings.ToUpper(p.peek().text)]; reason != "" && p.peek().kind == wordToken {
		Failf(at, "%s is not supported: %s", strings.ToUpper(p.peek().text), reason)
	}
	return p.queryOrInsert()
}

const onlyAppends = "a statement only adds rows, so write the result to another path or table"

// unsupported says why some of Spark's statements are missing, by their first word.
var unsupported = map[string]string{
	"UPDATE": onlyAppends, "DELETE": onlyAppends, "MERGE": onlyAppends, "TRUNCATE": onlyAppends,
	"ALTER":   "a table is only a declaration, so declare it anew with CREATE OR REPLACE TABLE",
	"INCLUDE": "it is only for a file that a command of streamd reads, such as that of run, submit or sql -f",
	"USE":     "there are no databases, though a table's name may hold dots",
}

func (p *parser) drop() Statement {
	p.acceptAny("TEMPORARY", "TEMP")
	kind := p.acceptAny("VARIABLE", "VAR")
	if kind == "" {
		kind = p.kindOfObject()
	}
	ifExists := p.accept("IF", "EXISTS")
	switch kind {
	case "FUNCTION":
		return &DropFunction{p.dottedName(), ifExists}
	case "VARIABLE", "VAR":
		return &DropVariable{p.variableName(), ifExists}
	}
	return &Drop{p.dottedName(), ifExists}
}

func (p *parser) show(at Pos) Statement {
	switch kind := p.acceptAny("TABLES", "VIEWS", "COLUMNS"); kind {
	case "":
		return p.showFunctions(at)
	case "COLUMNS":
		if !p.accept("FROM") {
			p.expect("IN")
		}
		return &Describe{Pos: at, Of: &Table{Ident: p.dottedName()}, NamesOnly: true}
	default:
		return &ShowTables{at, kind == "VIEWS", p.namePattern()}
	}
}

// namePattern reads the end of a SHOW.
func (p *parser) namePattern() string {
	p.accept("LIKE")
	switch {
	case p.peek().kind == stringToken:
		return p.stringLiteral(record.String).Text
	case p.peek().isName():
		return p.ident().Name
	}
	return "*"
}

func (p *parser) describe(at Pos) Statement {
	if p.ahead(1).isName() && p.accept("FUNCTION") {
		p.accept("EXTENDED")
		return &DescribeFunction{p.dottedName()}
	}
	if p.accept("QUERY") || !p.accept("TABLE") && p.seesQuery() {
		return &Describe{Pos: at, Of: p.query()}
	}
	if p.ahead(1).isName() {
		p.acceptAny("EXTENDED", "FORMATTED")
	}
	return &Describe{Pos: at, Of: &Table{Ident: p.dottedName()}}
}

func (p *parser) queryOrInsert() Statement {
	if !p.seesQuery() && !p.sees("(") && !p.sees("INSERT") {
		p.fail("a statement")
	}
	at, with := p.pos(), p.with()
	if !p.accept("INSERT") {
		return p.queryAfter(at, with)
	}
	if p.peek().is("OVERWRITE") {
		Failf(p.pos(), "INSERT OVERWRITE is not supported: %s", onlyAppends)
	}
	p.expect("INTO")
	p.accept("TABLE")
	insert := &Insert{Ident: p.dottedName()}
	if p.accept("PARTITION") {
		insert.Constants = slices.DeleteFunc(enclosed(p, p.partitionValue), func(c Assignment) bool { return c.Value == nil })
	}
	if p.sees("(") && !p.seesSubquery() {
		insert.Columns = enclosed(p, p.ident)
	} else {
		insert.ByName = p.accept("BY", "NAME")
	}
	insert.Query = p.query()
	insert.Query.With = append(with, insert.Query.With...)
	return insert
}

// partitionValue reads one entry of an INSERT's PARTITION clause. Its Value is nil if only the column is named, since the query then gives it.
func (p *parser) partitionValue() Assignment {
	a := Assignment{Ident: p.ident()}
	if p.accept("=") {
		a.Value = p.expr()
	}
	return a
}

func (p *parser) create() Statement {
	c := Create{Replace: p.accept("OR", "REPLACE")}
	global := p.accept("GLOBAL")
	p.acceptAny("TEMPORARY", "TEMP")
	kind := p.kindOfObject()
	c.IfNotExists = p.accept("IF", "NOT", "EXISTS")
	c.Ident = p.dottedName()
	if global {
		c.Name = "global_temp." + c.Name
	}
	switch {
	case kind == "FUNCTION":
		return p.createFunction(c)
	case kind == "VIEW" && !p.sees("USING") && (!p.sees("(") || !p.tokens[p.afterGroup[p.at]].is("USING")):
		return p.createView(c)
	}
	return p.createTable(c)
}

func (p *parser) kindOfObject() string {
	kind := p.acceptAny("TABLE", "VIEW", "FUNCTION")
	if kind == "" {
		p.fail("TABLE, VIEW or FUNCTION")
	}
	return kind
}

// description skips the clauses that only describe a table or view.
func (p *parser) description() {
	for p.comment(); p.accept("TBLPROPERTIES"); p.comment() {
		p.optionList()
	}
}

// comment skips a COMMENT clause, which is for the script's readers.
func (p *parser) comment() {
	if p.accept("COMMENT") {
		p.stringLiteral(record.String)
	}
}

func (p *parser) createView(c Create) Statement {
	alias := &Alias{Ident: c.Ident}
	if p.sees("(") {
		alias.Columns = enclosed(p, func() Ident {
			name := p.ident()
			p.comment()
			return name
		})
	}
	p.description()
	p.expect("AS")
	alias.Of = p.query()
	return &CreateView{c, alias}
}

func (p *parser) cache() Statement {
	c := &Cache{Lazy: p.accept("LAZY")}
	p.expect("TABLE")
	c.Ident = p.dottedName()
	c.Options = p.options()
	if p.accept("AS") || p.seesQuery() {
		c.Query = p.query()
	}
	return c
}
