package task

import (
	"bytes"
	"context"
	"errors"
	"testing"
)

func TestGroupStopsAtTheFirstFailureAndClosesLast(t *testing.T) {
	var order bytes.Buffer
	failure := errors.New("failure")
	err := Run(t.Context(), func(ctx context.Context, g *Group) error {
		g.AtExit(func() error { order.WriteString("3"); return nil })
		g.AtExit(func() error { order.WriteString("2"); return nil })
		g.GoErr(func(ctx context.Context) error { <-ctx.Done(); order.WriteString("1"); return ctx.Err() })
		g.GoErr(func(context.Context) error { return failure })
		<-ctx.Done()
		return nil
	})
	if !errors.Is(err, failure) || errors.Is(err, context.Canceled) || order.String() != "123" {
		t.Errorf("got %v, in the order %s", err, &order)
	}
}
