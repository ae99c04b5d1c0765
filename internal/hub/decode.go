package hub

import (
	"reflect"
	"strings"
	"time"

	"github.com/go-faster/jx"

	"jiffymon/metric"
)

var (
	nodeFigures  = byKey(metric.NodeCatalogue())
	usageFigures = byKey(metric.UsageCatalogue())
	structFields = byJSONName(metric.Heartbeat{}, metric.Node{}, metric.App{}, metric.Window{}, metric.Summary{}, metric.Finding{})
)

func byKey[M any](catalogue metric.Catalogue[M]) map[string]*metric.Def[M] {
	defs := map[string]*metric.Def[M]{}
	for d := range catalogue.All() {
		defs[d.Key] = &d
	}
	return defs
}

// byJSONName returns, for the type of each struct, its field indexes by JSON name.
func byJSONName(structs ...any) map[reflect.Type]map[string]int {
	indexes := map[reflect.Type]map[string]int{}
	for _, s := range structs {
		t := reflect.TypeOf(s)
		indexes[t] = map[string]int{}
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				indexes[t][name] = field.Index[0]
			}
		}
	}
	return indexes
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
	err := document(&d.json, func(key []byte) error { return d.member(reflect.ValueOf(h).Elem(), key) })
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

// member reads one member of an object into the struct s.
func (d *decoder) member(s reflect.Value, key []byte) error {
	if i, ok := structFields[s.Type()][string(key)]; ok {
		return d.read(s.Field(i))
	}
	switch owner := s.Addr().Interface().(type) {
	case *metric.Node:
		return figuresMember(d, key, nodeFigures, &owner.Metrics)
	case *metric.App:
		return figuresMember(d, key, usageFigures, &owner.Metrics)
	}
	return d.json.Skip()
}

// read reads one value into v. A list reuses the memory that v has already.
func (d *decoder) read(v reflect.Value) (err error) {
	switch target := v.Addr().Interface().(type) {
	case *int:
		*target, err = d.json.Int()
	case *uint64:
		*target, err = d.json.UInt64()
	case *float64:
		var number metric.Value
		number, err = d.value()
		*target, _ = number.Float() // it is not null
	case *metric.Value:
		*target, err = d.value()
	case *bool:
		*target, err = d.json.Bool()
	case *string, *metric.Runtime, *metric.FindingKind:
		var text []byte
		text, err = d.json.StrBytes()
		d.texts.Write(text)
		v.SetString(d.texts.String()[d.texts.Len()-len(text):])
	case *time.Time:
		var text []byte
		if text, err = d.json.StrBytes(); err == nil {
			err = target.UnmarshalText(text)
		}
	case *[]metric.App, *[]metric.Window:
		err = d.list(v, metric.MaxHeartbeatApps)
	case *[]metric.Finding, *[]string:
		err = d.list(v, metric.MaxHeartbeatFindings)
	default:
		err = object(&d.json, func(key []byte) error { return d.member(v, key) })
	}
	return err
}

func (d *decoder) list(v reflect.Value, limit int) error {
	v.SetLen(0)
	return array(&d.json, limit, func() error {
		n := v.Len()
		v.Grow(1)
		v.SetLen(n + 1)
		v.Index(n).SetZero()
		return d.read(v.Index(n))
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

func (d *decoder) value() (v metric.Value, err error) {
	raw, err := d.json.Raw()
	if err == nil {
		err = v.UnmarshalJSON(raw)
	}
	return v, err
}
