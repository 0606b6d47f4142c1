package analyze

import (
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// Step is a relation of a DataFrame. It was parsed from another text, so its names are resolved in its own catalog.
type Step struct {
	syntax.Relation
	Catalog Catalog
}

// Position is the start of the text that uses the step, since its own is not at hand.
func (*Step) Position() syntax.Pos { return 0 }

// Subtree returns the plan that stands for a relation in every query that reads it.
func Subtree(r syntax.Relation, catalog Catalog) (n plan.Node, err error) {
	defer syntax.Catch(&err)
	return analyzer{shared: &shared{catalog: catalog}}.relation(r).node, nil
}

func (a analyzer) step(s *Step) (r relation) {
	inner := &shared{catalog: s.Catalog, relations: a.relations}
	check(s.Position(), try(func() { r = analyzer{shared: inner}.relation(s.Relation) }))
	a.relations = inner.relations
	return r
}
