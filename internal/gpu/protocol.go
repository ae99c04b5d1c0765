package gpu

import (
	"bufio"
	"encoding/json"
	"io"
	"strconv"

	"jiffymon/metric"
)

// This file is what the agent and the helper say to each other. The helper writes
// a message when it is ready, and one more for each line that it reads. It ends
// after a message that has a fault, and when its input is closed.

// protocolVersion changes when the meaning of a message does. An upgrade replaces
// the helper on disk while the old agent still runs.
const protocolVersion = 1

// DetachFlag makes the helper leave its work to a copy of itself, and exit.
const DetachFlag = "--detach"

// A message is one line of JSON.
type message struct {
	Version int      `json:"version"`
	Devices []Device `json:"devices,omitempty"`
	Fault   *Fault   `json:"fault,omitempty"`
}

// A Driver is what the helper reads.
type Driver interface {
	Open() *Fault
	Read() ([]Device, *Fault)
}

// Serve is the helper's side. It returns as soon as in ends, even if a call to the
// driver hangs, so the helper never outlives its agent.
func Serve(in io.Reader, out io.Writer, driver Driver) error {
	requests, done := make(chan struct{}, 1), make(chan error, 2)
	go func() {
		lines := bufio.NewScanner(in)
		for lines.Scan() {
			requests <- struct{}{}
		}
		done <- lines.Err()
	}()
	go func() { done <- answer(requests, json.NewEncoder(out), driver) }()
	return <-done
}

func answer(requests <-chan struct{}, out *json.Encoder, driver Driver) error {
	m := message{Version: protocolVersion, Fault: driver.Open()}
	for {
		if err := out.Encode(&m); err != nil || m.Fault != nil {
			return err
		}
		<-requests
		m.Devices, m.Fault = driver.Read()
	}
}

// A figure is a value that keeps its reason in JSON: it is the text of either.
type figure metric.Value

func (f *figure) MarshalText() ([]byte, error) { return []byte(metric.Value(*f).String()), nil }

func (f *figure) UnmarshalText(text []byte) error {
	if n, err := strconv.ParseFloat(string(text), 64); err == nil {
		*f = figure(metric.Of(n))
		return nil
	}
	var reason metric.Reason
	err := reason.UnmarshalText(text)
	*f = figure(metric.Absent(reason))
	return err
}

func (d *Device) fields() any {
	return &struct {
		GPU       *metric.GPU `json:"gpu"`
		Listed    *figure     `json:"listed"`
		Processes *[]Process  `json:"processes"`
	}{&d.GPU, (*figure)(&d.Listed), &d.Processes}
}

// MarshalJSON implements [json.Marshaler].
func (d *Device) MarshalJSON() ([]byte, error) { return json.Marshal(d.fields()) }

// UnmarshalJSON implements [json.Unmarshaler].
func (d *Device) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, d.fields()) }

func (p *Process) fields() any {
	return &struct {
		PID         *int    `json:"pid"`
		Percent     *figure `json:"percent"`
		MemoryBytes *figure `json:"memory_bytes"`
	}{&p.PID, (*figure)(&p.Percent), (*figure)(&p.MemoryBytes)}
}

// MarshalJSON implements [json.Marshaler].
func (p *Process) MarshalJSON() ([]byte, error) { return json.Marshal(p.fields()) }

// UnmarshalJSON implements [json.Unmarshaler].
func (p *Process) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, p.fields()) }
