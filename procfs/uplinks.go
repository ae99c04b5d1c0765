package procfs

import (
	"bytes"
	"slices"

	"jiffymon/internal/kernel"
)

// This file picks the interfaces by which traffic enters and leaves a network
// namespace. The same bytes also cross its bridges, its tunnels and the veth
// pairs of its guests. Asking the kernel what each interface is would take
// CAP_SYS_ADMIN, so this goes by what /proc/PID/net shows to anyone.

type interfaceName [16]byte // IFNAMSIZ

// A link is a network interface.
type link struct {
	name     interfaceName
	counters kernel.Counters
	traits   trait
}

func (l *link) silent() bool { return l.counters == kernel.Counters{} }

// A trait is something that is known of a link.
type trait uint8

const (
	routed       trait = 1 << iota // it has an address, unlike a port of a bridge or bond
	defaultRoute                   // and that leads everywhere
	ethernet                       // it has link-layer multicast, unlike a tun or WireGuard
	bridge                         // it has joined the group of multicast snoopers
	lower                          // a VLAN, macvlan or bond has passed its groups down to it
	nicName                        // it is named as runtimes and udev name a card
)

func namedLikeCard(name []byte) bool {
	hasPrefix := func(prefix string) bool { return bytes.HasPrefix(name, []byte(prefix)) }
	return slices.ContainsFunc([]string{"eth", "en", "net", "ib"}, hasPrefix) && !bytes.ContainsRune(name, '.')
}

// A netFileReader passes a file of /proc/PID/net to visit, if it can be read.
type netFileReader func(name string, visit func(data []byte))

// uplinks returns those of a namespace's links that lead out of it.
func uplinks(links []link, read netFileReader) []link {
	if len(links) < 2 {
		return links
	}
	links = slices.Clone(links)
	learnTraits(links, read)
	// A silent card that has a route is still the way out.
	links = slices.DeleteFunc(links, func(l link) bool { return l.silent() && l.traits&routed == 0 })
	some := func(t trait) bool { return slices.ContainsFunc(links, func(l link) bool { return l.traits&t == t }) }
	// prefer keeps the links that pass a test, unless none does.
	prefer := func(keep func(trait) bool) {
		if slices.ContainsFunc(links, func(l link) bool { return keep(l.traits) }) {
			links = slices.DeleteFunc(links, func(l link) bool { return !keep(l.traits) })
		}
	}
	all, bridged, uplinkIsPort := len(links), some(bridge), some(bridge|defaultRoute)

	prefer(func(t trait) bool { return t&bridge == 0 })
	prefer(func(t trait) bool { return t&ethernet != 0 || t&routed == 0 })
	switch {
	case uplinkIsPort:
		prefer(func(t trait) bool { return t&routed == 0 })
	case bridged:
		prefer(func(t trait) bool { return t&routed != 0 })
	default: // a card's routes may be in a table that /proc does not show
		prefer(func(t trait) bool { return t&routed != 0 || t&(nicName|lower) == nicName })
	}
	// Without a sign of inner links, several are so many networks.
	if len(links) > 1 && (len(links) < all || some(lower) || relays(read)) {
		prefer(func(t trait) bool { return t&lower != 0 })
		prefer(func(t trait) bool { return t&(defaultRoute|nicName) != 0 })
	}
	return links
}

func learnTraits(links []link, read netFileReader) {
	byName := make(map[string]*link, len(links))
	for i := range links {
		byName[string(bytes.TrimRight(links[i].name[:], "\x00"))] = &links[i]
	}
	// rows gives the link that a column names the traits that its row shows.
	rows := func(file string, columns, nameAt int, traits func(row [][]byte) trait) {
		read(file, func(data []byte) {
			for line := range bytes.Lines(data) {
				if row := bytes.Fields(line); len(row) >= columns && byName[string(row[nameAt])] != nil {
					byName[string(row[nameAt])].traits |= traits(row)
				}
			}
		})
	}
	rows("route", 8, 0, func(row [][]byte) trait {
		if mask := string(row[7]); mask == "00000000" {
			return routed | defaultRoute
		}
		return routed
	})
	rows("ipv6_route", 10, 9, func(row [][]byte) trait {
		switch destination, prefixLength := row[0], string(row[1]); {
		case prefixLength == "00":
			return routed | defaultRoute
		case bytes.HasPrefix(destination, []byte("fe80")), bytes.HasPrefix(destination, []byte("ff")):
			return 0 // every interface has link-local and multicast routes
		}
		return routed
	})
	rows("dev_mcast", 5, 1, func(row [][]byte) trait {
		switch users, group := string(row[2]), string(row[4]); {
		case group == "01005e00006a", group == "33330000006a":
			return ethernet | bridge
		case group == "01005e000001" && users != "1": // all hosts
			return ethernet | lower
		}
		return ethernet
	})
}

// relays reports whether a namespace has forwarded a packet or runs an overlay.
func relays(read netFileReader) (found bool) {
	read("snmp", func(data []byte) {
		headings, rest := kernel.Line(data)
		numbers, _ := kernel.Line(rest)
		row := bytes.Fields(numbers)
		at := slices.IndexFunc(bytes.Fields(headings), func(word []byte) bool { return string(word) == "ForwDatagrams" })
		found = at >= 0 && at < len(row) && string(row[at]) != "0"
	})
	read("snmp6", func(data []byte) {
		_, rest, _ := bytes.Cut(data, []byte("Ip6OutForwDatagrams"))
		number, _ := kernel.Word(rest)
		found = found || len(number) > 0 && string(number) != "0"
	})
	if !found {
		read("udp", func(data []byte) {
			// The ports of VXLAN, of Linux's older VXLAN and of Geneve.
			found = slices.ContainsFunc([]string{":12B5 ", ":2118 ", ":17C1 "}, func(port string) bool { return bytes.Contains(data, []byte(port)) })
		})
	}
	return found
}
