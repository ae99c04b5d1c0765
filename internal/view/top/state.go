package top

import (
	"cmp"
	"errors"
	"slices"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/gdamore/tcell/v2"

	"jiffymon/internal/view/table"
)

const maxFilter = 200 // bytes

// top is the state of the live view. It knows nothing of the terminal.
type top struct {
	frame   *frame
	problem error // why the frame is not live
	history history
	columns columns

	order       order
	filter      string
	typing      bool // keys go to the filter
	grouping    grouping
	app         string    // the application whose containers are listed, if one is open
	node        string    // the hub's node whose containers are listed, if one is open
	queue       queueName // the hub's queue whose applications are listed, if one is open
	outerFilter string    // that of the list from which the node or the queue was opened
	open        *row      // the row whose details are shown, as last seen
	help        bool

	playback playback

	cursor string // id of the selected row; with none, the selection stays at the top
	offset int    // first row shown
	scroll int    // first line shown of the details or the help; a value past the end follows the end
	// The last rendering sets these.
	page       int
	lastScroll int // the value of scroll that shows the end
}

// A grouping says what a row of the list stands for.
type grouping int

const (
	ungrouped grouping = iota // a container, or a hub's node
	byApp
	byQueue // only on a hub
)

func newTop(opts Options) *top {
	t := &top{order: order{cmp.Or(opts.Sort, "cpu"), opts.Reverse}, filter: table.Printable(opts.Filter), node: opts.Node, columns: columns{}, page: 1}
	if opts.Queues {
		t.grouping = byQueue
	} else if opts.Apps {
		t.grouping = byApp
	}
	return t
}

// query says what the feed must know to make the next frame.
func (t *top) query() (q query) {
	if t.frame == nil || t.frame.cluster {
		q.order, q.filter, q.queue, q.grouping = t.order, t.filter, t.queue, t.grouping
	}
	if t.open != nil && t.open.container != nil {
		q.open = t.open.container.ID
	}
	q.node, q.playback = t.node, t.playback
	return q
}

// receive takes a feed's answer. After an error the rows stay, without figures.
func (t *top) receive(f *frame, err error) {
	if t.problem = err; err != nil && t.frame.past != nil {
		t.playback.playing = false
		return
	} else if err != nil {
		f = t.frame.expired()
	}
	if f.past != nil && t.frame != nil && (f.time.Before(t.frame.time) || f.time.Sub(t.frame.time) > f.past.maxAge) {
		t.history = nil // a trend would join two times that are far apart
	}
	if t.frame != nil && f.time.Equal(t.frame.time) && err == nil {
		t.history = t.history.withoutNewest() // the frame has those figures again
	}
	t.frame, t.history = f, t.history.extended(f.rows, f.apps, f.queues)
	if err == nil {
		t.columns.observe(f.time, f.rows, f.apps, f.queues)
	}
}

// expire takes the figures off the screen once they are too old. It goes by the
// wall clock, which runs on while the machine sleeps.
func (t *top) expire(now time.Time) {
	if t.problem == nil && t.frame.past == nil && now.Round(0).After(t.frame.expires) {
		t.receive(nil, errors.New("no fresh figures have come"))
	}
}

func (t *top) sheet() *sheet {
	switch {
	case t.grouping == byQueue && t.frame.cluster:
		return t.frame.queues
	case t.grouping == byApp && t.app == "":
		return t.frame.apps
	}
	return t.frame.rows
}

// sortOrder is the order asked for, if the sheet has that field.
func (t *top) sortOrder() order { return t.sheet().usable(t.order) }

// list returns the rows to show, and the index of the selected one.
func (t *top) list() (rows []*row, cursor int) {
	s, filter := t.sheet(), table.NewFilter(t.filter)
	for i := range s.rows {
		if r := &s.rows[i]; (t.app == "" || r.app == t.app) && r.matches(filter) {
			rows = append(rows, r)
		}
	}
	s.sort(rows, t.sortOrder())
	return rows, max(0, slices.IndexFunc(rows, func(r *row) bool { return r.id == t.cursor }))
}

// press acts on a key, and reports whether to go on.
func (t *top) press(event *tcell.EventKey) bool {
	key, r := event.Key(), event.Rune()
	if key != tcell.KeyRune {
		r = 0 // a control key carries its letter
	}
	switch {
	case key == tcell.KeyCtrlC, r == 'q' && !t.typing:
		return false
	case t.move(key):
	case t.typing:
		t.edit(event)
	case key == tcell.KeyEscape, key == tcell.KeyBackspace:
		t.back()
	case r == '?', r == 'h':
		t.help, t.scroll = !t.help, 0
	case t.frame.past != nil && t.playback.press(r, t.frame.time):
	case r == 'j':
		t.move(tcell.KeyDown)
	case r == 'k':
		t.move(tcell.KeyUp)
	case t.help || t.open != nil: // the other keys act on the list
	case key == tcell.KeyEnter:
		t.enter()
	case key == tcell.KeyLeft, r == '<':
		t.shiftSort(-1)
	case key == tcell.KeyRight, r == '>':
		t.shiftSort(1)
	case r == '/':
		t.typing = true
	case r == 'g':
		t.regroup()
	case r == 'i':
		t.inspect()
	case r == 'r':
		t.order, t.cursor = order{t.sortOrder().name, !t.sortOrder().reversed}, ""
	case r == 'c':
		t.order, t.cursor = order{name: "cpu"}, ""
	case r == 'm':
		t.order, t.cursor = order{name: "memory"}, ""
	}
	return true
}

// move reports whether the key is one that moves the selection or scrolls.
func (t *top) move(key tcell.Key) bool {
	const far = 1 << 24
	by, moves := map[tcell.Key]int{
		tcell.KeyUp: -1, tcell.KeyDown: 1, tcell.KeyPgUp: -t.page, tcell.KeyPgDn: t.page, tcell.KeyHome: -far, tcell.KeyEnd: far,
	}[key]
	if !moves {
		return false
	}
	if t.help || t.open != nil {
		if by < 0 {
			t.scroll = min(t.scroll, t.lastScroll)
		}
		t.scroll = min(max(0, t.scroll+by), far)
		return true
	}
	rows, cursor := t.list()
	if t.cursor = ""; min(cursor+by, len(rows)-1) > 0 {
		t.cursor = rows[min(cursor+by, len(rows)-1)].id
	}
	return true
}

func (t *top) edit(key *tcell.EventKey) {
	switch key.Key() {
	case tcell.KeyEnter:
		t.typing = false
		return
	case tcell.KeyEscape:
		t.typing, t.filter = false, ""
	case tcell.KeyCtrlU:
		t.filter = ""
	case tcell.KeyBackspace:
		_, size := utf8.DecodeLastRuneInString(t.filter)
		t.filter = t.filter[:len(t.filter)-size]
	case tcell.KeyRune:
		if unicode.IsGraphic(key.Rune()) && len(t.filter)+utf8.RuneLen(key.Rune()) <= maxFilter {
			t.filter += string(key.Rune())
		}
	}
	t.cursor = ""
}

// shiftSort sorts by the next field to the left or right, which brings it into view.
func (t *top) shiftSort(by int) {
	s, current := t.sheet(), t.sortOrder().name
	var fields []int
	for _, c := range t.columns.choose(s, current) {
		fields = append(fields, c.field)
	}
	slices.Sort(fields)
	next := (slices.Index(fields, s.index(current)) + by + len(fields)) % len(fields)
	t.order, t.cursor = order{name: s.fields[fields[next]].name}, ""
}
