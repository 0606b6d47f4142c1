// Package suggest finds the name that a user probably meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Hint returns `; did you mean "x"?` for the known name nearest to a mistyped
// one, or nothing if none is near.
func Hint(typed string, known []string) string {
	nearest, least := "", max(2, len(typed)/3)+1
	letters := func(name string) []rune { return slices.Sorted(slices.Values([]rune(strings.ToLower(name)))) }
	for _, name := range known {
		d := levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(name))
		if d == 2 && slices.Equal(letters(typed), letters(name)) {
			d = 0 // two letters that have changed places are the likeliest slip
		}
		if d < least && d < len(name) {
			nearest, least = name, d
		}
	}
	if nearest == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", nearest)
}
