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
	"github.com/rivo/uniseg"
)

// Options say how top starts.
type Options struct {
	Sort    string // a text that [IsSortKey] accepts
	Reverse bool
	Filter  string
	Apps    bool   // group by application
	Queues  bool   // list a hub's queues
	Node    string // list the containers of this node of a hub
}

// Write writes one plain table, with whole names and no sparklines. It has a rate of
// disk or network only if it is sorted by that, since those take seconds to measure.
func Write(ctx context.Context, w io.Writer, feed Feed, opts Options) error {
	t := newTop(opts)
	q := t.query()
	q.once = true
	f, err := feed.next(ctx, q)
	for err == nil && q.order.byRate() && !f.hasRates && !f.cluster && f.past == nil {
		f, err = feed.next(ctx, q)
	}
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

// run asks the feed for one frame after another, and serves the terminal meanwhile.
func (t *top) run(ctx context.Context, screen tcell.Screen, feed Feed) {
	events, quit := make(chan tcell.Event, 64), make(chan struct{})
	defer close(quit)
	go screen.ChannelEvents(events, quit)
	for running := true; running; {
		running = t.awaitFrame(ctx, screen, events, feed)
	}
}

// awaitFrame serves the terminal until the feed answers or a key changes the
// query. It reports whether to go on.
func (t *top) awaitFrame(ctx context.Context, screen tcell.Screen, events <-chan tcell.Event, feed Feed) bool {
	var f *frame
	var err error
	q, done := t.query(), make(chan struct{})
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer close(done)
		f, err = feed.next(ctx, q)
	}()
	defer func() {
		cancel()
		<-done
	}()
	for t.query() == q {
		t.expire(time.Now())
		if len(events) == 0 { // a held key must not queue up redrawing
			draw(screen, t.render(screen.Size()))
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(time.Second):
		case <-done:
			t.receive(f, err)
			return true
		case event := <-events:
			if !t.handle(screen, event) {
				return false
			}
		}
	}
	return true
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
			if screen.Colors() == 0 {
				s.style = s.style.Foreground(tcell.ColorDefault)
			}
			screen.PutStrStyled(x, y, s.text, s.style)
			x += uniseg.StringWidth(s.text)
		}
	}
	screen.Show()
}
