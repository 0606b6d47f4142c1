package optimize

import (
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// skipUnreadFields tells each scan which fields of its structs nothing reads, so that a decoder can leave them null. It changes no
// column's type, and a struct that an operator may store counts as read whole. So a stream's state is the same with and without it.
func skipUnreadFields(n plan.Node) plan.Node { return withFields(n, readWhole(n.Columns())) }

// fieldUses says which parts of each column are read. A column that is absent is not read at all.
type fieldUses map[*expr.Column]*fieldUse

// fieldUse is what is read of a value: all of it, or some fields.
type fieldUse struct {
	whole  bool
	fields map[string]*fieldUse
}

func (u *fieldUse) field(name string) *fieldUse {
	if u.fields == nil {
		u.fields = map[string]*fieldUse{}
	}
	if u.fields[name] == nil {
		u.fields[name] = &fieldUse{}
	}
	return u.fields[name]
}

func (u *fieldUse) add(other *fieldUse) {
	u.whole = u.whole || other.whole
	for name, part := range other.fields {
		u.field(name).add(part)
	}
}

func readWhole(columns []*expr.Column) fieldUses {
	uses := fieldUses{}
	for _, c := range columns {
		uses[c] = &fieldUse{whole: true}
	}
	return uses
}

// of returns the use of a column, or of a field within one. It is nil for any other expression.
func (uses fieldUses) of(e expr.Expr) *fieldUse {
	switch e := e.(type) {
	case *expr.Column:
		if uses[e] == nil {
			uses[e] = &fieldUse{}
		}
		return uses[e]
	case *expr.Call:
		if e.Name != "." || e.Args[0].Type().Kind != record.Struct {
			return nil
		}
		if parent := uses.of(e.Args[0]); parent != nil {
			return parent.field(string(e.Args[1].(*expr.Literal).Value.Bytes(0)))
		}
	}
	return nil
}

// read marks as wholly read each column or field that the expressions use. seen has the calls that it has already visited.
func (uses fieldUses) read(exprs []expr.Expr, seen map[*expr.Call]bool) {
	for _, e := range exprs {
		if use := uses.of(e); use != nil {
			use.whole = true
		} else if c, isCall := e.(*expr.Call); isCall && !seen[c] {
			seen[c] = true
			uses.read(c.Args, seen)
		}
	}
}

// withFields returns n with the unread fields marked in its scans. wanted says which parts of n's own columns are read.
func withFields(n plan.Node, wanted fieldUses) plan.Node {
	uses, reads := fieldUses{}, plan.Reads(n)
	switch n := n.(type) {
	case *plan.Scan:
		return scanOf(n, wanted)
	case *plan.Project:
		reads = nil
		for i, e := range n.Exprs {
			if use := uses.of(e); use != nil {
				use.add(wanted.of(n.Out[i]))
			} else {
				reads = append(reads, e)
			}
		}
	case *plan.Filter, *plan.Watermark, *plan.Limit, *plan.Distinct: // which store no rows, unless those change
		for c, use := range wanted {
			uses.of(c).add(use)
		}
	case *plan.Aggregate:
	default:
		return plan.MapInputs(n, skipUnreadFields)
	}
	uses.read(reads, map[*expr.Call]bool{})
	return plan.MapInputs(n, func(input plan.Node) plan.Node { return withFields(input, uses) })
}

func scanOf(n *plan.Scan, wanted fieldUses) *plan.Scan {
	told := *n
	told.Types = map[*expr.Column]record.Type{}
	for _, c := range n.Out {
		if c.T.Kind == record.Struct && n.Changes == nil {
			told.Types[c] = markUnread(c.T, wanted.of(c))
		}
	}
	return &told
}

func markUnread(t record.Type, use *fieldUse) record.Type {
	if use.whole || t.Kind != record.Struct {
		return t
	}
	t.Fields = slices.Clone(t.Fields)
	for i, f := range t.Fields {
		if part := use.fields[f.Name]; part != nil {
			t.Fields[i].Type = markUnread(f.Type, part)
		} else {
			t.Fields[i].Type.Unread = true
		}
	}
	return t
}
