package ledger

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/streamd/streamd/stream/operators"
)

// These types are stored as JSON, so their tags are part of the format.

// DescriptorVersion grows when a field of [Descriptor] changes its meaning or its spelling, and earlier descriptors
// then need a migration. A new field needs no new version, if its zero value is omitted and means what held before.
const DescriptorVersion = 1

// Descriptor says what an operator's state is about. An operator can only go on from state with an equal descriptor.
type Descriptor struct {
	Version int            `json:"version"`
	Kind    operators.Kind `json:"kind"`
	// Name stands in for what a descriptor cannot describe: the functions of an operator in Go, or the sink whose keys the
	// operator holds.
	Name   string          `json:"name,omitempty"`
	Inputs []OperatorInput `json:"inputs,omitempty"`
	// NullsMatch has the positions of a join's keys on which two nulls are equal.
	NullsMatch []int               `json:"nulls_match,omitempty"`
	Retention  operators.Retention `json:"retention,omitzero"`
	// Plan is a digest of the plan beneath the operator, if its state would be wrong after any change to that.
	Plan string `json:"plan,omitempty"`
}

// OperatorInput is the input of an operator, or one side of a join. Expressions are in terms of the sources' columns.
type OperatorInput struct {
	Sources   []string `json:"sources"`
	Keys      []string `json:"keys,omitempty"`
	EventTime string   `json:"event_time,omitempty"`
}

// Digest is the same for equal descriptors.
func (d Descriptor) Digest() string {
	text, _ := json.Marshal(d) // never fails
	return Digest(string(text))
}

// Equal reports whether two descriptors are the same.
func (d Descriptor) Equal(other Descriptor) bool {
	sameInput := func(a, b OperatorInput) bool {
		return slices.Equal(a.Sources, b.Sources) && slices.Equal(a.Keys, b.Keys) && a.EventTime == b.EventTime
	}
	return d.Version == other.Version && d.Kind == other.Kind && d.Name == other.Name && slices.EqualFunc(d.Inputs, other.Inputs, sameInput) &&
		slices.Equal(d.NullsMatch, other.NullsMatch) && d.Retention == other.Retention && d.Plan == other.Plan
}

// Identity is a descriptor, plus the fields that tell apart operators with equal descriptors. Those fields may change in an
// edit that keeps the state.
type Identity struct {
	Descriptor `json:"descriptor"`
	View       string   `json:"view,omitempty"`    // the view that the operator is written in
	Outputs    []string `json:"outputs,omitempty"` // the outputs that it feeds, sorted
	Filters    string   `json:"filters,omitempty"` // a digest of the filters beneath it
	Query      string   `json:"query,omitempty"`   // a digest of its whole query
	// Copy numbers, from 0, the operators that agree in all of the above but Query, and hold the same state.
	Copy int `json:"copy,omitempty"`
	// UnionParts has a digest of each part of the unions beneath it, where keys or measures refer to parts by position.
	UnionParts []string `json:"union_parts,omitempty"`
}

// Of returns the identity of an operator that has these traits.
func (i Identity) Of(t operators.Traits) Identity {
	i.Version, i.Kind, i.Retention = DescriptorVersion, t.Kind, t.Retention
	return i
}

// GivenName returns the name that the user gave the operator, or "".
func (i Identity) GivenName() string { return cmp.Or(i.Name, i.View) }

// SharesOutput reports whether two operators feed one output.
func (i Identity) SharesOutput(other Identity) bool {
	return slices.ContainsFunc(i.Outputs, func(name string) bool { return slices.Contains(other.Outputs, name) })
}

// Same reports whether two operators agree in everything but the digests of their queries and unions. Their outputs need only
// overlap.
func (i Identity) Same(other Identity) bool {
	sameOutput := i.SharesOutput(other) || len(i.Outputs)+len(other.Outputs) == 0
	return i.Equal(other.Descriptor) && sameOutput && i.View == other.View && i.Filters == other.Filters && i.Copy == other.Copy
}

// Operator is what a checkpoint records about a stateful operator. The checkpoint and the log refer to the operator by an
// opaque id, which stays the same for as long as the state is kept.
type Operator struct {
	ShortName string `json:"name"` // as users see it; unique in the pipeline
	Identity
}

// ShortName returns the name of the operator with an id. Format 1 has only ids.
func (c *Checkpoint) ShortName(id string) string { return cmp.Or(c.Operators[id].ShortName, id) }
