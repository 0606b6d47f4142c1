package results

import (
	"cmp"
	"fmt"
	"html"
	"maps"
	"slices"
	"strings"
)

// The chart's measures, in pixels.
const (
	panelWidth = 440
	barsLeft   = 165 // after the names of the case and the engine
	barsWidth  = 220 // of each case's longest
	barHeight  = 16
	caseGap    = 12
	top        = 44
)

var colours = map[string]string{"streamd": "#0b6bcb", "duckdb": "#c9ced4"}

const peerColour = "#7b8591"

// chart draws the headline tables side by side, in SVG. Each case has a scale of its own.
func (s Set) chart() string {
	var body strings.Builder
	width, height := 0, 0
	for _, l := range layouts {
		if t := s.table(l); l.charted && len(t.lines) > 0 {
			height = max(height, t.draw(&body, width+12))
			width += panelWidth
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#1c2128">
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`, width, height, &body)
}

func (t table) draw(svg *strings.Builder, left int) (bottom int) {
	label := func(x, y int, style, text string) {
		fmt.Fprintf(svg, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y+barHeight-5, style, html.EscapeString(text))
	}
	const bold, rightAligned = ` font-weight="bold"`, ` text-anchor="end"`
	label(left, 12, bold, t.unit)
	y := top
	for _, l := range t.lines {
		label(left, y, bold, l.name)
		longest := slices.Max(slices.Collect(maps.Values(l.figures)))
		for _, column := range t.columns {
			figure, measured := l.figures[column]
			if !measured {
				continue
			}
			length := max(1, int(barsWidth*figure/longest))
			label(left+barsLeft-6, y, rightAligned, column)
			fmt.Fprintf(svg, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"/>\n",
				left+barsLeft, y, length, barHeight-2, cmp.Or(colours[column], peerColour))
			label(left+barsLeft+length+4, y, "", rounded(figure))
			y += barHeight
		}
		y += caseGap
	}
	return y
}
