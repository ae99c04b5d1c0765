// Package task runs the goroutines of a command, and stops them together.
package task

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// stopTimeout is how long a stuck task may delay the exit.
const stopTimeout = 15 * time.Second

// A Group is a set of tasks. The first task to fail stops the others.
type Group struct {
	ctx     context.Context
	tasks   *errgroup.Group
	closers []func() error
}

// Run calls main with a new group, and with a context that also ends when a task
// fails. When main returns, Run stops the tasks, waits for them and calls the
// closers. It returns the errors of main, the first failed task and the closers.
func Run(ctx context.Context, main func(context.Context, *Group) error) error {
	ctx, stop := context.WithCancel(ctx)
	g := &Group{}
	g.tasks, g.ctx = errgroup.WithContext(ctx)
	err := main(g.ctx, g)
	stop()

	stopped := make(chan error, 1)
	go func() { stopped <- g.tasks.Wait() }()
	select {
	case failure := <-stopped:
		err = errors.Join(err, failure)
	case <-time.After(stopTimeout):
		// Skip the closers: the stuck task may still use what they close.
		return errors.Join(err, fmt.Errorf("a task did not stop within %v", stopTimeout))
	}
	for _, closer := range slices.Backward(g.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// Go starts a task that cannot fail. It must return soon after its context ends.
func (g *Group) Go(task func(context.Context)) {
	g.GoErr(func(ctx context.Context) error {
		task(ctx)
		return nil
	})
}

// GoErr is [Group.Go] for a task that can fail.
func (g *Group) GoErr(task func(context.Context) error) {
	g.tasks.Go(func() error {
		if err := task(g.ctx); g.ctx.Err() == nil || !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	})
}

// AtExit adds a closer. Closers run in reverse order, after every task has
// returned. Only the goroutine that runs main may call AtExit.
func (g *Group) AtExit(closer func() error) { g.closers = append(g.closers, closer) }
