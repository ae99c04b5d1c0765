package exits

import (
	"encoding/binary"
	"iter"
	"math"

	"jiffymon/internal/kernel"
)

// Sizes and offsets from linux/netlink.h, connector.h and cn_proc.h.
const (
	netlinkHeader = 16
	genericHeader = netlinkHeader + 4
	procEvent     = netlinkHeader + 20 // past struct cn_msg

	eventWhat       = procEvent
	eventTime       = procEvent + 8
	eventParentTGID = procEvent + 20
	eventChildPID   = procEvent + 24
	eventChildTGID  = procEvent + 28
	whatFork        = 1
)

// From linux/taskstats.h.
const (
	typePID, typeTGID, typeStats, typeThread, typeGroup = 1, 2, 3, 4, 5

	statsExitCode   = 4
	statsRunVirtual = 72 // the scheduler's own count, unlike the sampled two below
	statsParent     = 132
	statsUserTime   = 152
	statsSystemTime = 160
	statsFaults     = 168
	// statsReordered is the one version that moved fields. The next undid that.
	statsReordered = 15
)

// parseFork parses a message of the process connector. Its clock stops during
// suspend, and suspended is by how much so far.
func parseFork(msg []byte, suspended uint64) (e kernel.Event, ok bool) {
	order := binary.NativeEndian
	if len(msg) < eventChildTGID+4 || order.Uint32(msg[eventWhat:]) != whatFork ||
		order.Uint32(msg[eventChildPID:]) != order.Uint32(msg[eventChildTGID:]) {
		return e, false
	}
	return kernel.Event{
		Kind: kernel.Fork, PID: int32(order.Uint32(msg[eventChildTGID:])), Parent: int32(order.Uint32(msg[eventParentTGID:])),
		Nanos: order.Uint64(msg[eventTime:]) + suspended,
	}, true
}

// parseExit parses a taskstats message: the figures of a thread and, with the
// last of several, the CPU time of them all. It fails on a kernel that keeps no
// exact CPU time for taskstats.
func parseExit(msg []byte) (e kernel.Event, ok bool) {
	order := binary.NativeEndian
	for kind, aggregate := range attributes(msg[min(len(msg), genericHeader):]) {
		if kind != typeThread && kind != typeGroup {
			continue
		}
		var id, stats []byte
		for field, value := range attributes(aggregate) {
			switch field {
			case typePID, typeTGID:
				id = value
			case typeStats:
				stats = value
			}
		}
		if len(id) != 4 || len(stats) < statsFaults+8 || order.Uint16(stats) == statsReordered {
			return e, false
		}
		e.Kind, e.PID, e.Nanos = kernel.GroupExit, int32(order.Uint32(id)), order.Uint64(stats[statsRunVirtual:])
		if kind == typeGroup {
			continue
		}
		e.Kind, e.Status = kernel.ThreadExit, shellStatus(order.Uint32(stats[statsExitCode:]))
		e.Parent, e.Faults = int32(order.Uint32(stats[statsParent:])), uint32(min(order.Uint64(stats[statsFaults:]), math.MaxUint32))
		user, system := float64(order.Uint64(stats[statsUserTime:])), float64(order.Uint64(stats[statsSystemTime:]))
		if user+system > 0 {
			e.SystemShare = uint16(math.MaxUint16 * system / (user + system))
		}
		const certainlyCounted = 50_000 // µs
		ok = e.Nanos > 0 || user+system < certainlyCounted
	}
	return e, ok
}

func shellStatus(wait uint32) uint8 {
	if signal := uint8(wait & 0x7f); signal != 0 {
		return 128 + signal
	}
	return uint8(wait >> 8)
}

// attributes yields the type and value of each netlink attribute.
func attributes(data []byte) iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		const header, flags = 4, 0xc000
		for len(data) >= header {
			size := int(binary.NativeEndian.Uint16(data))
			if size < header || size > len(data) || !yield(binary.NativeEndian.Uint16(data[2:])&^flags, data[header:size]) {
				return
			}
			data = data[min(len(data), (size+3)&^3):]
		}
	}
}
