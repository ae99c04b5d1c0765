package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"jiffymon/metric"
)

// This file has the phrases that findings share.

// A finding is one that is being written.
type finding struct {
	metric.Finding
	who       string
	chief     string // the likeliest cause, which need not be a container
	sentences []string
}

func newFinding(kind metric.FindingKind, id *metric.Identity, start, end time.Time) *finding {
	return &finding{who: nameOf(id), Finding: metric.Finding{
		Kind: kind, Container: id.ID, Runtime: id.Runtime, Name: displayName(id), App: id.App, Queue: id.Queue, Start: start, End: end,
	}}
}

func (f *finding) say(format string, args ...any) {
	f.sentences = append(f.sentences, fmt.Sprintf(format, args...))
}

func (f *finding) finish() metric.Finding {
	f.Text = strings.Join(f.sentences, " ")
	return f.Finding
}

// period returns the finding's times, as in "03:10:05–03:14:20 UTC".
func (f *finding) period() string {
	start, end, layout := f.Start.Local(), f.End.Local(), time.TimeOnly
	if end.Sub(start) > 12*time.Hour {
		layout = "Jan 2 15:04"
	}
	return start.Format(layout) + "–" + end.Format(layout+" MST")
}

func (f *finding) accuse(id *metric.Identity) {
	if id.ID == "" {
		f.chief = cmp.Or(f.chief, "the work outside containers")
	} else if len(f.Culprits) < metric.MaxCulprits {
		f.chief = cmp.Or(f.chief, nameOf(id))
		f.Culprits, f.CulpritNames = append(f.Culprits, id.ID), append(f.CulpritNames, displayName(id))
	}
}

// sayWho names the culprits of an episode, with the evidence against each. The phrase
// where says what they shared with the victim.
func (f *finding) sayWho(e *episode, v verdict, where func(*track) string) {
	for _, u := range v.culprits[:min(len(v.culprits), metric.MaxCulprits)] {
		f.accuse(&u.track.Identity)
		name, use := u.name(), amount(e.resource, e.mean(u))
		switch {
		case e.rose(u) && u.before == 0 && e.start.Sub(u.track.born) < 3*windowLength:
			if lived := f.End.Sub(u.track.born).Seconds(); (e.resource == cpuUse || e.resource == ioUse) && lived >= 1 && lived < e.weighed {
				use = amount(e.resource, u.sum/lived)
			}
			f.say("%s started at %s and used %s %s.", name, u.track.born.Local().Format(time.TimeOnly), use, where(u.track))
		case e.rose(u):
			f.say("%s rose from %s to %s %s as it began.", name, amount(e.resource, u.before), use, where(u.track))
		default:
			f.say("%s used %s %s.", name, use, where(u.track))
		}
	}
	own := amount(e.resource, e.mean(&e.victim))
	switch {
	case e.victim.track.ID == "":
	case v.culprits != nil:
		f.say("%s used %s.", f.who, own)
	case v.others == nil:
		f.say("%s used %s, and no neighbour used much.", f.who, own)
	case v.dominant:
		f.say("%s used the most itself: %s.", f.who, own)
	case math.IsNaN(e.victim.before):
		f.say("It used %s, beside %s. The time before it began was not examined, so no neighbour is named.", own, e.list(v.others))
	case v.newcomer:
		f.say("It began when its own use rose to %s, beside %s.", own, e.list(v.others))
	default:
		f.say("No neighbour stands out. It used %s, beside %s.", own, e.list(v.others))
	}
}

func (u *user) name() string {
	if u.track.ID == "" {
		return "Work outside any container"
	}
	if u.process.name != "" {
		return fmt.Sprintf("%s (%s, pid %d)", nameOf(&u.track.Identity), shorten(u.process.name), u.process.pid)
	}
	return nameOf(&u.track.Identity)
}

func (e *episode) list(users []*user) string {
	var items []string
	for _, u := range users[:min(len(users), metric.MaxCulprits)] {
		name := nameOf(&u.track.Identity)
		if u.track.ID == "" {
			name = "work outside any container"
		}
		items = append(items, name+" with "+amount(e.resource, e.mean(u)))
	}
	return strings.Join(items, " and ")
}

// target returns whom advice to limit or move should name.
func (f *finding) target() string { return cmp.Or(f.chief, "its neighbours") }

// displayName may join two names, which together can be too long for one.
func displayName(id *metric.Identity) string {
	if name := id.DisplayName(); metric.Printable(name) {
		return name
	}
	return id.ID
}

func nameOf(id *metric.Identity) string {
	if id.ID == "" {
		return "The node"
	}
	return shorten(displayName(id))
}

// shorten keeps a text within [metric.MaxFindingText], whatever the names in it.
func shorten(name string) string {
	const half = 80
	if len(name) <= 2*half+len("…") {
		return name
	}
	return strings.ToValidUTF8(name[:half]+"…"+name[len(name)-half:], "")
}

// rounded gives two significant digits, or all that are before the point.
func rounded(f float64) string {
	if f >= 10 {
		return strconv.FormatFloat(f, 'f', 0, 64)
	}
	twoDigits, _ := strconv.ParseFloat(strconv.FormatFloat(math.Round(f*100)/100, 'g', 2, 64), 64)
	return strconv.FormatFloat(twoDigits, 'f', -1, 64)
}

func counted(f float64, noun string) string {
	if rounded(f) != "1" {
		noun += "s"
	}
	return rounded(f) + " " + noun
}

func percent(share float64) string { return rounded(100*share) + "%" }

func size(bytes float64) string {
	unit := "bytes"
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if bytes >= 1024 {
			bytes, unit = bytes/1024, next
		}
	}
	return rounded(bytes) + " " + unit
}

func amount(r resource, f float64) string {
	switch r {
	case cpuUse:
		return counted(f, "core")
	case memoryUse, chargeUse:
		return size(f)
	case ioUse:
		return size(f) + "/s"
	}
	return counted(math.Round(f), "thread")
}

func duration(seconds float64) string {
	switch {
	case seconds < 120:
		return counted(math.Round(seconds), "second")
	case seconds < 2*3600:
		return counted(math.Round(seconds/60), "minute")
	}
	return counted(math.Round(seconds/3600), "hour")
}

// describe returns a phrase such as "its own limit of 2 GiB".
func (l limit) describe(noun string, r resource) string {
	extent := ""
	if l.size > 0 {
		extent = " of " + amount(r, l.size)
	}
	if l.shared {
		return fmt.Sprintf("the %s%s on %s", noun, extent, shorten(l.cgroup))
	}
	return "its own " + noun + extent
}

// raise returns advice to raise a limit, with the setting of the container's runtime.
func (l limit) raise(noun string, r resource, runtime metric.Runtime) string {
	if l.shared {
		return fmt.Sprintf("Raise the %s on %s", noun, shorten(l.cgroup))
	}
	settings := map[metric.Runtime][resources]string{
		metric.Kubernetes: {"resources.limits.cpu", "resources.limits.memory", "", "the kubelet's podPidsLimit"},
		metric.Docker:     {"--cpus", "--memory", "", "--pids-limit"},
		metric.Podman:     {"--cpus", "--memory", "", "--pids-limit"},
		metric.Systemd:    {"CPUQuota=", "MemoryMax=", "", "TasksMax="},
		metric.Slurm:      {"--cpus-per-task", "--mem"},
		metric.YARN:       {"the container's vcores", "the container's memory request"},
		metric.Nomad:      {"resources.cpu", "resources.memory"},
	}
	if setting := settings[runtime][r]; setting != "" {
		return fmt.Sprintf("Raise that %s (%s)", noun, setting)
	}
	return "Raise that " + noun
}
