package metric

import (
	"iter"
	"slices"
)

// A Kind says how a figure moves over time.
type Kind string

// The kinds of figure.
const (
	Gauge   Kind = "gauge"   // rises and falls
	Counter Kind = "counter" // never falls while its subject lives
)

// A Unit is what a figure counts.
type Unit string

// The units of figures.
const (
	Seconds     Unit = "seconds"
	Timestamp   Unit = "Unix seconds"
	Bytes       Unit = "bytes"
	Mebibytes   Unit = "MiB"
	ByteSeconds Unit = "byte-seconds"
	Percent     Unit = "percent"
	Cores       Unit = "cores"
	VCores      Unit = "vcores"
	Watts       Unit = "watts"
	Joules      Unit = "joules"
	Celsius     Unit = "°C"
	Hertz       Unit = "hertz"
	Number      Unit = "number"
	Boolean     Unit = "0 or 1"
)

// A Def defines one figure of the set M for every output.
type Def[M any] struct {
	Key  string
	Kind Kind
	Unit Unit
	Help string

	field func(*M) *Value
}

// Get returns the figure's value in m.
func (d *Def[M]) Get(m *M) Value { return *d.field(m) }

// Set sets the figure's value in m.
func (d *Def[M]) Set(m *M, v Value) { *d.field(m) = v }

// A Catalogue defines every figure of the set M, in the order of display.
type Catalogue[M any] struct{ defs []Def[M] }

// All yields a copy of each definition.
func (c Catalogue[M]) All() iter.Seq[Def[M]] { return slices.Values(c.defs) }

// Lookup finds a definition by its key.
func (c Catalogue[M]) Lookup(key string) (Def[M], bool) {
	for i := range c.defs {
		if c.defs[i].Key == key {
			return c.defs[i], true
		}
	}
	return Def[M]{}, false
}

// Absent returns a set in which every figure is unavailable for reason r.
func (c Catalogue[M]) Absent(r Reason) M {
	var m M
	for i := range c.defs {
		c.defs[i].Set(&m, Absent(r))
	}
	return m
}
