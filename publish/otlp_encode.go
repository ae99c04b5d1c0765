package publish

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	collectorpb "go.opentelemetry.io/proto/slim/otlp/collector/metrics/v1"
	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/slim/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	"google.golang.org/protobuf/proto"

	"jiffymon/metric"
)

// otlpBatchBytes is the size past which a request takes no further container.
const otlpBatchBytes = 1 << 20

// An otlpEncoder turns snapshots into requests, with a resource for the node
// and one for each container. It encodes one resource at a time and reuses the
// messages. That works because concatenated protobuf messages decode as one.
type otlpEncoder struct {
	figures         selection
	configured      map[string]string // resource attributes
	node, container []otlpStream
	gpus            []gpuStream
	unavailable     *instrument

	// When the node booted, which may be unknown, and when the agent started.
	booted, started time.Time

	filled       []*instrument // those that the current resource has points of
	sums         *sumStore
	unknownStart []*sum // the streams that the latest request starts with an unknown start time
}

// An instrument is a metric whose points are replaced for each resource.
type instrument struct {
	metric *metricspb.Metric
	kind   instrumentKind
	points *[]*metricspb.NumberDataPoint
}

// An otlpStream gives at most one point for each resource.
type otlpStream struct {
	*instrument
	id         string
	attributes []*commonpb.KeyValue
	value      getter
	origin     origin // of a counter
}

func newOTLPEncoder(figures selection, attributes map[string]string, booted time.Time) *otlpEncoder {
	started := time.Now()
	return &otlpEncoder{
		figures:    figures,
		configured: attributes,
		node: otlpStreams("node", figures.node, nodeConventions,
			func(_ *metric.Container, s *metric.Snapshot) *metric.NodeMetrics { return &s.Node.Metrics }),
		container: otlpStreams("container", figures.container, containerConventions,
			func(c *metric.Container, _ *metric.Snapshot) *metric.ContainerMetrics { return &c.Metrics }),
		gpus:        gpuStreams(figures.gpu),
		unavailable: newInstrument("jiffymon.unavailable_figures", "", unavailableHelp, gauge),
		booted:      booted,
		started:     started,
		sums:        newSumStore(started),
	}
}

func otlpStreams[M any](
	scope string, defs []metric.Def[M], conventions []convention, figures func(*metric.Container, *metric.Snapshot) *M,
) []otlpStream {
	var streams []otlpStream
	instruments := map[string]*instrument{}
	for _, d := range defs {
		matches := slices.DeleteFunc(slices.Clone(conventions), func(c convention) bool { return c.key != d.Key })
		if !slices.ContainsFunc(matches, func(c convention) bool { return c.derive == nil }) {
			own := convention{name: "jiffymon." + scope + "." + d.Key, unit: ucum(d.Unit), kind: gauge}
			if d.Kind == metric.Counter {
				own.kind = counter
			}
			matches = append(matches, own)
		}
		for _, c := range matches {
			if instruments[c.name] == nil {
				instruments[c.name] = newInstrument(c.name, c.unit, cmp.Or(c.help, d.Help), c.kind)
			}
			if c.derive == nil {
				c.derive = func(c *metric.Container, s *metric.Snapshot) metric.Value { return d.Get(figures(c, s)) }
			}
			key, value, _ := strings.Cut(c.attribute, "=")
			streams = append(streams, otlpStream{
				instruments[c.name], c.name + " " + c.attribute, keyValues(map[string]string{key: value}), c.derive, originOf(scope, d.Key),
			})
		}
	}
	return streams
}

func newInstrument(name, unit, help string, kind instrumentKind) *instrument {
	m := &metricspb.Metric{Name: name, Unit: unit, Description: help}
	if kind == gauge {
		data := &metricspb.Gauge{}
		m.Data = &metricspb.Metric_Gauge{Gauge: data}
		return &instrument{m, kind, &data.DataPoints}
	}
	data := &metricspb.Sum{
		AggregationTemporality: metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE,
		IsMonotonic:            kind == counter,
	}
	m.Data = &metricspb.Metric_Sum{Sum: data}
	return &instrument{m, kind, &data.DataPoints}
}

// requests yields the bodies that together hold s.
func (e *otlpEncoder) requests(s *metric.Snapshot) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		e.sums.begin(s)
		e.unknownStart = e.unknownStart[:0]
		node := nodeAttributes(&s.Node, e.configured)
		e.addStreams(e.node, &metric.Container{}, node, s)
		e.addGPUs(s)
		e.figures.countUnavailable(s, func(scope, key string, r metric.Reason, n int) {
			attributes := keyValues(map[string]string{"scope": scope, "figure": key, "reason": r.String()})
			e.add(e.unavailable, float64(n), attributes, e.started.UnixNano(), s.Time.UnixNano())
		})
		body, err := e.appendResource(nil, node)

		for i := 0; i < len(s.Containers) && err == nil; i++ {
			if len(body) >= otlpBatchBytes {
				if !yield(body, nil) {
					return
				}
				// The transport may still be reading the last body.
				body, e.unknownStart = make([]byte, 0, cap(body)), e.unknownStart[:0]
			}
			attributes := containerAttributes(&s.Containers[i], s.Node.Name, node)
			e.addStreams(e.container, &s.Containers[i], attributes, s)
			body, err = e.appendResource(body, attributes)
		}
		if err != nil || len(body) > 0 {
			yield(body, err)
		}
	}
}

// markLost records that the latest request may not have arrived. Only a stream's first
// point tells the receiver that its start is unknown, so such streams start again.
func (e *otlpEncoder) markLost() {
	for _, s := range e.unknownStart {
		s.Last = math.Inf(1) // as if the counter fell
	}
}

// addStreams adds the points of a container. The zero container stands for the node.
func (e *otlpEncoder) addStreams(streams []otlpStream, c *metric.Container, attributes map[string]string, s *metric.Snapshot) {
	resource, started, now := hashAttributes(attributes), cmp.Or(startOf(c), e.started.UnixNano()), s.Time.UnixNano()
	for _, stream := range streams {
		v, ok := stream.value(c, s).Float()
		if !ok {
			continue
		}
		start := started
		if stream.kind == counter {
			owner, began := sumOwner{Container: c.ID}, int64(0)
			switch stream.origin {
			case fromBoot:
				began = unixNano(e.booted)
			case fromAgent:
				began = e.started.UnixNano()
			case fromContainer:
				began = e.sums.counterStart(c)
			case fromDiscovery:
				began = max(startOf(c), e.started.UnixNano())
			case fromNetworkNamespace:
				owner = e.sums.networkOwner(c)
			}
			sent := e.sums.of(owner, stream.id)
			if start, v = sent.next(resource, began, now, v); start == now {
				e.unknownStart = append(e.unknownStart, sent)
			}
		}
		e.add(stream.instrument, v, stream.attributes, start, now)
	}
}

// add adds a point to the current resource.
func (e *otlpEncoder) add(in *instrument, v float64, attributes []*commonpb.KeyValue, start, now int64) {
	if len(*in.points) == 0 {
		e.filled = append(e.filled, in)
	}
	*in.points = append(*in.points, &metricspb.NumberDataPoint{
		Attributes:        attributes,
		StartTimeUnixNano: uint64(min(start, now)), // the clock may have stepped back
		TimeUnixNano:      uint64(now),
		Value:             &metricspb.NumberDataPoint_AsDouble{AsDouble: v},
	})
}

// appendResource encodes the points added since its last call, if there are any.
func (e *otlpEncoder) appendResource(body []byte, attributes map[string]string) ([]byte, error) {
	if len(e.filled) == 0 {
		return body, nil
	}
	// With a version in the scope, an upgrade would make every stream a new one.
	scope := &metricspb.ScopeMetrics{Scope: &commonpb.InstrumentationScope{Name: "jiffymon"}, Metrics: make([]*metricspb.Metric, len(e.filled))}
	for i, in := range e.filled {
		scope.Metrics[i] = in.metric
	}
	body, err := proto.MarshalOptions{}.MarshalAppend(body, &collectorpb.ExportMetricsServiceRequest{
		ResourceMetrics: []*metricspb.ResourceMetrics{{
			Resource:     &resourcepb.Resource{Attributes: keyValues(attributes)},
			ScopeMetrics: []*metricspb.ScopeMetrics{scope},
		}},
	})
	for _, in := range e.filled {
		*in.points = (*in.points)[:0]
	}
	e.filled = e.filled[:0]
	return body, err
}

func keyValues(attributes map[string]string) []*commonpb.KeyValue {
	var list []*commonpb.KeyValue
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		if attributes[key] == "" {
			continue
		}
		value := &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: attributes[key]}}
		if key == imageTags {
			value = &commonpb.AnyValue{Value: &commonpb.AnyValue_ArrayValue{
				ArrayValue: &commonpb.ArrayValue{Values: []*commonpb.AnyValue{value}},
			}}
		}
		list = append(list, &commonpb.KeyValue{Key: key, Value: value})
	}
	return list
}
