package function

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

func regexpFunctions() []function {
	one := expr.Int(record.Int, 1)
	matching := func(value func(finder, *expr.Frame, int) error, defaults ...expr.Expr) impl {
		return bound(optional(compiling(1, compileFinder, value), 2, defaults...))
	}
	return []function{
		{"like", "STRING, STRING, [STRING] -> BOOLEAN", "`x LIKE pattern [ESCAPE c]`; `%` is any text and `_` one character", like(false)},
		{"ilike", "STRING, STRING, [STRING] -> BOOLEAN", "As `LIKE`, in any letter case", like(true)},
		{"rlike regexp regexp_like", "STRING, STRING -> BOOLEAN", "Whether a regular expression matches any part", bound(bindRlike)},
		{"regexp_count", "STRING, STRING -> INT", "The number of matches", matching(regexpCount)},
		{"regexp_instr", "STRING, STRING, [INT] -> INT", "Where the first match starts, from 1, or 0. The third is ignored, as in Spark", matching(regexpInstr)},
		{"regexp_substr", "STRING, STRING -> STRING", "The first match, or null", as("nullif(regexp_extract(a, b, 0), '')")},
		{"regexp_extract", "STRING, STRING, [INT] -> STRING", "`regexp_extract(s, pattern[, group])`: a group of the first match, or '' if there is none. The default group is 1", matching(regexpExtract, one)},
		{"regexp_extract_all", "STRING, STRING, [INT] -> ARRAY<STRING>", "As `regexp_extract`, for every match", matching(regexpExtractAll, one)},
		{"regexp_replace", "STRING, STRING, STRING, [INT] -> STRING", "With each match replaced, from a position on; `$1` and `${name}` are groups", matching(regexpReplace)},
		{"split", "STRING, STRING, [INT] -> ARRAY<STRING>", "Cut at a regular expression, into at most so many parts", matching(split)},
	}
}

func bindRlike(c *expr.Call) error {
	totalIfConstant(c)
	return compiling(1, compileMatcher, matches)(c)
}

func (s finder) checkGroup(group int64) error {
	if group < 0 || group > int64(s.NumSubexp()) {
		return fmt.Errorf("the pattern has no group %d", group)
	}
	return nil
}

func appendGroup(dst, s []byte, match []int, group int64) []byte {
	if match == nil || match[2*group] < 0 {
		return dst
	}
	return append(dst, s[match[2*group]:match[2*group+1]]...)
}

func regexpCount(re finder, f *expr.Frame, i int) error {
	var n int64
	for range re.all(f.Args[0].Bytes(i)) {
		n++
	}
	return putInt(f, n)
}

func regexpInstr(re finder, f *expr.Frame, i int) error {
	s := f.Args[0].Bytes(i)
	if match := re.first(s, new(groupRoom)); match != nil {
		return putInt(f, int64(utf8.RuneCount(s[:match[0]])+1))
	}
	return putInt(f, 0)
}

func regexpExtract(re finder, f *expr.Frame, i int) error {
	s, may := re.narrow(f.Args[0].Bytes(i))
	if !may {
		return putData(f, f.Out.Data)
	}
	match, group := re.first(s, new(groupRoom)), f.Args[2].Ints[i]
	if err := re.checkGroup(group); err != nil && match != nil {
		return err
	}
	return putData(f, appendGroup(f.Out.Data, s, match, group))
}

func regexpExtractAll(re finder, f *expr.Frame, i int) error {
	s, group, parts := f.Args[0].Bytes(i), f.Args[2].Ints[i], f.Out.Children[0]
	for match := range re.all(s) {
		if err := re.checkGroup(group); err != nil {
			return err
		}
		parts.Data = appendGroup(parts.Data, s, match, group)
		parts.EndBytes()
	}
	return endList(f)
}

// groupAt reads the number or the {name} that follows a $. Its size is 0 if there is neither.
func (s finder) groupAt(text []byte) (group int64, size int) {
	if end := bytes.IndexByte(text, '}'); end > 0 && text[0] == '{' && s.SubexpIndex(string(text[1:end])) > 0 {
		return int64(s.SubexpIndex(string(text[1:end]))), end + 1
	}
	for ; size < len(text) && text[size]-'0' <= 9; size++ {
		longer := group*10 + int64(text[size]-'0')
		if size > 0 && longer > int64(s.NumSubexp()) {
			break
		}
		group = longer
	}
	return group, size
}

// regexpReplace reads the replacement as Java does: $1 is a group, and \ escapes.
func regexpReplace(re finder, f *expr.Frame, i int) error {
	s, start := f.Args[0].Bytes(i), intArg(f, 3, i, 1)
	if start < 1 {
		return errors.New("the position must be above 0")
	}
	skipped := prefix(s, start-1)
	data, done := f.Out.Data, 0
	data = append(data, skipped...)
	s = s[len(skipped):]
	if len(s) == 0 && start > 1 {
		return putData(f, data)
	}
	for match := range re.all(s) {
		data, done = append(data, s[done:match[0]]...), match[1]
		for with := f.Args[2].Bytes(i); len(with) > 0; with = with[1:] {
			if with[0] == '\\' && len(with) > 1 {
				with = with[1:]
			} else if with[0] == '$' {
				if group, size := re.groupAt(with[1:]); size > 0 {
					if err := errors.Join(re.checkGroup(group), roomFor(f, i, data)); err != nil {
						return err
					}
					data, with = appendGroup(data, s, match, group), with[size:]
					continue
				}
			}
			data = append(data, with[0])
		}
		if err := roomFor(f, i, data); err != nil {
			return err
		}
	}
	return putData(f, append(data, s[done:]...))
}

func split(re finder, f *expr.Frame, i int) error {
	for part := range re.split(f.Args[0].Bytes(i), int(intArg(f, 2, i, -1))) {
		f.Out.Children[0].AppendBytes(part)
	}
	return endList(f)
}
