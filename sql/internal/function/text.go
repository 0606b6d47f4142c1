package function

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode"
	"unicode/utf8"

	edits "github.com/agnivade/levenshtein"
	"github.com/rivo/uniseg"
	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/streamd/streamd/internal/ascii"
	"github.com/streamd/streamd/sql/internal/expr"
)

// textFunctions work on characters and words.
func textFunctions() []function {
	return []function{
		{"ascii", "STRING -> INT", "The code of its first character, or 0", measuring(firstCode)},
		{"char chr", "BIGINT -> STRING", "The character whose code is this modulo 256, or '' below zero", rows(character).with(total)},
		{"initcap", "STRING -> STRING", "In lower case, with a capital at the start and after each space", rows(initcap).with(total)},
		{"translate", "STRING, STRING, STRING -> STRING", "With each character of the second replaced by the one at its place in the third, or removed", rows(translate).with(total)},
		{"mask", "STRING, [STRING], [STRING], [STRING], [STRING] -> STRING", "`mask(s, upper, lower, digit, other)`: `s` with each kind of character replaced, by default with `X`, `x` and `n`. A null, the default for `other`, keeps that kind",
			bound(optional(bindMask, 1, expr.Text("X"), expr.Text("x"), expr.Text("n"), expr.Null(text))).with(total|seesNulls).
				named("str", "upperChar = 'X'", "lowerChar = 'x'", "digitChar = 'n'", "otherChar = NULL")},
		{"levenshtein", "STRING, STRING, [INT] -> INT", "`levenshtein(a, b[, limit])`: the fewest edits that turn `a` into `b`, or -1 if that is above `limit`", rows(levenshtein)},
		{"soundex", "STRING -> STRING", "A code for how an English name sounds", converting(soundex).with(total)},
		{"luhn_check", "STRING -> BOOLEAN", "Whether digits pass the check of card numbers", measuring(luhnCheck)},
		{"sentences", "STRING, [STRING], [STRING] -> ARRAY<ARRAY<STRING>>", "The words of each sentence, whatever the language and country", rows(sentences).with(total | seesNulls)},
	}
}

func firstCode(s []byte) int {
	r, size := utf8.DecodeRune(s)
	return int(r) * min(size, 1)
}

func character(f *expr.Frame, row int) error {
	if code := f.Args[0].Ints[row]; code >= 0 {
		return putData(f, utf8.AppendRune(f.Out.Data, rune(code%256)))
	}
	return putBytes(f, nil)
}

func initcap(f *expr.Frame, row int) error {
	data := f.Out.Data
	for word := range bytes.SplitAfterSeq(f.Args[0].Bytes(row), []byte(" ")) {
		if !ascii.Valid(word) {
			data = appendCapitalised(data, word)
			continue
		}
		change := unicode.ToUpper
		for _, c := range word {
			data, change = append(data, byte(change(rune(c)))), unicode.ToLower
		}
	}
	return putData(f, data)
}

// appendCapitalised follows Unicode's full rules, by which a letter may become two, and a last Σ becomes ς.
func appendCapitalised(dst, word []byte) []byte {
	_, size := utf8.DecodeRune(word)
	lower := cases.Lower(language.Und)
	dst = append(dst, cases.Title(language.Und).Bytes(word[:size])...)
	return append(dst, lower.Bytes(word)[len(lower.Bytes(word[:size])):]...)
}

func translate(f *expr.Frame, row int) error {
	t, from, to := expr.State[translation](f), f.Args[1].Bytes(row), f.Args[2].Bytes(row)
	if t.others == nil || t.from != string(from) || t.to != string(to) {
		*t = newTranslation(string(from), string(to))
	}
	data := f.Out.Data
	for _, r := range string(f.Args[0].Bytes(row)) {
		if r < utf8.RuneSelf {
			r = t.ascii[r]
		} else if other, ok := t.others[r]; ok {
			r = other
		}
		if r != removed {
			data = utf8.AppendRune(data, r)
		}
	}
	return putData(f, data)
}

type translation struct {
	from, to string
	ascii    [utf8.RuneSelf]rune
	others   map[rune]rune
}

const removed rune = -1

func newTranslation(from, to string) translation {
	t, replacements := translation{from: from, to: to, others: map[rune]rune{}}, []rune(to)
	for i, r := range slices.Backward([]rune(from)) { // so that the first of two wins
		t.others[r] = removed
		if i < len(replacements) {
			t.others[r] = replacements[i]
		}
	}
	for r := range rune(utf8.RuneSelf) {
		other, ok := t.others[r]
		t.ascii[r] = r
		if ok {
			t.ascii[r] = other
		}
	}
	return t
}

func bindMask(c *expr.Call) error {
	var with [4][]byte // nil keeps a character
	for i := range with {
		l, err := expr.Constant(c.Args[i+1])
		if err != nil || !l.Value.IsNull(0) && utf8.RuneCount(l.Value.Bytes(0)) != 1 {
			return fmt.Errorf("argument %d of mask must be a constant: one character, or null", i+2)
		}
		if !l.Value.IsNull(0) {
			with[i] = l.Value.Bytes(0)
		}
	}
	c.Kernel = eachRow(func(f *expr.Frame, row int) error {
		if f.Args[0].IsNull(row) {
			return putNull(f)
		}
		data := f.Out.Data
		for _, r := range string(f.Args[0].Bytes(row)) {
			replacement := with[3]
			switch {
			case unicode.IsUpper(r):
				replacement = with[0]
			case unicode.IsLower(r):
				replacement = with[1]
			case unicode.IsDigit(r):
				replacement = with[2]
			}
			data = append(data, replacement...)
			if replacement == nil {
				data = utf8.AppendRune(data, r)
			}
		}
		return putData(f, data)
	})
	return nil
}

// maxComparisons keeps one row of levenshtein to about a second.
const maxComparisons = 1 << 29

func levenshtein(f *expr.Frame, row int) error {
	a, b := f.Args[0].Bytes(row), f.Args[1].Bytes(row)
	if len(a)*len(b) > maxComparisons {
		return errors.New("the texts are too long to compare: their lengths in bytes may multiply to 500 million")
	}
	distance := int64(edits.ComputeDistance(string(a), string(b)))
	if distance > intArg(f, 2, row, distance) {
		distance = -1
	}
	return putInt(f, distance)
}

// soundex leaves text that does not start with a letter as it is.
func soundex(dst, s []byte) ([]byte, error) {
	const codes = "0123012-02245501262301-202" // the codes of a to z; h and w do not separate two consonants
	codeOf := func(c byte) byte {
		if letter := digitValue(c) - 10; letter < 26 {
			return codes[letter]
		}
		return 0
	}
	if len(s) == 0 || codeOf(s[0]) == 0 {
		return append(dst, s...), nil
	}
	end, last := len(dst)+4, codeOf(s[0])
	dst = append(dst, s[0]&^0x20)
	for _, c := range s[1:] {
		if code := codeOf(c); code != '-' {
			if code > '0' && code != last && len(dst) < end {
				dst = append(dst, code)
			}
			last = code
		}
	}
	return append(dst, "000"[:end-len(dst)]...), nil
}

func luhnCheck(digits []byte) int {
	sum := 0
	for i, c := range digits {
		if c-'0' > 9 {
			return 0
		}
		term := int(c-'0') << ((len(digits) - 1 - i) % 2)
		sum += term/10 + term%10
	}
	return int(bit(len(digits) > 0 && sum%10 == 0))
}

// wordPattern lets a hyphen, an apostrophe or a point join letters, and a comma or a point digits.
var wordPattern = regexp.MustCompile(`(?:\pL\pM*(?:[-_'’.]\pL\pM*)*|\pN(?:[.,]\pN)*)+`)

func sentences(f *expr.Frame, row int) error {
	if f.Args[0].IsNull(row) {
		return putNull(f)
	}
	for rest, state := f.Args[0].Bytes(row), -1; len(rest) > 0; {
		var sentence []byte
		sentence, rest, state = uniseg.FirstSentence(rest, state)
		words := f.Out.Children[0]
		for _, word := range wordPattern.FindAll(sentence, -1) {
			words.Children[0].AppendBytes(word)
		}
		words.EndList()
	}
	return endList(f)
}
