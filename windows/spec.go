package windows

import (
	"fmt"
	"time"
)

// Spec is a [Kind] as data. Two kinds that cut time in the same way have equal specs. Checkpoints store it
// as JSON, so its tags and the values of Type are part of the format.
type Spec struct {
	Type   string        `json:"type"`             // tumbling, sliding, cumulative, days or sessions
	Size   time.Duration `json:"size,omitempty"`   // of a window, or of the gap that ends a session
	Slide  time.Duration `json:"slide,omitempty"`  // or a cumulative window's step
	Offset time.Duration `json:"offset,omitempty"` // from 0 up to the time between two starts
	Zone   string        `json:"zone,omitempty"`
	// Gap says what each row's gap is computed from, if sessions have no fixed one.
	Gap string `json:"gap,omitempty"`
}

// Spec implements Kind.
func (w Tumbling) Spec() Spec {
	return Spec{Type: "tumbling", Size: w.Size, Offset: (w.Offset%w.Size + w.Size) % w.Size}
}

// Spec implements Kind.
func (w Sliding) Spec() Spec {
	return Spec{Type: "sliding", Size: w.Size, Slide: w.Slide, Offset: (w.Offset%w.Slide + w.Slide) % w.Slide}
}

// Spec implements Kind.
func (w Days) Spec() Spec { return Spec{Type: "days", Zone: w.Zone.String()} }

// Spec implements Kind.
func (w Sessions) Spec() Spec { return Spec{Type: "sessions", Size: w.Gap} }

// String describes the windows in a message.
func (s Spec) String() string {
	switch {
	case s.Type == "days":
		return "days of " + s.Zone
	case s.Gap != "":
		return "sessions with a gap of " + s.Gap
	case s.Type == "sessions":
		return fmt.Sprint("sessions with a gap of ", s.Size)
	}
	text := fmt.Sprint("windows of ", s.Size)
	if s.Type == "cumulative" {
		text += fmt.Sprint(" growing by ", s.Slide)
	} else if s.Slide != 0 {
		text += fmt.Sprint(" sliding by ", s.Slide)
	}
	if s.Offset != 0 {
		text += fmt.Sprint(" offset by ", s.Offset)
	}
	return text
}
