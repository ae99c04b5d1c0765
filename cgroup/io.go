package cgroup

import (
	"bytes"
	"slices"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// maxDevices bounds the block devices of one group.
const maxDevices = 4096

func (g *Group) readIO(r *Reader) {
	io := &g.stats.IO
	io.Devices = io.Devices[:0]
	v2 := g.fs.home(blkio) == unified
	var err error
	if v2 {
		err = g.read(r, ioBytesFile, unified, "io.stat", io.parseV2)
	} else {
		err = g.readV1IO(r, ioBytesFile, "blkio.throttle.io_service_bytes_recursive", (*Device).bytes)
	}
	if err == nil {
		io.Devices = slices.DeleteFunc(io.Devices, func(d Device) bool { return !d.ReadBytes.Add(d.WriteBytes).Available() })
		err = g.traffic.add(io, g.fs.disks, &r.stacks)
	}

	// Some kernels count v1 traffic only in cgroups that have a throttle rule,
	// so zeros prove nothing until a row has moved.
	if err == nil && !v2 && io.ReadBytes.Add(io.WriteBytes) == metric.Of(0) {
		err = errNoFile
	}
	if err != nil {
		absent := metric.Absent(kernel.Reason(err))
		*io = IO{ReadBytes: absent, WriteBytes: absent, Devices: io.Devices[:0]}
	} else if !v2 {
		// On failure the devices' operation counts stay unavailable.
		_ = g.readV1IO(r, ioOperationsFile, "blkio.throttle.io_serviced_recursive", (*Device).operations)
	}
}

// columns picks the two figures of a device that a v1 file holds.
type columns func(*Device) (read, write *metric.Value)

func (d *Device) bytes() (read, write *metric.Value)      { return &d.ReadBytes, &d.WriteBytes }
func (d *Device) operations() (read, write *metric.Value) { return &d.Reads, &d.Writes }

// readV1IO reads a recursive file. Before Linux 4.16 there is none, and it adds
// up the plain files of the subtree.
func (g *Group) readV1IO(r *Reader, slot file, name string, fields columns) error {
	parse := func(data []byte) bool { return g.stats.IO.parseV1(data, fields) }
	err := g.read(r, slot, blkio, name, parse)
	if err == nil || !kernel.Absent(err) || g.dirs[blkio] == "" {
		return err
	}
	name = name[:len(name)-len("_recursive")]
	if err := g.fs.root.ReadList(&g.files[slot], g.dirs[blkio], name, &r.buf, parse); err != nil {
		return err
	}
	return r.descend(g.dirs[blkio], 0, func(dir string) error { return g.readOptional(r, dir, name, parse) })
}

// parseV2 parses lines such as "8:0 rbytes=1 wbytes=2 rios=3 wios=4". A device
// without traffic may have other keys only, or share a line with the next. One
// that is being removed is called "(unknown)", and is skipped like any other
// row that makes no sense.
func (io *IO) parseV2(data []byte) bool {
	var name []byte
	understood := len(bytes.TrimSpace(data)) == 0
	for word, rest := kernel.Word(data); len(word) > 0; word, rest = kernel.Word(rest) {
		key, number, isPair := bytes.Cut(word, []byte("="))
		if !isPair {
			name = word
			continue
		}
		value := kernel.Count(number).Value()
		if new(Device).field(key) == nil || !value.Available() {
			continue
		}
		d, room := io.device(name)
		if !room {
			return false
		}
		if understood = true; d != nil {
			*d.field(key) = value
		}
	}
	_, _, named := parseDevice(name)
	return understood || named && !bytes.Contains(data, []byte("bytes="))
}

func (d *Device) field(key []byte) *metric.Value {
	switch string(key) {
	case "rbytes":
		return &d.ReadBytes
	case "wbytes":
		return &d.WriteBytes
	case "rios":
		return &d.Reads
	case "wios":
		return &d.Writes
	}
	return nil
}

// parseV1 adds lines such as "8:0 Read 4096" to the devices. It skips the
// closing "Total 4096", and rows that make no sense.
func (io *IO) parseV1(data []byte, fields columns) bool {
	understood := len(bytes.TrimSpace(data)) == 0
	for line := range bytes.Lines(data) {
		name, rest := kernel.Word(line)
		operation, rest := kernel.Word(rest)
		number, _ := kernel.Word(rest)
		value := kernel.Count(number).Value()
		understood = understood || value.Available() || string(name) == "Total"
		if !value.Available() {
			continue
		}
		d, room := io.device(name)
		if !room {
			return false
		}
		if d == nil {
			continue
		}
		switch read, write := fields(d); string(operation) {
		case "Read":
			*read = read.Add(value).Or(value)
		case "Write":
			*write = write.Add(value).Or(value)
		}
	}
	return understood
}

// device finds or adds the device with a name such as "8:0". It is nil for any
// other name, or if there is no room.
func (io *IO) device(name []byte) (_ *Device, room bool) {
	major, minor, ok := parseDevice(name)
	if !ok {
		return nil, true
	}
	for i, d := range slices.Backward(io.Devices) {
		if d.Major == major && d.Minor == minor {
			return &io.Devices[i], true
		}
	}
	if len(io.Devices) == maxDevices {
		return nil, false
	}
	io.Devices = append(io.Devices, Device{Major: major, Minor: minor})
	return &io.Devices[len(io.Devices)-1], true
}

func parseDevice(name []byte) (major, minor int, ok bool) {
	first, second, _ := bytes.Cut(name, []byte(":"))
	major, majorOK := kernel.Int(first)
	minor, minorOK := kernel.Int(second)
	return major, minor, majorOK && minorOK
}
