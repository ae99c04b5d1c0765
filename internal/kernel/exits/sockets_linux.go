package exits

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/mdlayher/genetlink"
	"github.com/mdlayher/netlink"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"jiffymon/internal/kernel"
)

// socketBuffer holds about ten thousand messages. It takes memory only as far
// as it fills.
const socketBuffer = 8 << 20

// maxMessage is more than the size of any message that is read.
const maxMessage = 4096

type sockets struct {
	forks, exits subscription
	buf          [maxMessage]byte
}

// A subscription is a socket to which the kernel sends events.
type subscription struct {
	fd int
	// unsubscribe must be sent before the socket is closed, or the kernel goes on
	// composing events.
	unsubscribe []byte
}

func openSockets(cpus string) (_ source, err error) {
	// Elsewhere the connector would accept the subscription and send nothing.
	if !kernel.SeesAllProcesses() {
		return nil, errors.New("not in the host's pid namespace")
	}
	s := new(sockets)
	if s.exits, err = subscribeToExits(cpus); err != nil {
		return nil, fmt.Errorf("taskstats, which needs CAP_NET_ADMIN: %w", err)
	}
	if s.forks, err = subscribeToForks(); err != nil {
		s.exits.close()
		return nil, fmt.Errorf("process connector, which needs the host's network namespace: %w", err)
	}
	return s, nil
}

func subscribeToForks() (subscription, error) {
	const processGroup, listen, ignore = 1, 1, 2
	conn, err := netlink.Dial(unix.NETLINK_CONNECTOR, &netlink.Config{Groups: processGroup})
	if err != nil {
		return subscription{}, err
	}
	defer conn.Close()
	// Have the kernel drop all but the forks of processes. A filter loads words
	// in network order.
	fork := binary.BigEndian.Uint32(binary.NativeEndian.AppendUint32(nil, whatFork))
	filter, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: eventWhat, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: fork, SkipFalse: 5},
		bpf.LoadAbsolute{Off: eventChildPID, Size: 4},
		bpf.TAX{},
		bpf.LoadAbsolute{Off: eventChildTGID, Size: 4},
		bpf.JumpIfX{Cond: bpf.JumpEqual, SkipFalse: 1},
		bpf.RetConstant{Val: maxMessage},
		bpf.RetConstant{Val: 0},
	})
	if err := errors.Join(err, conn.SetBPF(filter), conn.SetReadBuffer(socketBuffer)); err != nil {
		return subscription{}, err
	}
	if _, err := conn.Send(connectorMessage(listen)); err != nil {
		return subscription{}, err
	}
	return detach(conn, connectorMessage(ignore))
}

// connectorMessage returns a struct cn_msg for the process connector.
func connectorMessage(operation uint32) netlink.Message {
	const index, value, dataLength = 1, 1, 4
	order := binary.NativeEndian
	msg := make([]byte, procEvent-netlinkHeader)
	order.PutUint32(msg, index)
	order.PutUint32(msg[4:], value)
	order.PutUint16(msg[16:], dataLength)
	return netlink.Message{Header: netlink.Header{Type: netlink.Done}, Data: order.AppendUint32(msg, operation)}
}

func subscribeToExits(cpus string) (subscription, error) {
	conn, err := netlink.Dial(unix.NETLINK_GENERIC, nil)
	if err != nil {
		return subscription{}, err
	}
	defer conn.Close()
	family, err := genetlink.NewConn(conn).GetFamily(unix.TASKSTATS_GENL_NAME)
	if err := errors.Join(err, conn.SetReadBuffer(socketBuffer)); err != nil {
		return subscription{}, err
	}
	request := func(attribute uint16, flags netlink.HeaderFlags) netlink.Message {
		// Neither encoding can fail for a list of CPUs.
		data, _ := netlink.MarshalAttributes([]netlink.Attribute{{Type: attribute, Data: []byte(cpus + "\x00")}})
		data, _ = genetlink.Message{Header: genetlink.Header{Command: unix.TASKSTATS_CMD_GET, Version: 1}, Data: data}.MarshalBinary()
		return netlink.Message{Header: netlink.Header{Type: netlink.HeaderType(family.ID), Flags: netlink.Request | flags}, Data: data}
	}
	// Execute would fail if an exit arrived ahead of the acknowledgement.
	if _, err = conn.Send(request(unix.TASKSTATS_CMD_ATTR_REGISTER_CPUMASK, netlink.Acknowledge)); err == nil {
		_, err = conn.Receive()
	}
	if err != nil {
		return subscription{}, err
	}
	return detach(conn, request(unix.TASKSTATS_CMD_ATTR_DEREGISTER_CPUMASK, 0))
}

// detach duplicates a socket's descriptor, so that conn can be closed. While conn
// is open, Go's poller wakes up for every message.
func detach(conn *netlink.Conn, unsubscribe netlink.Message) (s subscription, err error) {
	unsubscribe.Header.Length = uint32(netlinkHeader + len(unsubscribe.Data))
	if s.unsubscribe, err = unsubscribe.MarshalBinary(); err != nil {
		return s, err
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return s, err
	}
	controlErr := raw.Control(func(fd uintptr) { s.fd, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return s, errors.Join(controlErr, err)
}

func (s subscription) close() {
	_, _ = unix.Write(s.fd, s.unsubscribe) // a failure only costs the kernel some work
	_ = unix.Close(s.fd)
}

func (s *sockets) close() {
	s.forks.close()
	s.exits.close()
}

func (s *sockets) readForks(events []kernel.Event, limit int) (_ []kernel.Event, read int, whole bool) {
	var monotonic, boot unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &monotonic) // cannot fail for these clocks
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &boot)
	suspended := uint64(boot.Nano() - monotonic.Nano())
	return s.receive(s.forks.fd, events, limit, func(msg []byte) (kernel.Event, bool) { return parseFork(msg, suspended) })
}

func (s *sockets) readExits(events []kernel.Event, limit int) (_ []kernel.Event, read int, whole bool) {
	return s.receive(s.exits.fd, events, limit, parseExit)
}

// receive reads without the netlink package, which allocates for each message.
func (s *sockets) receive(fd int, events []kernel.Event, limit int, parse func([]byte) (kernel.Event, bool)) (_ []kernel.Event, read int, whole bool) {
	for whole = true; read < limit; read++ {
		switch n, err := unix.Read(fd, s.buf[:]); {
		case errors.Is(err, unix.EAGAIN):
			return events, read, whole
		case errors.Is(err, unix.ENOBUFS): // the kernel dropped some
			whole = false
		case err != nil:
			return events, read, false
		case n >= netlinkHeader && binary.NativeEndian.Uint16(s.buf[4:]) == unix.NLMSG_ERROR:
			// The acknowledgement of our registration, behind an early exit.
		default:
			if e, ok := parse(s.buf[:n]); ok {
				events = append(events, e)
			} else if fd == s.exits.fd { // the other socket gets any event until its filter is set
				whole = false
			}
		}
	}
	return events, read, false
}
