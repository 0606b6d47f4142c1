package postgres

import (
	"regexp"
	"slices"
	"strings"

	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/sql/syntax"
)

// checkVariables refuses a variable that stands for one value but changes which settings the URL has, as the password "x
// sslmode=disable" would. A variable that stands for the whole URL, or for whole settings, may hold any.
func checkVariables(url string, variables []syntax.Span) error {
	filled, _ := keywordsOf(url)
	for _, at := range variables {
		_, isValue := keywordsOf(url[:at.From] + "x")
		meant, _ := keywordsOf(url[:at.From] + "x" + url[at.To:])
		if isValue && !slices.Equal(filled, meant) {
			return option.Errorf("url", "has a variable whose value adds or swallows a setting; use the options user and password, "+
				"which need no escaping, or make the variable the whole option")
		}
	}
	return nil
}

var (
	// keywordPair matches keyword=value or keyword='value', and captures the keyword.
	keywordPair = regexp.MustCompile(`(?s)^([^\s=]+)\s*=\s*(?:'(?:[^'\\]|\\.)*'|(?:[^\s\\]|\\.?)*)\s*`)
	// queryPair is keywordPair for the parameters of a URL.
	queryPair = regexp.MustCompile(`^([^&=]+)=[^&]*&*`)
)

// keywordsOf returns the keywords of a connection string, or the parameters of a URL, as far as it can read them.
func keywordsOf(url string) (keywords []string, whole bool) {
	rest, pair := strings.TrimSpace(url), keywordPair
	if afterHost.MatchString(url) {
		_, rest, _ = strings.Cut(url, "?")
		pair = queryPair
	}
	for rest != "" {
		match := pair.FindStringSubmatch(rest)
		if match == nil {
			return keywords, false
		}
		keywords, rest = append(keywords, match[1]), rest[len(match[0]):]
	}
	return keywords, true
}
