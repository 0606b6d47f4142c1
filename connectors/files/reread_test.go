package files_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/streamd/streamd/connectors/files"
)

func TestARewindReadsTheSameFilesAgainOrNamesOneThatIsGone(t *testing.T) {
	move := func(in *input, from, to string) {
		must(in, os.Rename(filepath.Join(in.dir, from), filepath.Join(in.dir, to)))
	}
	// "early" is read before the point that the rewind goes to, and then "9", "10" and the end of "early" in turn.
	all := []string{"2 a", "9 a", "10 a"}
	for name, c := range map[string]struct {
		before, after func(*input) // the last offer before the rewind
		want          []string
		gone          string
	}{
		"untouched":     {want: all},
		"new input":     {after: func(in *input) { in.add("0", `{"n":0,"s":"new"}`+"\n") }, want: append(all[:3:3], "0 new")},
		"renamed":       {after: func(in *input) { move(in, "9", "nine") }, want: all},
		"moved away":    {after: func(in *input) { move(in, "9", ".9") }, gone: "9"},
		"moved earlier": {before: func(in *input) { move(in, "10", ".10") }, gone: "10"},
		"its end gone":  {after: func(in *input) { move(in, "early", ".early") }, gone: "early"},
		"replaced": {after: func(in *input) {
			move(in, "9", ".9")
			in.add("9", `{"n":8,"s":"a"}`+"\n")
		}, gone: "9"},
		"its name used again": {before: func(in *input) {
			move(in, "9", ".9")
			in.next(streaming)
			in.add("9", `{"n":8,"s":"a"}`+"\n")
		}, gone: "9"},
		"grown and rotated":        {before: func(in *input) { move(in, "early", "monday") }, want: all},
		"grown, and rotated later": {after: func(in *input) { move(in, "early", "monday") }, want: all},
		"rotated, and its name used again": {before: func(in *input) {
			move(in, "early", "monday")
			in.next(streaming)
			in.add("early", `{"n":3,"s":"a"}`+"\n")
		}, want: append(all[:3:3], "3 a")},
		"an old one's name used again": {before: func(in *input) {
			move(in, "old", ".old")
			in.next(streaming)
			in.add("old", `{"n":3,"s":"a"}`+"\n")
		}, want: append(all[:3:3], "3 a")},
		"an old one renamed and moved away": {
			before: func(in *input) { move(in, "old", "older") },
			after:  func(in *input) { move(in, "older", ".older") }, want: all,
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := newInput(t, files.JSON, here)
			in.add("old", `{"n":1,"s":"old"}`+"\n")
			in.add("early", `{"n":1,"s":"a"}`+"\n")
			in.next(streaming)
			to, err := in.source.Position()
			must(t, err)
			for _, file := range [][2]string{{"9", "9"}, {"10", "10"}, {"early", "2"}} {
				in.add(file[0], `{"n":`+file[1]+`,"s":"a"}`+"\n")
				in.next(streaming)
			}
			if c.before != nil {
				c.before(in)
			}
			in.next(streaming)
			reached, err := in.source.Position()
			if must(t, err); c.after != nil {
				c.after(in)
			}

			must(t, in.source.Open(t.Context(), to))
			must(t, in.source.Properties().Reread(reached, nil))
			rows, err := in.try(streaming)
			if c.gone != "" {
				failsWith(t, err, "the file "+c.gone+" was read before the rewind")
				return
			}
			must(t, err)
			equal(t, rows, c.want...)
			move(in, "10", ".10") // now that it has been read again
			equal(t, in.next(streaming))
		})
	}
}

func TestARewindFollowsARenameThatOnlyTheLogShows(t *testing.T) {
	in := newInput(t, files.JSON, here)
	in.add("a.json.tmp", `{"n":1,"s":"a"}`+"\n")
	in.next(streaming)
	logged := in.last.Splits
	in.add("a.json.tmp", `{"n":2,"s":"a"}`+"\n")
	must(t, os.Rename(filepath.Join(in.dir, "a.json.tmp"), filepath.Join(in.dir, "a.json")))
	in.next(streaming)

	must(t, in.source.Open(t.Context(), nil))
	must(t, in.source.Properties().Reread(nil, append(logged, in.last.Splits...)))
	equal(t, in.next(streaming), "1 a", "2 a")
}
