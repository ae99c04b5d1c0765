// Package progress shows how far a long read has come, on one line of a terminal.
// It writes nothing for a read that is soon over, and leaves nothing behind.
package progress

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"jiffymon/internal/task"
	"jiffymon/internal/view/table"
)

const (
	delay    = time.Second
	interval = 200 * time.Millisecond
	// eraseLine moves to the start of the line and clears it.
	eraseLine = "\r\x1b[K"
)

// A Line is the progress of one command. Its methods are safe for concurrent use,
// and all but Write do nothing on a nil Line.
type Line struct {
	terminal io.Writer
	width    int
	start    time.Time
	cancel   func()
	drawing  sync.WaitGroup

	mu      sync.Mutex
	step    string
	share   float64 // of the step, from 0 to 1; 0 if unknown
	records int
	shown   bool
}

// Start begins with a step, such as "Reading usage.csv". The caller must call [Line.Stop].
func Start(terminal io.Writer, width int, step string) *Line {
	ctx, cancel := context.WithCancel(context.Background())
	l := &Line{terminal: terminal, width: width, start: time.Now(), cancel: cancel, step: step}
	l.drawing.Go(func() {
		for pause := delay; task.Sleep(ctx, pause); pause = interval {
			l.change(l.draw)
		}
	})
	return l
}

// Stop erases the line for good. It may be called again.
func (l *Line) Stop() {
	if l != nil {
		l.cancel()
		l.drawing.Wait()
		l.change(l.erase)
	}
}

// Step goes on to another step.
func (l *Line) Step(step string) {
	l.change(func() { l.step, l.share, l.records = step, 0, 0 })
}

// Reach says which share of the step is done, from 0 to 1.
func (l *Line) Reach(share float64) { l.change(func() { l.share = min(share, 1) }) }

// CountRecord is for a step whose size is not known.
func (l *Line) CountRecord() { l.change(func() { l.records++ }) }

// Reader returns r, made to report how much of its size has been read. A pipe's size is 0.
func (l *Line) Reader(r io.Reader, size int64) io.Reader {
	if l == nil || size <= 0 {
		return r
	}
	return &reader{Reader: r, line: l, size: size}
}

type reader struct {
	io.Reader
	line       *Line
	read, size int64
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.read += int64(n)
	r.line.Reach(float64(r.read) / float64(r.size))
	return n, err
}

// Write passes whole lines of other text to the terminal, above the progress.
func (l *Line) Write(lines []byte) (n int, err error) {
	l.change(func() {
		l.erase()
		n, err = l.terminal.Write(lines)
	})
	return n, err
}

func (l *Line) change(do func()) {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		do()
	}
}

func (l *Line) draw() {
	figures := ": "
	if l.share > 0 {
		figures += strconv.Itoa(int(100*l.share)) + "%, "
	} else if l.records > 0 {
		figures += strconv.Itoa(l.records) + " records, "
	}
	figures += time.Since(l.start).Truncate(time.Second).String()
	// A line that wraps, or fills its last cell, cannot be erased.
	fmt.Fprint(l.terminal, eraseLine+table.Shorten(table.Printable(l.step)+figures, l.width-1))
	l.shown = true
}

func (l *Line) erase() {
	if l.shown {
		fmt.Fprint(l.terminal, eraseLine)
	}
	l.shown = false
}
