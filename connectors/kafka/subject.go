package kafka

import (
	"cmp"
	"net/url"
	"strings"
)

// A registry may be divided into contexts, each with its own subjects and its own ids. A subject
// outside the default context is spelt ":.context:name".

func subjectOf(subject, topic string) string { return cmp.Or(subject, topic+"-value") }

func keySubjectOf(keySubject, subject, topic string) string {
	return cmp.Or(keySubject, inContextOf(subject, topic+"-key"))
}

// contextOf returns the ":.context:" that a subject starts with, or nothing.
func contextOf(subject string) string {
	rest, qualified := strings.CutPrefix(subject, ":.")
	if !qualified {
		return ""
	}
	name, _, _ := strings.Cut(rest, ":")
	return ":." + name + ":"
}

// inContextOf qualifies a subject with the context of other, unless the subject already names a context.
func inContextOf(other, subject string) string {
	if contextOf(subject) != "" {
		return subject
	}
	return contextOf(other) + subject
}

func versionsOf(subject string) string { return "/subjects/" + url.PathEscape(subject) + "/versions" }
