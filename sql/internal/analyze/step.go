package analyze

import (
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// The relations that a DataFrame has besides those of SQL.
type (
	// Step is a relation from another text, whose names mean what they do in its own catalog.
	Step struct {
		syntax.Relation
		Catalog Catalog
	}
	// Where filters a relation. Unlike a SELECT, it keeps the names of the tables in it.
	Where struct {
		syntax.Relation
		Condition syntax.Expr
	}
)

// Position is the start of the text that uses the step, since its own is not at hand.
func (*Step) Position() syntax.Pos { return 0 }

// Subtree returns the plan that stands for a relation in every query that reads it.
func Subtree(r syntax.Relation, catalog Catalog) (n plan.Node, err error) {
	defer syntax.Catch(&err)
	return analyzer{shared: &shared{catalog: catalog}}.relation(r).node, nil
}

func (a analyzer) step(s *Step) (r relation) {
	inner := &shared{catalog: s.Catalog, relations: a.relations}
	var err error
	func() {
		defer syntax.Catch(&err)
		r = analyzer{shared: inner}.relation(s.Relation)
	}()
	check(s.Position(), err)
	a.relations = inner.relations
	return r
}

func (a analyzer) where(w *Where) relation {
	b := a.block(a.relation(w.Relation))
	b.filter(b.condition(w.Condition, "a filter"))
	return b.relation
}
