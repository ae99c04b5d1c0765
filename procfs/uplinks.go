package procfs

import (
	"bytes"
	"slices"

	"jiffymon/internal/kernel"
)

// This file picks a network namespace's uplinks: the interfaces by which traffic
// enters and leaves it. The same bytes also cross its inner links, which are
// bridges, tunnels and the veth pairs of its guests. Asking the kernel what each
// interface is would take CAP_SYS_ADMIN, so this uses the files in /proc/PID/net.

type interfaceName [16]byte // IFNAMSIZ

// A link is a network interface.
type link struct {
	name     interfaceName
	counters linkCounters
	traits   trait
}

func (l *link) silent() bool { return l.counters == linkCounters{} }

// A trait is something that is known of a link.
type trait uint8

const (
	routed       trait = 1 << iota // it has a route, unlike a port of a bridge or bond
	subnetRoute                    // to more than one address
	defaultRoute                   // to every address
	ethernet                       // it has link-layer multicast, unlike a tun or WireGuard
	bridge                         // it has joined the group of multicast snoopers
	stacked                        // it is a VLAN, macvlan or bond, or lies below one
	hostPeer                       // it is a veth whose other end is on the host
	nicName                        // it is named as runtimes and udev name a card
)

func namedLikeCard(name []byte) bool {
	hasPrefix := func(prefix string) bool { return bytes.HasPrefix(name, []byte(prefix)) }
	return slices.ContainsFunc([]string{"eth", "en", "net", "ib"}, hasPrefix) && !bytes.ContainsRune(name, '.')
}

// A netFileReader returns a file of /proc/PID/net, which is valid until the next
// read. It is empty where the kernel lacks the protocol.
type netFileReader func(name string) []byte

// netFiles are the files of one namespace, and of those that may be its host.
type netFiles struct {
	own   netFileReader
	hosts []netFileReader
}

// split separates the links that have any of some traits from the rest.
func split(links []link, traits trait) (with, without []link) {
	for _, l := range links {
		if l.traits&traits != 0 {
			with = append(with, l)
		} else {
			without = append(without, l)
		}
	}
	return with, without
}

// uplinks returns the links that lead out of a namespace. It fails if they cannot
// be told from its inner links.
func (f netFiles) uplinks(links []link) (_ []link, ok bool) {
	if len(links) < 2 {
		return links, true
	}
	links = slices.Clone(links)
	learnTraits(links, f.own)
	// A silent card that has a route is still the way out.
	links = slices.DeleteFunc(links, func(l link) bool { return l.silent() && l.traits&routed == 0 })
	bridges, links := split(links, bridge)
	if len(links) == 0 {
		return bridges, true
	}
	isTunnel := func(l link) bool { return l.traits&(routed|ethernet) == routed }
	if rest := slices.DeleteFunc(slices.Clone(links), isTunnel); len(rest) > 0 {
		links = rest
	}
	links, ports := split(links, routed)

	if len(bridges) == 0 {
		if len(links) == 0 {
			return f.amongRouted(ports, 0, false) // their routes are all in tables that /proc does not show
		}
		// A card may have its routes in a table that /proc does not show. Any other
		// port may belong to a bridge that does not snoop, as before Linux 5.1.
		_, ports = split(ports, stacked)
		cards, ports := split(ports, nicName)
		return f.amongRouted(append(links, cards...), len(ports), false)
	}
	gateways, _ := split(bridges, defaultRoute)
	if len(gateways) == 0 && len(links) > 0 {
		return f.amongRouted(links, 0, true)
	}
	ports, portsOK := f.amongPorts(ports)
	links, ok = f.amongRouted(links, 0, true)
	return append(links, ports...), ok && portsOK
}

// amongPorts picks the uplink among the ports of a bridge that leads outside.
func (f netFiles) amongPorts(ports []link) (_ []link, ok bool) {
	if len(ports) < 2 {
		return ports, true
	}
	// A guest's veth is in no stack, and the cards are at the bottom of one.
	if stack, _ := split(ports, stacked); len(stack) > 0 {
		if cards, _ := split(stack, nicName); len(cards) > 0 {
			return cards, true
		}
		return stack, len(stack) == 1
	}
	f.findHostPeers(ports)
	for _, evidence := range [...]trait{hostPeer, nicName} {
		if found, _ := split(ports, evidence); len(found) == 1 {
			return found, true
		}
	}
	return nil, false
}

// amongRouted picks the uplinks among links that have routes. inner is how many of
// them the caller has reason to take for inner links. A link is dropped only if
// there is such a reason for it, and none to take it for an uplink.
func (f netFiles) amongRouted(links []link, inner int, hasGuests bool) (_ []link, ok bool) {
	if len(links) < 2 {
		return links, true
	}
	forwards := hasForwarded(f.own)
	if forwards {
		// A router reaches each of its guests by a route to a single address.
		if rest, guests := split(links, subnetRoute|nicName); len(rest) > 0 && len(guests) > 0 {
			links, hasGuests = rest, true
		}
		if !hasGuests {
			inner++ // the packets were forwarded to one of these links
		}
	}
	if hasOverlay(f.own) {
		inner++
	}
	evidence := hostPeer | defaultRoute | nicName
	// A single stacked link lies on a link of another namespace.
	if stack, _ := split(links, stacked); len(stack) > 1 {
		inner += len(stack) - 1
		if cards, _ := split(stack, nicName); len(cards) > 0 {
			evidence &^= defaultRoute // that may belong to a link on top of a card
		}
	}
	if len(links) == 1 || inner == 0 && !forwards {
		return links, true
	}
	found, rest := split(links, evidence)
	if len(rest) > 0 {
		f.findHostPeers(links)
		found, rest = split(links, evidence)
	}
	return found, len(found) > 0 && len(rest) <= inner
}

// findHostPeers marks the links that have a mirror image on the host: what one end
// of a veth pair sends, the other receives. Traffic goes on meanwhile, so the host's
// counters are compared with a reading before them and another after them.
func (f netFiles) findHostPeers(links []link) {
	var outside []link
	for _, read := range f.hosts {
		outside, _ = appendLinks(outside, read("dev"))
	}
	later, _ := appendLinks(nil, f.own("dev"))
	for _, peer := range outside {
		mirrors := func(l link) bool {
			between := func(ours, theirs int) bool {
				return l.counters[ours] <= peer.counters[theirs] && peer.counters[theirs] <= countersOf(later, l.name)[ours]
			}
			return !l.silent() && between(receivedBytes, sentBytes) && between(sentBytes, receivedBytes) &&
				between(receivedPackets, sentPackets) && between(sentPackets, receivedPackets)
		}
		if i := slices.IndexFunc(links, mirrors); i >= 0 && !slices.ContainsFunc(links[i+1:], mirrors) {
			links[i].traits |= hostPeer
		}
	}
}

func learnTraits(links []link, read netFileReader) {
	byName := make(map[string]*link, len(links))
	for i := range links {
		byName[string(bytes.TrimRight(links[i].name[:], "\x00"))] = &links[i]
	}
	// rows calls visit for each row of a file that names one of the links.
	rows := func(file string, columns, nameAt int, visit func(l *link, row [][]byte)) {
		for line := range bytes.Lines(read(file)) {
			if row := bytes.Fields(line); len(row) >= columns && byName[string(row[nameAt])] != nil {
				visit(byName[string(row[nameAt])], row)
			}
		}
	}
	rows("route", 8, 0, func(l *link, row [][]byte) { l.traits |= routeTraits(row[7], "00000000", "FFFFFFFF") })
	rows("ipv6_route", 10, 9, func(l *link, row [][]byte) {
		// Every interface has link-local and multicast routes.
		if !bytes.HasPrefix(row[0], []byte("fe80")) && !bytes.HasPrefix(row[0], []byte("ff")) {
			l.traits |= routeTraits(row[1], "00", "80")
		}
	})
	rows("dev_mcast", 5, 1, func(l *link, row [][]byte) {
		l.traits |= ethernet
		switch users, group := string(row[2]), string(row[4]); {
		case group == "01005e00006a", group == "33330000006a":
			l.traits |= bridge
		case group == "01005e000001" && users != "1": // all hosts; passing it down a stack adds a user at each end
			l.traits |= stacked
		}
	})
}

// routeTraits takes a route's mask, and the masks for all addresses and for one.
func routeTraits(mask []byte, all, one string) trait {
	switch string(mask) {
	case all:
		return routed | subnetRoute | defaultRoute
	case one:
		return routed
	}
	return routed | subnetRoute
}

// hasForwarded reports whether a namespace has forwarded a packet.
func hasForwarded(read netFileReader) bool {
	headings, rest := kernel.Line(read("snmp"))
	numbers, _ := kernel.Line(rest)
	row := bytes.Fields(numbers)
	at := slices.IndexFunc(bytes.Fields(headings), func(word []byte) bool { return string(word) == "ForwDatagrams" })
	if at >= 0 && at < len(row) && string(row[at]) != "0" {
		return true
	}
	_, rest, _ = bytes.Cut(read("snmp6"), []byte("Ip6OutForwDatagrams"))
	number, _ := kernel.Word(rest)
	return len(number) > 0 && string(number) != "0"
}

// hasOverlay looks for the ports of VXLAN, of Linux's older VXLAN and of Geneve.
func hasOverlay(read netFileReader) bool {
	sockets := read("udp")
	return slices.ContainsFunc([]string{":12B5 ", ":2118 ", ":17C1 "}, func(port string) bool { return bytes.Contains(sockets, []byte(port)) })
}
