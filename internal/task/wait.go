package task

import (
	"context"
	"time"
)

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Wake signals c, which has a buffer of one, unless a signal is already waiting.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Receive returns the next value of a channel, or the zero value once ctx has ended or the channel is closed.
func Receive[T any](ctx context.Context, values <-chan T) (next T) {
	select {
	case <-ctx.Done():
	case next = <-values:
	}
	return next
}
