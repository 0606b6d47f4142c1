package results

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
)

// Publish adds rows to performance.csv in a folder, and brings performance.md and
// performance.svg there up to date with it.
func Publish(docs string, rows ...Row) error {
	base := filepath.Join(docs, "performance")
	s, err := Read(base + ".csv")
	if err != nil {
		return err
	}
	for _, row := range rows {
		s = s.With(row)
	}
	if err := s.Write(base + ".csv"); err != nil {
		return err
	}
	page, err := os.ReadFile(base + ".md")
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(base+".md", s.fill(page), 0o666), os.WriteFile(base+".svg", []byte(s.chart()), 0o666))
}

// fill puts each table in a page, between the lines <!-- NAME --> and <!-- /NAME -->.
func (s Set) fill(page []byte) []byte {
	for _, l := range layouts {
		begin, end := "<!-- "+l.name+" -->\n", "<!-- /"+l.name+" -->"
		content := "Not measured yet.\n"
		if t := s.table(l); len(t.lines) > 0 {
			content = t.markdown()
		}
		page = regexp.MustCompile("(?s)"+begin+".*?"+end).ReplaceAllLiteral(page, []byte(begin+"\n"+content+"\n"+end))
	}
	return page
}
