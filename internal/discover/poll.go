package discover

import (
	"context"
	"time"
)

// firstPollTimeout is how long the first inventory waits for [Options.Polls].
const firstPollTimeout = 3 * time.Second

// A poll is one of [Options.Polls].
type poll struct {
	run  Task
	busy chan struct{} // holds a token during a call
}

func (d *Discoverer) addPoll(run Task) { d.polls = append(d.polls, poll{run, make(chan struct{}, 1)}) }

// startPolls starts each poll whose last call has returned.
func (d *Discoverer) startPolls(ctx context.Context) {
	for _, p := range d.polls {
		select {
		case p.busy <- struct{}{}:
			go func() {
				p.run(ctx, d.changes.notify)
				<-p.busy
			}()
		default:
		}
	}
}

func (d *Discoverer) awaitPolls(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, firstPollTimeout)
	defer cancel()
	for _, p := range d.polls {
		select {
		case p.busy <- struct{}{}:
			<-p.busy
		case <-ctx.Done():
		}
	}
}
