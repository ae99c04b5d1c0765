package table

import (
	"slices"
	"strings"

	"jiffymon/metric"
)

// A Filter is what someone has typed to find rows. Every list has the same rule: each of
// its words must be in one of a row's names, in any case. The web page's filter.js has it too.
type Filter []string

// leastIDPrefix keeps a short word from matching the hashes that lists do not show.
const leastIDPrefix = 12

// NewFilter returns one that matches everything if the text is blank.
func NewFilter(text string) Filter { return strings.Fields(strings.ToLower(text)) }

// Matches reports whether a row with some names is wanted.
func (f Filter) Matches(names ...string) bool {
	for _, word := range f {
		if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(strings.ToLower(name), word) }) {
			return false
		}
	}
	return true
}

// MatchesContainer is [Filter.Matches] for the names that are shown of a container, for the start of its id, and for its application's whole id.
func (f Filter) MatchesContainer(id *metric.Identity) bool {
	for i, word := range f {
		if (len(word) < leastIDPrefix || !strings.HasPrefix(id.ID, word)) && !strings.EqualFold(word, id.App) &&
			!f[i:i+1].Matches(id.DisplayName(), id.Workload, id.Queue, id.User, string(id.Runtime), id.Labels[metric.LabelAppName], shownApp(id)) {
			return false
		}
	}
	return true
}

// shownApp leaves out the hashes by which other runtimes know an application.
func shownApp(id *metric.Identity) string {
	if id.Runtime == metric.YARN {
		return id.App
	}
	return ""
}
