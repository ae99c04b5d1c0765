package names

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"jiffymon/internal/httpclient"
	"jiffymon/metric"
)

// maxJobBytes holds an array of some 10,000 jobs. The last of them to start has the
// array's id, and for that scontrol shows them all.
const maxJobBytes = 16 << 20

var errNoSuchJob = errors.New("Slurm knows no such job")

type slurm struct {
	*directory
	scontrol, node string
	known          map[string]*entry // for Run's goroutine only
	failed         string            // likewise: the last job that could not be shown
}

// Slurm names jobs, and adds what each has reserved on a node. It runs scontrol once
// for each job, and never on a node that has none.
func Slurm(scontrol, node string, log *slog.Logger) Source {
	return &slurm{directory: newDirectory(metric.Slurm, "Slurm controller, through "+scontrol, log), scontrol: scontrol, node: node}
}

func (s *slurm) Run(ctx context.Context, changed func()) { s.poll(ctx, changed, s.fetch) }

func (s *slurm) Check(ctx context.Context) error {
	ids := s.ids(true)
	if len(ids) == 0 {
		return nil
	}
	_, err := s.show(ctx, ids[0])
	return err
}

func (s *slurm) fetch(ctx context.Context, ids []string) (_ map[string]*entry, err error) {
	index := make(map[string]*entry, len(ids))
	// The failure may have been that job's alone, so the others go first.
	after := slices.Index(ids, s.failed) + 1
	for _, id := range slices.Concat(ids[after:], ids[:after]) {
		// Every node asks the same controller, so after a failure the rest wait for the next round.
		if index[id] = s.known[id]; index[id] == nil && err == nil {
			if index[id], err = s.show(ctx, id); errors.Is(err, errNoSuchJob) {
				index[id], err = &entry{}, nil
			} else if err != nil {
				s.failed = id
			}
		}
	}
	s.known = index
	return index, err
}

func (s *slurm) show(ctx context.Context, id string) (*entry, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// Discovery gives only ids of letters and digits.
	cmd := exec.CommandContext(ctx, s.scontrol, "--details", "show", "job", strings.TrimPrefix(id, "job_"))
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "NOTIFY_SOCKET=") })
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	text, err := httpclient.ReadBody(stdout, maxJobBytes)
	if err != nil {
		cancel()
	}
	switch err = cmp.Or(err, cmd.Wait()); {
	case strings.Contains(stderr.String(), "Invalid job id"):
		return nil, errNoSuchJob
	case err != nil:
		return nil, fmt.Errorf("%w: %.200s", err, metric.Clean(strings.TrimSpace(stderr.String())))
	}
	return parseJob(string(text), strings.TrimPrefix(id, "job_"), s.node), nil
}

var (
	jobName    = regexp.MustCompile(`\AJobId=\S+(?: \w+=\S+)*? JobName=(.*)`)
	jobUser    = regexp.MustCompile(`(?m)^   UserId=([^(\s]+)\(`)
	jobAccount = regexp.MustCompile(`(?m)^   Priority=.* Account=(\S+) QOS=`)
	jobQueue   = regexp.MustCompile(`(?m)^   Partition=(\S+)`)
	jobShape   = regexp.MustCompile(`(?m)^   NumNodes=(\d+)\S* NumCPUs=\S+ NumTasks=(\d+)`)
	jobComment = regexp.MustCompile(`(?m)^   Comment=.*?` + metric.LabelWorkload + `=(\S+)`)
	jobShare   = regexp.MustCompile(`(?m)^     Nodes=(\S+) CPU_IDs=([\d,-]+) Mem=(\d+) GRES(?:_IDX)?=(\S*)`)
	jobGPUs    = regexp.MustCompile(`(?:^|,)gpu(?::[^:(,]+)?:(\d+)`)
)

// parseJob reads the output of scontrol. That has no quoting, so a job's name can
// imitate the lines around it. If there seem to be two users, nothing is believed.
func parseJob(text, id, node string) *entry {
	if len(slices.Compact(jobUser.FindAllString(text, -1))) != 1 {
		return &entry{}
	}
	if at := strings.Index("\n\n"+text, "\n\nJobId="+id+" "); at >= 0 {
		text, _, _ = strings.Cut(text[at:], "\n\nJobId=")
	}
	first := func(pattern *regexp.Regexp) string {
		if m := pattern.FindStringSubmatch(text); m != nil && m[1] != "(null)" {
			return strings.Clone(metric.Clean(m[1]))
		}
		return ""
	}
	tasks := ""
	if m := jobShape.FindStringSubmatch(text); m != nil {
		nodes := max(1, atoi(m[1]))
		tasks = strconv.Itoa((atoi(m[2]) + nodes - 1) / nodes)
	}
	e := &entry{user: first(jobUser), queue: first(jobQueue), labels: cleanLabels(
		metric.LabelAppName, first(jobName), metric.LabelAccount, first(jobAccount), metric.LabelWorkload, first(jobComment), metric.LabelTasksPerNode, tasks)}

	details, _, _ := strings.Cut(text, "\n   MinCPUsNode=") // what follows is the user's
	var shares []reservation
	short, _, _ := strings.Cut(node, ".")
	for _, m := range jobShare.FindAllStringSubmatch(details, -1) {
		if shares = append(shares, parseShare(m[2], m[3], m[4])); inHostList(m[1], node) || inHostList(m[1], short) {
			shares = shares[len(shares)-1:]
			break
		}
	}
	// Slurm may have another name for this node, which does not matter if all have the same.
	if shares = slices.Compact(shares); len(shares) == 1 {
		e.vcores, e.memory, e.gpus = shares[0].cpus, shares[0].memory, shares[0].gpus
	}
	return e
}

type reservation struct{ cpus, memory, gpus metric.Value }

func parseShare(cpuIDs, mebibytes, gres string) reservation {
	cpus, gpus := 0, 0
	for span := range strings.SplitSeq(cpuIDs, ",") {
		low, high, _ := strings.Cut(span, "-")
		cpus += max(0, atoi(high)-atoi(low)) + 1
	}
	for _, m := range jobGPUs.FindAllStringSubmatch(gres, -1) {
		gpus += atoi(m[1])
	}
	r := reservation{metric.Of(cpus), noRequest, noRequest}
	if size := atoi(mebibytes); size > 0 { // Slurm need not schedule memory
		r.memory = metric.Of(int64(size) << 20)
	}
	if gpus > 0 {
		r.gpus = metric.Of(gpus)
	} else if strings.Contains(gres, "shard") || strings.Contains(gres, "mps") || strings.Contains(gres, "gpu") {
		r.gpus = metric.Value{} // a part of unknown size
	}
	return r
}

// atoi gives 0 for what is not a number.
func atoi(text string) int {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0
	}
	return int(n)
}

var hostPattern = regexp.MustCompile(`(?:[^,\[]|\[[^\]]*\])+`)

// inHostList reports whether a list such as "gpu[01-04,09],login" has a host.
func inHostList(list, host string) bool {
	return slices.ContainsFunc(hostPattern.FindAllString(list, -1), func(pattern string) bool { return matchesHost(pattern, host) })
}

func matchesHost(pattern, host string) bool {
	prefix, rest, hasRange := strings.Cut(pattern, "[")
	host, ok := strings.CutPrefix(host, prefix)
	if !ok || !hasRange {
		return ok && host == ""
	}
	spans, rest, _ := strings.Cut(rest, "]")
	after := strings.TrimLeft(host, "0123456789")
	digits := host[:len(host)-len(after)]
	return slices.ContainsFunc(strings.Split(spans, ","), func(span string) bool {
		low, high, _ := strings.Cut(span, "-")
		n := atoi(digits)
		return digits == fmt.Sprintf("%0*d", len(low), n) && atoi(low) <= n && n <= atoi(cmp.Or(high, low))
	}) && matchesHost(rest, after)
}
