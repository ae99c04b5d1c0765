package usage

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"jiffymon/internal/workload"
	"jiffymon/metric"
)

// A Key says whose a summary is. One workload has several if it has run in several
// queues or with several labels. Containers with no workload have an empty Workload.
type Key struct {
	Workload    string
	Runtime     metric.Runtime
	Queue, User string
	Labels      string // in the form of a URL's query
}

// volatileLabels differ between the runs of a workload, or are in its name or its setup.
var volatileLabels = []string{
	metric.LabelPodUID, metric.LabelPodOwner, metric.LabelAppName, metric.LabelWorkload, metric.LabelDesiredCPU, metric.LabelDesiredMemory,
	metric.LabelCPULimit, metric.LabelMemoryLimit, metric.LabelJVMHeap, metric.LabelMemoryStep, metric.LabelVirtualRatio, metric.LabelTasksPerNode,
}

// KeepsLabel reports whether keys have a label.
func KeepsLabel(name string) bool { return !slices.Contains(volatileLabels, name) }

// KeyOf returns the key of a container's summaries.
func KeyOf(id *metric.Identity) Key {
	var labels []string
	room := maxText
	for _, name := range slices.Sorted(maps.Keys(id.Labels)) {
		if pair := url.QueryEscape(name) + "=" + url.QueryEscape(id.Labels[name]); KeepsLabel(name) && len(pair) < room {
			labels, room = append(labels, pair), room-len(pair)-1
		}
	}
	return Key{workload.Of(id), id.Runtime, id.Queue, id.User, strings.Join(labels, "&")}
}

// Identity returns what a key says of its containers.
func (k *Key) Identity() metric.Identity {
	id := metric.Identity{Workload: k.Workload, Runtime: k.Runtime, Queue: k.Queue, User: k.User}
	labels, _ := url.ParseQuery(k.Labels) // what parses will do
	for name := range labels {
		id.Label(metric.Clean(name), metric.Clean(labels.Get(name)))
	}
	return id
}

func compareKeys(a, b Key) int {
	return cmp.Or(cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Runtime, b.Runtime),
		cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.User, b.User), cmp.Compare(a.Labels, b.Labels))
}

// An Entry is a summary of one key on one day.
type Entry struct {
	Key
	Day int
	Summary
}

// A Query chooses the time from Since up to, but not at, Until. A zero time is no bound.
type Query struct{ Since, Until time.Time }

// Includes reports whether a time is within the bounds.
func (q Query) Includes(t time.Time) bool {
	return !t.Before(q.Since) && (q.Until.IsZero() || t.Before(q.Until))
}

// A Source calls visit with each entry of a time, in the order of their keys and
// then of their days. Visit may keep the entry.
type Source func(q Query, visit func(*Entry) error) (Coverage, error)

// Coverage says what a source has given.
type Coverage struct {
	// Hub is true for a hub, which knows only whole days. Since and Until are then the
	// bounds that it used.
	Hub   bool      `json:"hub"`
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Nodes counts those that have contributed, and Missing lists those that are behind.
	Nodes   int           `json:"nodes"`
	Missing []MissingNode `json:"missing_nodes"`
}

// A MissingNode is one whose use is not known, or only up to some time.
type MissingNode struct {
	Name   string    `json:"name"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since,omitzero"`
}

// DescribeMissing returns a sentence about the first few nodes, or "" if there are none.
func DescribeMissing(nodes []MissingNode) string {
	const most = 5
	var names []string
	for _, n := range nodes[:min(len(nodes), most)] {
		text := n.Reason
		if !n.Since.IsZero() {
			text += "; known up to " + n.Since.Local().Format("2006-01-02 15:04")
		}
		names = append(names, metric.Clean(n.Name)+" ("+metric.Clean(text)+")")
	}
	if len(nodes) > most {
		names = append(names, fmt.Sprint("and ", len(nodes)-most, " more that JSON lists"))
	} else if len(nodes) == 0 {
		return ""
	}
	return "Missing nodes: " + strings.Join(names, ", ") + "."
}

// maxBookBytes keeps a [Book] within the memory that an agent's pod has to spare.
const maxBookBytes = 64 << 20

// ErrTooMuch is the error for more than a [Book] holds.
var ErrTooMuch = errors.New("there are too many days of too many workloads: choose fewer with --since, or ask a hub")

// A Book merges entries in memory. The zero Book is empty.
type Book struct {
	entries map[Key]map[int]*Summary
	bytes   int
}

// Add merges an entry into the book. Its only error is [ErrTooMuch].
func (b *Book) Add(e *Entry) error {
	const perKey, perDay, perBucket, perRun = 400, 400, 12, 48
	if b.entries == nil {
		b.entries = map[Key]map[int]*Summary{}
	}
	days := b.entries[e.Key]
	if days == nil {
		days = map[int]*Summary{}
		b.entries[e.Key], b.bytes = days, b.bytes+perKey+len(e.Workload)+len(e.Labels)
	}
	s := days[e.Day]
	if s == nil {
		s = new(Summary)
		days[e.Day], b.bytes = s, b.bytes+perDay+len(e.Setup)
	}
	b.bytes -= perBucket*len(s.Samples) + perRun*len(s.Runs)
	s.Add(&e.Summary)
	if b.bytes += perBucket*len(s.Samples) + perRun*len(s.Runs); b.bytes > maxBookBytes {
		return ErrTooMuch
	}
	return nil
}

// Each calls visit with the entries, in the order of a [Source].
func (b *Book) Each(visit func(*Entry) error) error {
	for _, key := range slices.SortedFunc(maps.Keys(b.entries), compareKeys) {
		for _, day := range slices.Sorted(maps.Keys(b.entries[key])) {
			if err := visit(&Entry{key, day, *b.entries[key][day]}); err != nil {
				return err
			}
		}
	}
	return nil
}

// Merge returns the source of several nodes.
func Merge(nodes []Source) Source {
	if len(nodes) == 1 {
		return nodes[0]
	}
	return func(q Query, visit func(*Entry) error) (Coverage, error) {
		var book Book
		for _, node := range nodes {
			if _, err := node(q, book.Add); err != nil {
				return Coverage{}, err
			}
		}
		return Coverage{Nodes: len(nodes)}, book.Each(visit)
	}
}
