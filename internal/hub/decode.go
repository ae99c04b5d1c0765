package hub

import (
	"strings"

	"github.com/go-faster/jx"

	"jiffymon/metric"
)

var (
	nodeFigures  = byKey(metric.NodeCatalogue())
	usageFigures = byKey(metric.UsageCatalogue())
)

func byKey[M any](catalogue metric.Catalogue[M]) map[string]*metric.Def[M] {
	defs := map[string]*metric.Def[M]{}
	for d := range catalogue.All() {
		defs[d.Key] = &d
	}
	return defs
}

// A decoder reads heartbeats as encoding/json would, in a fraction of the time
// and with no garbage for each application or figure.
type decoder struct {
	json      jx.Decoder
	heartbeat metric.Heartbeat
	texts     strings.Builder // holds all the strings of the heartbeat
	seen      map[metric.AppKey]struct{}
}

// decode returns a heartbeat that has been checked. The next call overwrites it.
func (d *decoder) decode(data []byte) (*metric.Heartbeat, *refusal) {
	h := &d.heartbeat
	*h = metric.Heartbeat{Apps: h.Apps[:0], Node: metric.Node{Windows: h.Node.Windows[:0]}}
	size := d.texts.Len()
	d.texts.Reset()
	d.texts.Grow(size + size/8)

	d.json.ResetBytes(data)
	err := document(&d.json, d.heartbeatMember)
	// Another version may have another shape, so let Check report the version.
	if err != nil && (h.Version == 0 || h.Version == metric.HeartbeatVersion) {
		return nil, refuse(malformed, "malformed heartbeat: %.300s", metric.Clean(err.Error()))
	}
	if err := h.Check(); err != nil {
		return nil, refuse(invalid, "%v", err)
	}
	if d.seen == nil {
		d.seen = map[metric.AppKey]struct{}{}
	}
	clear(d.seen)
	for i := range h.Apps {
		if d.seen[h.Apps[i].Key()] = struct{}{}; len(d.seen) <= i {
			return nil, refuse(invalid, "application %.80q is listed twice", h.Apps[i].ID)
		}
	}
	return h, nil
}

func (d *decoder) heartbeatMember(key []byte) (err error) {
	h := &d.heartbeat
	switch string(key) {
	case "version":
		h.Version, err = d.json.Int()
	case "agent_id":
		h.AgentID, err = d.text()
	case "seq":
		h.Seq, err = d.json.UInt64()
	case "time":
		var text []byte
		if text, err = d.json.StrBytes(); err == nil {
			err = h.Time.UnmarshalText(text)
		}
	case "interval_seconds":
		h.IntervalSeconds, err = d.float()
	case "apps_omitted":
		h.AppsOmitted, err = d.json.Int()
	case "node":
		err = object(&d.json, d.nodeMember)
	case "apps":
		err = list(d, &h.Apps, d.appMember)
	default:
		err = d.json.Skip()
	}
	return err
}

func (d *decoder) nodeMember(key []byte) (err error) {
	n := &d.heartbeat.Node
	switch string(key) {
	case "name":
		n.Name, err = d.text()
	case "boot_id":
		n.BootID, err = d.text()
	case "kernel":
		n.Kernel, err = d.text()
	case "windows":
		err = list(d, &n.Windows, d.windowMember)
	default:
		err = figuresMember(d, key, nodeFigures, &n.Metrics)
	}
	return err
}

func (d *decoder) appMember(a *metric.App, key []byte) (err error) {
	switch string(key) {
	case "id":
		a.ID, err = d.text()
	case "runtime":
		var text string
		text, err = d.text()
		a.Runtime = metric.Runtime(text)
	case "queue":
		a.Queue, err = d.text()
	case "user":
		a.User, err = d.text()
	default:
		err = figuresMember(d, key, usageFigures, &a.Metrics)
	}
	return err
}

func (d *decoder) windowMember(w *metric.Window, key []byte) (err error) {
	switch string(key) {
	case "seconds":
		w.Seconds, err = d.json.Int()
	case "cpu_total_cores_percent":
		err = d.summary(&w.CPU)
	case "memory_used_percent":
		err = d.summary(&w.Memory)
	default:
		err = d.json.Skip()
	}
	return err
}

func (d *decoder) summary(s *metric.Summary) error {
	return object(&d.json, func(key []byte) (err error) {
		switch string(key) {
		case "coverage":
			s.Coverage, err = d.float()
		case "mean":
			s.Mean, err = d.value()
		case "stddev":
			s.StdDev, err = d.value()
		case "p50":
			s.P50, err = d.value()
		case "p95":
			s.P95, err = d.value()
		case "p99":
			s.P99, err = d.value()
		case "max":
			s.Max, err = d.value()
		default:
			err = d.json.Skip()
		}
		return err
	})
}

// figuresMember reads "metrics" or "unavailable" into m, and skips any other
// member. A number beats a reason, whichever comes first.
func figuresMember[M any](d *decoder, member []byte, defs map[string]*metric.Def[M], m *M) error {
	numbers := string(member) == "metrics"
	if !numbers && string(member) != "unavailable" {
		return d.json.Skip()
	}
	return object(&d.json, func(key []byte) error {
		def := defs[string(key)]
		if def == nil {
			return d.json.Skip()
		}
		if numbers {
			v, err := d.value()
			def.Set(m, v.Or(def.Get(m)))
			return err
		}
		var reason metric.Reason
		text, err := d.json.StrBytes()
		if err == nil {
			err = reason.UnmarshalText(text)
		}
		def.Set(m, metric.Absent(reason).Or(def.Get(m)))
		return err
	})
}

// list reads an array of objects into the memory that items has already.
func list[T any](d *decoder, items *[]T, member func(item *T, key []byte) error) error {
	var zero T
	*items = (*items)[:0]
	return array(&d.json, metric.MaxHeartbeatApps, func() error {
		*items = append(*items, zero)
		item := &(*items)[len(*items)-1]
		return object(&d.json, func(key []byte) error { return member(item, key) })
	})
}

func (d *decoder) text() (string, error) {
	text, err := d.json.StrBytes()
	start := d.texts.Len()
	d.texts.Write(text)
	return d.texts.String()[start:], err
}

func (d *decoder) value() (v metric.Value, err error) {
	raw, err := d.json.Raw()
	if err == nil {
		err = v.UnmarshalJSON(raw)
	}
	return v, err
}

func (d *decoder) float() (float64, error) {
	v, err := d.value()
	f, _ := v.Float() // it is not null
	return f, err
}
