package syntax

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken    tokenKind = iota
	wordToken             // a keyword or a bare name
	quotedToken           // a name in backticks
	numberToken
	stringToken
	symbolToken
	patternToken // a symbol that only a row pattern has
)

type token struct {
	kind     tokenKind
	pos, end Pos
	text     string // with escapes and variables resolved
	masked   string // of a string that uses variables: its text with them left as ${NAME}
	filled   []Span // where their values start and end in text
}

const byteOrderMark = "\ufeff"

var (
	numberPattern   = regexp.MustCompile(`^(?i)(\d+\.?\d*|\.\d+)(e[+-]?\d+)?(bd|[lsydf])?`)
	variablePattern = regexp.MustCompile(`^\$\{([A-Za-z_][\w.-]*)\}`)
	plainNumber     = regexp.MustCompile(`^-?\d+(\.\d+)?$`)

	// The longest symbols come first. >> is two tokens, so that ARRAY<ARRAY<INT>> can close both types.
	symbols = strings.Fields("<=> -> => <> <= >= != == || |> :: + - * / % & | ^ ~ ! = < > ( ) [ ] , . ; :")
)

// Lookup returns the value of a ${NAME} variable.
type Lookup func(name string) (value string, ok bool)

// Variables returns the variables that a script uses, in the order of their first use.
func Variables(text string) []string { return variables(text, true) }

// QueryVariables is Variables without those that are used only in OPTIONS.
func QueryVariables(text string) []string { return variables(text, false) }

func variables(text string, options bool) (names []string) {
	l, seen := lexer{text: text}, map[string]bool{}
	l.lookup = func(name string) (string, bool) {
		if (options || !l.inOptions) && !seen[name] {
			names, seen[name] = append(names, name), true
		}
		return "0", true
	}
	func() {
		var reportedByParse error
		defer Catch(&reportedByParse)
		l.tokens()
	}()
	return names
}

// Complete reports whether text ends in a semicolon that is in no string or comment. It is
// also true of a mistake that no more text could mend.
func Complete(text string) bool {
	tokens, err := tokensOf(text)
	if err != nil {
		return !errors.Is(err, errOpen)
	}
	return len(tokens) > 1 && tokens[len(tokens)-2].is(";")
}

// tokensOf returns the tokens of a script whose variables are not known. Each variable is given the value 0.
func tokensOf(text string) (_ []token, err error) {
	defer Catch(&err)
	l := lexer{text: text, lookup: func(string) (string, bool) { return "0", true }}
	return l.tokens(), nil
}

var errOpen = errors.New("is never closed")

type lexer struct {
	text   string
	at     int
	lookup Lookup
	filled int // bytes that variables have given

	optionsUnused bool // a variable inside OPTIONS need not be set
	inOptions     bool
	placeholders  bool // ? is a token
	pattern       patternScope
}

func (l *lexer) rest() string { return l.text[l.at:] }

func (l *lexer) tokens() []token {
	if len(l.text) > MaxBytes {
		Failf(0, "%w", ErrTooLarge)
	}
	var tokens []token
	last := 0
	for l.skipSpace(); l.at < len(l.text); l.skipSpace() {
		start := l.at
		t := l.token()
		t.pos, t.end, last = Pos(start), Pos(l.at), l.at
		if t.is("(") || t.is(")") {
			l.inOptions = t.is("(") && len(tokens) > 0 && tokens[len(tokens)-1].is("OPTIONS")
		}
		tokens = append(tokens, t)
	}
	return append(tokens, token{pos: Pos(last), end: Pos(last)})
}

func (l *lexer) skipSpace() {
	for {
		switch r, size := utf8.DecodeRuneInString(l.rest()); {
		case unicode.IsSpace(r) || strings.HasPrefix(l.rest(), byteOrderMark):
			l.at += size
		case strings.HasPrefix(l.rest(), "--"):
			l.at += prefixLength(l.rest(), func(r rune) bool { return r != '\n' && r != '\r' })
		case strings.HasPrefix(l.rest(), "/*"):
			l.skipComment()
		default:
			return
		}
	}
}

func (l *lexer) skipComment() {
	start := Pos(l.at)
	for depth := 0; ; {
		switch {
		case l.at == len(l.text):
			Failf(start, "this comment %w", errOpen)
		case strings.HasPrefix(l.rest(), "/*"):
			depth, l.at = depth+1, l.at+2
		case strings.HasPrefix(l.rest(), "*/"):
			depth, l.at = depth-1, l.at+2
			if depth == 0 {
				return
			}
		default:
			l.at++
		}
	}
}

func (l *lexer) token() token {
	t := l.scan()
	l.pattern.follow(t)
	return t
}

func (l *lexer) scan() token {
	rest := l.rest()
	r, _ := utf8.DecodeRuneInString(rest)
	switch {
	case isQuote(r):
		return l.quotedString(false)
	case (r == 'r' || r == 'R') && len(rest) > 1 && isQuote(rune(rest[1])):
		l.at++
		return l.quotedString(true)
	case r == '`':
		return l.quotedName()
	case variablePattern.MatchString(rest):
		return l.numberVariable()
	case l.pattern.depth > 0 && strings.ContainsRune("?{}$", r):
		l.at++
		return token{kind: patternToken, text: string(r)}
	case r == '?' && l.placeholders:
		l.at++
		return token{kind: symbolToken, text: "?"}
	}
	word := prefixLength(rest, isWordRune)
	if number := numberPattern.FindString(rest); number != "" && len(number) >= word {
		l.at += len(number)
		return token{kind: numberToken, text: number}
	}
	if word > 0 {
		l.at += word
		return token{kind: wordToken, text: rest[:word]}
	}
	i := slices.IndexFunc(symbols, func(s string) bool { return strings.HasPrefix(rest, s) })
	if i < 0 {
		Failf(Pos(l.at), "unexpected character %q", r)
	}
	l.at += len(symbols[i])
	return token{kind: symbolToken, text: symbols[i]}
}

func (l *lexer) quotedName() token {
	start := l.at
	for strings.HasPrefix(l.rest(), "`") {
		end := strings.IndexByte(l.rest()[1:], '`')
		if end < 0 {
			Failf(Pos(start), "this quoted name %w", errOpen)
		}
		l.at += end + 2
	}
	return token{kind: quotedToken, text: strings.ReplaceAll(l.text[start+1:l.at-1], "``", "`")}
}

// quotedString reads a string. A variable's value is added after the quotes and
// escapes have been read, so nothing in it can end the string.
func (l *lexer) quotedString(raw bool) token {
	start, quote := Pos(l.at), l.text[l.at]
	var text, masked strings.Builder
	var filled []Span
	for l.at++; ; {
		if l.at == len(l.text) {
			Failf(start, "this string %w", errOpen)
		}
		piece := l.rest()[:1]
		switch c := piece[0]; {
		case c == quote && !raw && strings.HasPrefix(l.rest()[1:], piece):
			l.at += 2
		case c == quote:
			l.at++
			if !utf8.ValidString(l.text[start:l.at]) {
				Failf(start, "this string is not UTF-8; save the script as UTF-8")
			}
			if filled == nil {
				masked.Reset()
			}
			return token{kind: stringToken, text: text.String(), masked: masked.String(), filled: filled}
		case c == '\\' && !raw && len(l.rest()) > 1:
			piece = l.escape()
		case c == '$' && variablePattern.MatchString(l.rest()):
			written, value := l.variable()
			text.WriteString(value)
			masked.WriteString(written)
			filled = append(filled, Span{text.Len() - len(value), text.Len()})
			continue
		default:
			l.at++
		}
		text.WriteString(piece)
		masked.WriteString(piece)
	}
}

var (
	codeEscape    = regexp.MustCompile(`^\\(u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[01][0-7]{2})`)
	surrogatePair = regexp.MustCompile(`^\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)
	// \% and \_ keep their backslash, for LIKE.
	escapes = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}
)

func (l *lexer) escape() string {
	if pair := surrogatePair.FindString(l.rest()); pair != "" {
		high, _ := strconv.ParseUint(pair[2:6], 16, 16)
		low, _ := strconv.ParseUint(pair[8:], 16, 16)
		l.at += len(pair)
		return string(utf16.DecodeRune(rune(high), rune(low)))
	}
	if code := codeEscape.FindString(l.rest()); code != "" {
		text, err := strconv.Unquote(`"` + code + `"`)
		if err != nil {
			Failf(Pos(l.at), `%s is not a character; write one past \uFFFF as \U and eight digits`, code)
		}
		l.at += len(code)
		return text
	}
	l.at += 2
	if text, ok := escapes[l.text[l.at-1]]; ok {
		return text
	}
	return l.text[l.at-1 : l.at]
}

func (l *lexer) variable() (written, value string) {
	match := variablePattern.FindStringSubmatch(l.rest())
	ok := false
	if l.lookup != nil {
		value, ok = l.lookup(match[1])
	}
	if !ok && l.inOptions && l.optionsUnused {
		value, ok = "0", true
	}
	if !ok {
		Failf(Pos(l.at), "%s is not set; pass --set %s=VALUE or set it in the environment", match[0], match[1])
	}
	l.filled += len(value)
	if l.filled > MaxBytes {
		Failf(Pos(l.at), "with its variables filled in, %w", ErrTooLarge)
	}
	l.at += len(match[0])
	return match[0], value
}

// numberVariable reads a variable outside quotes, where only a number is safe.
func (l *lexer) numberVariable() token {
	start := Pos(l.at)
	written, value := l.variable()
	if !plainNumber.MatchString(value) {
		Failf(start, "%s is not a number; write '%[1]s' to use it as text", written)
	}
	return token{kind: numberToken, text: value}
}

func isQuote(r rune) bool    { return r == '\'' || r == '"' }
func isWordRune(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

func prefixLength(s string, in func(rune) bool) int { return len(s) - len(strings.TrimLeftFunc(s, in)) }

// OneLine returns a statement on one line: comments and runs of white space between tokens become
// one space. If the text has a lexical error, the rest is left as it is.
func OneLine(text string) (line string) {
	l, done := lexer{text: text, lookup: func(string) (string, bool) { return "0", true }}, 0
	var joined strings.Builder
	var err error
	defer func() { line = strings.TrimSpace(joined.String() + text[done:]) }()
	defer Catch(&err)
	for l.skipSpace(); l.at < len(text); l.skipSpace() {
		start := l.at
		l.token()
		if start > done {
			joined.WriteByte(' ')
		}
		joined.WriteString(text[start:l.at])
		done = l.at
	}
	done = len(text)
	return line
}
