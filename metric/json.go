package metric

import (
	"encoding/json"
	"fmt"
)

// In JSON a set of figures is two members of its owner: "metrics", with a
// number or null for every key, and "unavailable", with the reason for each
// null. Keys that this release does not know are ignored, and keys that the
// writer did not know read as unsupported. So do the GPU figures that a record or
// a heartbeat's application leaves out, when it has none.

// Marshal encodes owner, which must give an object with at least one member,
// and adds the figures m to it.
func (c Catalogue[M]) Marshal(owner any, m *M) ([]byte, error) {
	b, err := json.Marshal(owner)
	if err != nil {
		return nil, err
	}
	b = append(b[:len(b)-1], `,"metrics":{`...)
	for i := range c.defs {
		b = c.defs[i].Get(m).appendJSON(appendKey(b, c.defs[i].Key))
	}
	b = append(b, `},"unavailable":{`...)
	for i := range c.defs {
		if r, absent := c.defs[i].Get(m).Reason(); absent {
			b = append(appendKey(b, c.defs[i].Key), '"')
			b = append(append(b, r.String()...), '"')
		}
	}
	return append(b, "}}"...), nil
}

func appendKey(b []byte, key string) []byte {
	if b[len(b)-1] != '{' {
		b = append(b, ',')
	}
	b = append(append(b, '"'), key...)
	return append(b, `":`...)
}

// figures receives the two members that Marshal adds.
type figures struct {
	Numbers map[string]Value  `json:"metrics"`
	Reasons map[string]Reason `json:"unavailable"`
}

// unmarshal decodes data into owner, which embeds f, and from there into m.
func (c Catalogue[M]) unmarshal(data []byte, owner any, f *figures, m *M) error {
	if err := json.Unmarshal(data, owner); err != nil {
		return fmt.Errorf("decode figures: %w", err)
	}
	for i := range c.defs {
		d := &c.defs[i]
		d.Set(m, Absent(f.Reasons[d.Key]).Or(f.Numbers[d.Key]))
	}
	return nil
}

// These have the fields of the originals without their methods.
type (
	plainNode      Node
	plainContainer Container
	plainRecord    Record
)

// MarshalJSON implements [json.Marshaler].
func (n Node) MarshalJSON() ([]byte, error) {
	return NodeCatalogue().Marshal((*plainNode)(&n), &n.Metrics)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (n *Node) UnmarshalJSON(data []byte) error {
	owner := struct {
		*plainNode
		figures
	}{plainNode: (*plainNode)(n)}
	return NodeCatalogue().unmarshal(data, &owner, &owner.figures, &n.Metrics)
}

// MarshalJSON implements [json.Marshaler].
func (c Container) MarshalJSON() ([]byte, error) {
	c.Labels = orEmpty(c.Labels)
	return ContainerCatalogue().Marshal((*plainContainer)(&c), &c.Metrics)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (c *Container) UnmarshalJSON(data []byte) error {
	owner := struct {
		*plainContainer
		figures
	}{plainContainer: (*plainContainer)(c)}
	return ContainerCatalogue().unmarshal(data, &owner, &owner.figures, &c.Metrics)
}

// MarshalJSON implements [json.Marshaler].
func (r Record) MarshalJSON() ([]byte, error) {
	r.Labels = orEmpty(r.Labels)
	return LifetimeCatalogue().withoutUnusedGPU(&r.Metrics).Marshal((*plainRecord)(&r), &r.Metrics)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (r *Record) UnmarshalJSON(data []byte) error {
	owner := struct {
		*plainRecord
		figures
	}{plainRecord: (*plainRecord)(r)}
	return LifetimeCatalogue().unmarshal(data, &owner, &owner.figures, &r.Metrics)
}

// orEmpty keeps "labels" an object for clients, never null.
func orEmpty(labels map[string]string) map[string]string {
	if labels == nil {
		return map[string]string{}
	}
	return labels
}
