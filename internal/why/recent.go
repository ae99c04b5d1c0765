package why

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"jiffymon/internal/diagnose"
	"jiffymon/metric"
)

// An API decodes the answer of a route of an agent's or a hub's JSON API.
type API interface {
	Get(ctx context.Context, route string, parameters url.Values, answer any) error
}

// Recent answers a question from the findings that a server has in memory: a hub, or an
// agent without history. The report is headed with name.
func Recent(ctx context.Context, api API, name string, q Question) (*diagnose.Report, error) {
	var answer struct {
		Findings []metric.Finding `json:"findings"`
		Total    *int             `json:"total"` // only a hub gives it
	}
	r := &diagnose.Report{Node: name, Since: q.Since, Until: cmp.Or(q.Until, time.Now()), Gaps: []diagnose.Gap{}}
	parameters := url.Values{"q": {q.About}, "since": {r.Since.Format(time.RFC3339Nano)}}
	if !q.Until.IsZero() {
		parameters.Set("until", q.Until.Format(time.RFC3339Nano))
	}
	if err := api.Get(ctx, "findings", parameters, &answer); err != nil {
		return nil, err
	} else if answer.Findings == nil {
		return nil, errors.New("the answer is not that of an agent or a hub")
	}
	if r.Findings = answer.Findings; answer.Total != nil {
		r.Omitted = *answer.Total - len(r.Findings)
		r.Notes = []string{"A hub has the findings that agents have sent it since it started, for up to a day. A node's own history has the rest."}
	} else {
		r.Findings = slices.DeleteFunc(r.Findings, func(f metric.Finding) bool {
			return f.End.Before(r.Since) || !q.Until.IsZero() && f.Start.After(q.Until) ||
				f.Container != "" && !strings.Contains(f.Container+"\n"+f.Name+"\n"+f.Queue+"/"+f.App+"/"+f.Name, q.About)
		})
		r.Notes = []string{"This agent keeps no history, so only its last 15 minutes are known. --state-dir gives it one."}
	}
	if q.About != "" && len(r.Findings) == 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("No finding names %.200q. Only findings were searched, so a misspelt name gives this answer too.", q.About))
	}
	slices.SortStableFunc(r.Findings, func(a, b metric.Finding) int { return a.Start.Compare(b.Start) })
	return r, nil
}
