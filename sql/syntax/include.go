package syntax

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// WithIncludes returns the script's text with each statement INCLUDE 'file' replaced by that file's text, which read
// returns. A path starts from the folder of the file that names it, and a file that has been included once is left out.
//
// The result needs no files, so it can be stored or sent to a server. Comments in it tell [Script.Locate] where each part came from.
func (s Script) WithIncludes(read func(path string) (string, error)) (string, error) {
	in := includer{root: s.File, read: read, seen: map[string]bool{filepath.Clean(s.File): true}}
	err := in.add(s, "")
	return in.text.String(), err
}

type includer struct {
	root string
	read func(path string) (string, error)
	seen map[string]bool
	text strings.Builder
}

// An origin comment gives the file and the line number of the next line. The path is
// relative to the root script's folder, and is empty for the root.
const originFormat = "\n--@ line %d of %q\n"

var originComment = regexp.MustCompile(`(?m)^--@ line (\d{1,9}) of (".*")$`)

// add appends a script, whose path from the root's folder is name.
func (in *includer) add(s Script, name string) error {
	tokens, err := tokensOf(s.Text)
	if err != nil && name != "" { // an open quote or comment would swallow what follows the file
		return s.Locate(err)
	}
	copied := Pos(0)
	for i, t := range tokens {
		if !t.is("INCLUDE") || i > 0 && !tokens[i-1].is(";") {
			continue
		}
		path := tokens[i+1]
		if path.kind != stringToken || path.masked != "" || !tokens[i+2].is(";") && tokens[i+2].kind != endToken {
			return s.Locate(&Error{path.pos, errors.New("INCLUDE takes one path in quotes, with no variable in it")})
		}
		in.text.WriteString(s.Text[copied:t.pos])
		if err := in.include(from(name, path.text)); err != nil {
			return s.Locate(&Error{path.pos, err})
		}
		fmt.Fprintf(&in.text, originFormat, 1+strings.Count(s.Text[:path.end], "\n"), name)
		copied = path.end
	}
	in.text.WriteString(s.Text[copied:])
	return nil
}

func (in *includer) include(name string) error {
	path := from(in.root, name)
	if in.seen[path] {
		return nil
	}
	in.seen[path] = true
	text, err := in.read(path)
	if err != nil {
		return err
	}
	if in.text.Len()+len(text) > MaxBytes {
		return ErrTooLarge
	}
	fmt.Fprintf(&in.text, originFormat, 1, name)
	return in.add(Script{path, text}, name)
}

// from resolves a path that is written in a file, relative to that file's folder.
func from(file, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(file), path)
}

// origin returns the file and the line that the end of some text came from.
func (s Script) origin(head string) (file string, line int) {
	file, line = s.File, 1
	if all := originComment.FindAllStringSubmatchIndex(head, -1); all != nil {
		last := all[len(all)-1]
		first, _ := strconv.Atoi(head[last[2]:last[3]])
		if name, _ := strconv.Unquote(head[last[4]:last[5]]); name != "" {
			file = from(s.File, name)
		}
		head, line = head[last[1]:], first-1
	}
	return file, line + strings.Count(head, "\n")
}
