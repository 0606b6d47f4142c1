package table

import (
	"fmt"
	"slices"
	"strings"
)

// Options holds a table's OPTIONS by lower-case name, with variables filled in.
// A value may be a secret.
type Options map[string]string

// OptionError is a missing or wrong option. SQL points at it in the statement.
type OptionError struct {
	Name    string
	Problem string // completes "option 'name' …"
}

func (e *OptionError) Error() string { return fmt.Sprintf("option '%s' %s", e.Name, e.Problem) }

// Required returns an option that must be given and not be empty.
func (o Options) Required(name string) (string, error) {
	if o[name] == "" {
		return "", &OptionError{name, "is required"}
	}
	return o[name], nil
}

// OneOf returns an option that is one of choices, the first of which is its default.
func (o Options) OneOf(name string, choices ...string) (string, error) {
	value, given := o[name]
	if !given {
		return choices[0], nil
	}
	if lower := strings.ToLower(value); slices.Contains(choices, lower) {
		return lower, nil
	}
	return "", &OptionError{name, fmt.Sprintf("must be one of %s, not %q", strings.Join(choices, ", "), value)}
}

// Bool returns an option that is 'true' or 'false', and false by default.
func (o Options) Bool(name string) (bool, error) {
	value, err := o.OneOf(name, "false", "true")
	return value == "true", err
}
