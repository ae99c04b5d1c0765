package publish

import (
	"io"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"jiffymon/metric"
)

// A familyWriter encodes one metric family at a time and reuses its memory for
// the next. A registry would hold, check and sort every series of a scrape at
// once, which at a thousand containers costs more than sampling them.
//
// It checks nothing: callers rely on a snapshot's unique ids and clean strings.
type familyWriter struct {
	encoder expfmt.Encoder
	family  dto.MetricFamily
	spare   []*series
	err     error // the first failure, after which nothing is written
}

// writeFamilies writes the families that build adds, and then the ready ones.
func writeFamilies(out io.Writer, format expfmt.Format, build func(*familyWriter), ready ...*dto.MetricFamily) error {
	// Every name is valid in the oldest syntax, so the encoder need not
	// copy each family in search of names to escape.
	w := &familyWriter{encoder: expfmt.NewEncoder(out, format.WithEscapingScheme(model.NoEscaping))}
	build(w)
	w.write(&w.family)
	for _, family := range ready {
		w.write(family)
	}
	return w.err
}

// A series is a dto.Metric with everything that it points to.
type series struct {
	metric  dto.Metric
	gauge   dto.Gauge
	counter dto.Counter
	value   float64
}

// begin writes the previous family and starts another.
func (w *familyWriter) begin(name, help string, kind metric.Kind) {
	w.write(&w.family)
	w.family.Name, w.family.Help = &name, &help
	w.family.Type = dto.MetricType_GAUGE.Enum()
	if kind == metric.Counter {
		w.family.Type = dto.MetricType_COUNTER.Enum()
	}
	w.family.Metric = w.family.Metric[:0]
}

// add adds a series to the family, unless v is unavailable.
func (w *familyWriter) add(v metric.Value, labels []*dto.LabelPair) {
	f, ok := v.Float()
	if !ok {
		return
	}
	n := len(w.family.Metric)
	if n == len(w.spare) {
		s := new(series)
		s.gauge.Value, s.counter.Value = &s.value, &s.value
		w.spare = append(w.spare, s)
	}
	s := w.spare[n]
	s.value, s.metric.Label = f, labels
	s.metric.Gauge, s.metric.Counter = &s.gauge, nil
	if w.family.GetType() == dto.MetricType_COUNTER {
		s.metric.Gauge, s.metric.Counter = nil, &s.counter
	}
	w.family.Metric = append(w.family.Metric, &s.metric)
}

// single adds a family of one series.
func (w *familyWriter) single(name, help string, kind metric.Kind, v metric.Value, labels ...string) {
	w.begin(name, help, kind)
	w.add(v, labelPairs(labels...))
}

func (w *familyWriter) write(family *dto.MetricFamily) {
	if w.err == nil && len(family.Metric) > 0 {
		w.err = w.encoder.Encode(family)
	}
}

// labelPairs takes names and values in turn, and points into its argument. It
// leaves out empty labels, which Prometheus treats as unset.
func labelPairs(list ...string) []*dto.LabelPair {
	n := 0
	for i := 1; i < len(list); i += 2 {
		if list[i] != "" {
			n++
		}
	}
	pairs, out := make([]dto.LabelPair, n), make([]*dto.LabelPair, 0, n)
	for i := 1; i < len(list); i += 2 {
		if list[i] != "" {
			pair := &pairs[len(out)]
			pair.Name, pair.Value = &list[i-1], &list[i]
			out = append(out, pair)
		}
	}
	return out
}
