package report

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"jiffymon/metric"
)

const (
	// pageSize is the number of records that an agent is asked for at a time.
	pageSize = 1000
	// An agent returns fewer records if they are large, but at least minFullPage
	// unless it has no more.
	minFullPage = 16
)

// An API decodes the answer of a route of an agent's JSON API.
type API interface {
	Get(ctx context.Context, route string, parameters url.Values, answer any) error
}

// Agent returns the source of an agent's records.
func Agent(ctx context.Context, api API) Source {
	return func(visit func(*metric.Record) error) error {
		for cursor := uint64(0); ; {
			var page struct {
				Finished []metric.Record `json:"finished"`
			}
			query := url.Values{"after": {strconv.FormatUint(cursor, 10)}, "limit": {strconv.Itoa(pageSize)}}
			if err := api.Get(ctx, "finished", query, &page); err != nil {
				return err
			}
			if page.Finished == nil {
				return errors.New("the answer is not that of an agent")
			}
			for i := range page.Finished {
				rec := &page.Finished[i]
				if rec.Seq <= cursor {
					return fmt.Errorf("it gave record %d after record %d", rec.Seq, cursor)
				}
				if err := visit(rec); err != nil {
					return err
				}
				cursor = rec.Seq
			}
			// Waiting for an empty page might never end on a busy node.
			if len(page.Finished) < minFullPage {
				return nil
			}
		}
	}
}

// Running returns the records so far of an agent's running containers.
func Running(ctx context.Context, api API) ([]metric.Record, error) {
	var answer struct {
		Running []metric.Record `json:"running"`
	}
	err := api.Get(ctx, "running", nil, &answer)
	return answer.Running, err
}
