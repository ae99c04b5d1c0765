package cgroup

import (
	"bytes"
	"slices"
	"syscall"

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
	switch row := g.row(r, kernel.PartIO, g.fs.home(blkio)); {
	case row != nil && row.Columns[kernel.IOUsed] == 0: // the files would list no device
		g.files[ioBytesFile].Close()
	case v2:
		err = g.read(r, ioBytesFile, unified, "io.stat", io.parseV2)
	default:
		err = g.readV1IO(r, ioBytesFile, "blkio.throttle.io_service_bytes_recursive", byteFigures)
	}
	if err == nil {
		io.Devices = slices.DeleteFunc(io.Devices, func(d Device) bool { return !d.ReadBytes.Add(d.WriteBytes).Available() })
		err = g.traffic.add(io, g.fs.disks, &r.stacks)
	}

	// Some kernels count v1 traffic only in cgroups that have a throttle rule,
	// so zeros prove nothing until a row has moved.
	if err == nil && !v2 && io.ReadBytes.Add(io.WriteBytes) == metric.Of(0) {
		err = syscall.ENOENT
	}
	if err != nil {
		absent := metric.Absent(kernel.Reason(err))
		*io = IO{ReadBytes: absent, WriteBytes: absent, Devices: io.Devices[:0]}
	} else if !v2 {
		// On failure the devices' operation counts stay unavailable.
		_ = g.readV1IO(r, ioOperationsFile, "blkio.throttle.io_serviced_recursive", operationFigures)
	}
}

// figure returns a device's figure by its place in io.stat: bytes read and written,
// and then reads and writes.
func (d *Device) figure(i int) *metric.Value {
	return [...]*metric.Value{&d.ReadBytes, &d.WriteBytes, &d.Reads, &d.Writes}[i]
}

// A v1 file holds two figures of each device, starting with one of these.
const byteFigures, operationFigures = 0, 2

// readV1IO reads a recursive file. Before Linux 4.16 there is none, and it adds
// up the plain files of the subtree.
func (g *Group) readV1IO(r *Reader, slot file, name string, first int) error {
	parse := func(data []byte) bool { return g.stats.IO.parseV1(data, first) }
	err := g.read(r, slot, blkio, name, parse)
	if !kernel.Absent(err) {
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
		i, value := slices.Index([]string{"rbytes", "wbytes", "rios", "wios"}, string(key)), parseCount(number)
		if i < 0 || !value.Available() {
			continue
		}
		understood = true
		if number, named := parseDevice(name); named {
			d := io.device(number)
			if d == nil {
				return false
			}
			*d.figure(i) = value
		}
	}
	_, named := parseDevice(name)
	return understood || named && !bytes.Contains(data, []byte("bytes="))
}

// parseV1 adds lines such as "8:0 Read 4096" to the devices. It skips the
// closing "Total 4096", and rows that make no sense.
func (io *IO) parseV1(data []byte, first int) bool {
	understood := len(bytes.TrimSpace(data)) == 0
	for line := range bytes.Lines(data) {
		name, rest := kernel.Word(line)
		operation, rest := kernel.Word(rest)
		number, _ := kernel.Word(rest)
		value := parseCount(number)
		understood = understood || value.Available() || string(name) == "Total"
		device, named := parseDevice(name)
		if !named || !value.Available() {
			continue
		}
		d := io.device(device)
		if d == nil {
			return false
		}
		if i := slices.Index([]string{"Read", "Write"}, string(operation)); i >= 0 {
			sum := d.figure(first + i)
			*sum = sum.Add(value).Or(value)
		}
	}
	return understood
}

// device finds or adds a device. It is nil if there is no room.
func (io *IO) device(number deviceNumber) *Device {
	for i, d := range slices.Backward(io.Devices) {
		if (deviceNumber{d.Major, d.Minor}) == number {
			return &io.Devices[i]
		}
	}
	if len(io.Devices) == maxDevices {
		return nil
	}
	io.Devices = append(io.Devices, Device{Major: number.major, Minor: number.minor})
	return &io.Devices[len(io.Devices)-1]
}

// parseDevice parses a name such as "8:0".
func parseDevice(name []byte) (_ deviceNumber, ok bool) {
	first, second, _ := bytes.Cut(name, []byte(":"))
	major, majorOK := kernel.Int(first)
	minor, minorOK := kernel.Int(second)
	return deviceNumber{major, minor}, majorOK && minorOK
}
