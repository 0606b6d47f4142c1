package ledger

import (
	"fmt"
	"slices"
	"strings"
)

// Effect is what starting a program would do to one thing in its checkpoint, or to one of its sinks.
type Effect struct {
	Text string
	// Risky effects lose state, or give results that lack history. They need the user's consent.
	Risky bool
}

// Effects is a list of effects, in the order in which they are shown.
type Effects []Effect

// Add appends an effect, unless the list has it already.
func (all *Effects) Add(risky bool, format string, args ...any) {
	e := Effect{fmt.Sprintf(format, args...), risky}
	if !slices.Contains(*all, e) {
		*all = append(*all, e)
	}
}

// Risks returns the risky effects as one text.
func (all Effects) Risks() string {
	var risks []string
	for _, e := range all {
		if e.Risky {
			risks = append(risks, e.Text)
		}
	}
	return strings.Join(risks, "; ")
}

// AddAbandoned warns of subscriptions that the program leaves behind.
func (all *Effects) AddAbandoned(subscriptions []string) {
	for _, subscription := range subscriptions {
		all.Add(true, "no source that stays uses %s, which holds back its server's log until it is dropped", subscription)
	}
}
