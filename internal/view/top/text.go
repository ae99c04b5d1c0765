package top

import (
	"strings"

	"github.com/gdamore/tcell/v2"
	"github.com/rivo/uniseg"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// The styles use the terminal's own palette and background, so they suit light
// and dark ones. Without colour, as under NO_COLOR, nothing is lost.
var (
	plain       = tcell.StyleDefault
	faint       = plain.Dim(true)
	strong      = plain.Bold(true)
	selected    = plain.Reverse(true)
	accent      = plain.Foreground(tcell.ColorTeal)
	warning     = strong.Foreground(tcell.ColorOlive)
	alarm       = strong.Foreground(tcell.ColorMaroon)
	heading     = accent.Reverse(true)
	sortHeading = heading.Bold(true)
	banner      = alarm.Reverse(true)
)

// A span is printable text in one style.
type span struct {
	text  string
	style tcell.Style
}

// A line is a row of the screen.
type line []span

func (l line) String() string {
	var b strings.Builder
	for _, s := range l {
		b.WriteString(s.text)
	}
	return b.String()
}

func (l line) width() int { return uniseg.StringWidth(l.String()) }

// labelled wraps each entry's text to width, with its label in a column to the left.
func labelled(entries [][2]string, labelWidth, width int, labelStyle tcell.Style) (lines []line) {
	for _, entry := range entries {
		for _, part := range table.Wrap(entry[1], width-labelWidth) {
			lines = append(lines, line{{table.Pad(entry[0], labelWidth, false), labelStyle}, {part, plain}})
			entry[0] = ""
		}
	}
	return lines
}

// bar returns a line whose style spans the whole width.
func bar(text string, width int, s tcell.Style) line { return line{{table.Pad(text, width, false), s}} }

// apart puts left and right at the two ends of a line, or only left if both do not fit.
func apart(left, right line, width int) line {
	gap := width - left.width() - right.width()
	if gap < 1 {
		return left
	}
	return append(append(left, span{strings.Repeat(" ", gap), plain}), right...)
}

// severity returns the style of a figure that takes a colour at warn and at alarm.
func severity(v metric.Value, warnAt, alarmAt float64, otherwise tcell.Style) tcell.Style {
	switch f, ok := v.Float(); {
	case !ok:
		return faint
	case alarmAt > 0 && f >= alarmAt:
		return alarm
	case warnAt > 0 && f >= warnAt:
		return warning
	}
	return otherwise
}

// meter draws a percentage as a label, a bar and a number, followed by a note.
func meter(label string, percent metric.Value, width int, note string) line {
	filled := 0
	if f, ok := percent.Float(); ok {
		filled = int(min(max(f, 0), 100)/100*float64(width) + 0.5)
	}
	return line{
		{label + " ", strong},
		{strings.Repeat("■", filled), severity(percent, 70, 90, accent)},
		{strings.Repeat("·", width-filled), faint},
		{table.Pad(table.WithPercentSign(percent), 7, true), strong},
		{" " + note, plain},
	}
}
