package table

import (
	"slices"
	"strings"

	"github.com/rivo/uniseg"

	"jiffymon/metric"
)

// Pad makes s exactly width terminal cells wide.
func Pad(s string, width int, right bool) string {
	s = Shorten(s, width)
	padding := strings.Repeat(" ", max(0, width-uniseg.StringWidth(s)))
	if right {
		return padding + s
	}
	return s + padding
}

// Wrap makes s safe for a terminal and breaks it into pieces of at most width
// cells, after a space where it can.
func Wrap(s string, width int) (pieces []string) {
	words := strings.Split(s, " ") // cleaning cuts long text, so clean word by word
	for i, word := range words {
		words[i] = Printable(word)
	}
	for s = strings.Join(words, " "); s != ""; {
		end, lastSpace, used := 0, 0, 0
		for g := uniseg.NewGraphemes(s); g.Next() && (end == 0 || used+g.Width() <= width); {
			_, end = g.Positions()
			if used += g.Width(); g.Str() == " " {
				lastSpace = end
			}
		}
		if end < len(s) && lastSpace > 0 {
			end = lastSpace
		}
		pieces, s = append(pieces, strings.TrimRight(s[:end], " ")), s[end:]
	}
	return pieces
}

// Shorten cuts s to width terminal cells. It cuts from the middle, because a
// hash is known by its start and a path or a YARN id by its end.
func Shorten(s string, width int) string {
	if uniseg.StringWidth(s) <= width {
		return s
	}
	if width < 1 {
		return ""
	}
	var characters []string
	for g := uniseg.NewGraphemes(s); g.Next(); {
		characters = append(characters, g.Str())
	}
	room := width - 1
	start, used := fitting(characters, room/3)
	slices.Reverse(characters)
	end, _ := fitting(characters, room-used)
	slices.Reverse(end)
	return strings.Join(start, "") + "…" + strings.Join(end, "")
}

// fitting returns a copy of as many leading characters as fit, and their width.
func fitting(characters []string, room int) (fit []string, used int) {
	for _, c := range characters {
		w := uniseg.StringWidth(c)
		if used+w > room {
			break
		}
		fit, used = append(fit, c), used+w
	}
	return fit, used
}

// Printable cleans text that may not have come through [metric.Clean], such as
// that of a snapshot from another machine.
func Printable(s string) string {
	if metric.Printable(s) {
		return s
	}
	return metric.Clean(s)
}
