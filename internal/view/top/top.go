// Package top is the live view of a node or a cluster, in a terminal. It reads only
// the types of package metric.
package top

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/gdamore/tcell/v2"
)

// Options say how top starts.
type Options struct {
	Sort    string // one of [SortNames]
	Reverse bool
	Filter  string
	Apps    bool // group by application
}

// Write writes one plain table, with whole names and no sparklines.
func Write(ctx context.Context, w io.Writer, feed Feed, opts Options) error {
	t := newTop(opts)
	q := t.query()
	q.once = true
	f, err := feed.next(ctx, q)
	if err != nil {
		return err
	}
	t.receive(f, nil)
	_, err = io.WriteString(w, strings.Join(t.plainLines(), "\n")+"\n")
	return err
}

// Run takes over the terminal until the user quits or ctx ends. If the feed
// fails at once, it returns that error and leaves the terminal alone.
func Run(ctx context.Context, feed Feed, opts Options) error {
	t := newTop(opts)
	f, err := feed.next(ctx, t.query())
	if err != nil {
		return err
	}
	t.receive(f, nil)
	screen, err := tcell.NewScreen()
	if err == nil {
		err = screen.Init()
	}
	if err != nil {
		return fmt.Errorf("open the terminal (pipe the output for a plain table): %w", err)
	}
	defer screen.Fini()
	t.run(ctx, screen, feed)
	return nil
}

// A request is one call of a feed, under way.
type request struct {
	query  query
	cancel context.CancelFunc
	done   chan struct{}
	frame  *frame
	err    error
}

func ask(ctx context.Context, feed Feed, q query) *request {
	r := &request{query: q, done: make(chan struct{})}
	ctx, r.cancel = context.WithCancel(ctx)
	go func() {
		defer close(r.done)
		defer r.cancel()
		r.frame, r.err = feed.next(ctx, q)
	}()
	return r
}

func (r *request) abandon() {
	r.cancel()
	<-r.done
}

func (t *top) run(ctx context.Context, screen tcell.Screen, feed Feed) {
	events, quit := make(chan tcell.Event, 64), make(chan struct{})
	defer close(quit)
	go screen.ChannelEvents(events, quit)
	clock := time.NewTicker(time.Second)
	defer clock.Stop()
	pending := ask(ctx, feed, t.query())
	defer func() { pending.abandon() }()

	for {
		t.expire(time.Now())
		if len(events) == 0 { // a held key must not queue up redrawing
			draw(screen, t.render(screen.Size()))
		}
		select {
		case <-ctx.Done():
			return
		case <-clock.C:
		case <-pending.done:
			t.receive(pending.frame, pending.err)
			pending = ask(ctx, feed, t.query())
		case event := <-events:
			if !t.handle(screen, event) {
				return
			}
			if q := t.query(); q != pending.query {
				pending.abandon()
				pending = ask(ctx, feed, q)
			}
		}
	}
}

// handle acts on an event, and reports whether to go on.
func (t *top) handle(screen tcell.Screen, event tcell.Event) bool {
	switch event := event.(type) {
	case nil, *tcell.EventError: // the terminal has gone
		return false
	case *tcell.EventResize:
		screen.Sync()
	case *tcell.EventKey:
		if event.Key() == tcell.KeyCtrlL {
			screen.Sync()
		}
		return t.press(event)
	}
	return true
}

func draw(screen tcell.Screen, lines []line) {
	screen.Clear()
	for y, l := range lines {
		x := 0
		for _, s := range l {
			style := styleOf(s.look, screen.Colors() > 0)
			for rest := s.text; rest != ""; {
				var width int
				if rest, width = screen.Put(x, y, rest, style); width == 0 {
					break // past the edge
				}
				x += width
			}
		}
	}
	screen.Show()
}

// styleOf uses the terminal's own palette and background, so it suits light
// and dark ones. Without colour, as under NO_COLOR, nothing is lost.
func styleOf(l look, colour bool) tcell.Style {
	style := tcell.StyleDefault
	tint := func(c tcell.Color) tcell.Style {
		if colour {
			return style.Foreground(c)
		}
		return style
	}
	return [...]tcell.Style{
		plain:       style,
		faint:       style.Dim(true),
		strong:      style.Bold(true),
		accent:      tint(tcell.ColorTeal),
		warning:     tint(tcell.ColorOlive).Bold(true),
		alarm:       tint(tcell.ColorMaroon).Bold(true),
		heading:     tint(tcell.ColorTeal).Reverse(true),
		sortHeading: tint(tcell.ColorTeal).Reverse(true).Bold(true),
		selected:    style.Reverse(true),
		banner:      tint(tcell.ColorMaroon).Reverse(true).Bold(true),
	}[l]
}
