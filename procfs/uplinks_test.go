package procfs

import (
	"os"
	"os/exec"
	"strconv"
	"testing"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// The container has eth0, whose other end is on a host, and a guest that it can
// link to. Each is a network namespace. A datagram of 958 bytes is a frame of 1,000.
const threeNamespaces = `
quiet() { [ ! -e /proc/sys/net/ipv6 ] || echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6; }
quiet
spawn() {
	unshare --net sleep 600 >/dev/null &
	until [ "$(readlink /proc/$!/ns/net)" != "$(readlink /proc/$$/ns/net)" ]; do sleep 0.01; done
	nsenter -n -t $! bash -c "$(declare -f quiet); quiet"
}
spawn; host=$!
spawn; guest=$!
on() { nsenter -n -t "$@"; }
# pair NAME PID joins NAME to a namespace, where its peer is p-NAME.
pair() {
	ip link add "$1" address 02:00:00:00:00:01 type veth peer name "p-$1" address 02:00:00:00:00:02 netns "$2"
	ip link set "$1" up; on "$2" ip link set "p-$1" up
	until ip link show "$1" | grep -q "state UP"; do sleep 0.01; done
}
# send PID DEVICE ADDRESS COUNT [MAC] sends datagrams to which no ARP or ICMP is added.
send() {
	on "$1" ip neighbour replace "$3" lladdr "${5:-02:00:00:00:00:99}" dev "$2"
	on "$1" bash -c "for i in \$(seq $4); do head -c 958 /dev/zero >/dev/udp/$3/9; done"
}
bridge() {
	ip link add "$1" type bridge; ip link set "$2" master "$1"; ip link set "$1" up
	until ip link show "$1" | grep -q "state UP"; do sleep 0.01; done
}
# forward DEVICE has the host send 100 frames through the container to its guest.
forward() {
	ip address add 10.1.0.1/24 dev "$1"; ip neighbour add 10.1.0.2 lladdr 02:00:00:00:00:99 dev "$1"
	echo 1 >/proc/sys/net/ipv4/ip_forward
	on $host ip route add 10.1.0.0/24 dev p-eth0; send $host p-eth0 10.1.0.2 100 02:00:00:00:00:01
}
pair eth0 $host; on $host ip address add 10.0.0.1/24 dev p-eth0
address() { ip address add 10.0.0.2/24 dev "$1"; }
`

// trafficAfter runs a script in the container, and returns its counters as read
// without a view of its host.
func trafficAfter(t *testing.T, script string) metric.Network {
	t.Helper()
	blind, _ := trafficByView(t, script)
	return blind
}

// trafficByView also returns the counters under a proc root whose init is on the host.
func trafficByView(t *testing.T, script string) (blind, withHost metric.Network) {
	t.Helper()
	nodetest.NeedRoot(t)
	for _, tool := range []string{"ip", "unshare", "nsenter", "bash"} {
		if _, err := exec.LookPath(tool); err != nil {
			nodetest.Skip(t, "needs "+tool)
		}
	}
	t.Setenv("SCRIPT", threeNamespaces+script+"\necho $host; read -r _")
	w := nodetest.Shell(t, `exec unshare --net bash -ec "$SCRIPT"`)
	w.Resume()
	host := w.Line()
	if host == "" {
		t.Fatal("could not set up the namespaces")
	}
	root := t.TempDir()
	read := func(name, pid string) metric.Network {
		if err := os.Symlink("/proc/"+pid, root+"/"+name); err != nil {
			t.Fatal(err)
		}
		return open(t, root).NewNetworkReader().Counters(2, new(NetworkSum))
	}
	return read("2", strconv.Itoa(w.PID)), read("1", host)
}

func TestRealSilentUplinkIsNotReplacedByAnInnerLink(t *testing.T) {
	got := trafficAfter(t, `address eth0; pair to-guest $guest; bridge anything to-guest
		ip address add 10.1.0.1/24 dev anything; send $$ anything 10.1.0.2 3`)
	if got.TransmitBytes != metric.Of(0) {
		t.Errorf("got %+v, want nothing sent", got)
	}
}

func TestRealBytesThatCrossInnerLinksCountOnce(t *testing.T) {
	// In each, 3 frames of 1,000 bytes leave the container.
	for name, c := range map[string]struct {
		script   string
		received int // frames
	}{
		"a guest behind a bridge": {`address eth0; pair to-guest $guest; bridge anything to-guest; forward anything; send $$ eth0 10.0.0.1 3`, 100},
		"named like cards":        {`address eth0; pair eth2 $guest; bridge eth1 eth2; forward eth1; send $$ eth0 10.0.0.1 3`, 100},
		"a routed guest":          {`address eth0; pair to-guest $guest; forward to-guest; send $$ eth0 10.0.0.1 3`, 100},
		"an uplink of any name": {`address eth0; pair to-guest $guest; forward to-guest
			ip link set eth0 down; ip link set eth0 name wan; ip link set wan up
			until ip link show wan | grep -q "state UP"; do sleep 0.01; done
			ip route add default via 10.0.0.1; send $$ wan 10.0.0.1 3`, 100},
		"a macvlan": {`address eth0; ip link add link eth0 name upper type macvlan; ip address add 10.2.0.2/24 dev upper; ip link set upper up
			send $$ upper 10.2.0.1 3`, 0},
		"an overlay": {`address eth0; ip link add overlay type vxlan id 1 remote 10.0.0.1 dstport 4789 dev eth0; ip link set overlay up
			ip address add 10.2.0.2/24 dev overlay; ip neighbour add 10.0.0.1 lladdr 02:00:00:00:00:99 dev eth0; send $$ overlay 10.2.0.1 3`, 0},
		"a card that is not in use": {`pair storage $guest; ip address add 10.2.0.2/24 dev storage; send $$ storage 10.2.0.1 3`, 0},
		"a macvlan from outside beside a veth": {`address eth0; on $guest ip link add card type veth; on $guest ip link set veth0 up
			on $guest ip link set card up; on $guest ip link add link card name net1 netns $$ type macvlan
			ip address add 10.2.0.2/24 dev net1; ip link set net1 up; send $$ eth0 10.0.0.1 1; send $$ net1 10.2.0.1 2`, 0},
		"two networks": {`address eth0; pair storage $guest; ip address add 10.2.0.2/24 dev storage; ip route add default via 10.0.0.1
			send $$ eth0 10.0.0.1 1; send $$ storage 10.2.0.1 2`, 0},
	} {
		t.Run(name, func(t *testing.T) {
			got, withHost := trafficByView(t, c.script)
			if got != withHost {
				t.Errorf("got %+v, and %+v with a view of the host", got, withHost)
			}
			if got.TransmitPackets != metric.Of(3) || got.ReceivePackets != metric.Of(c.received) || got.ReceiveBytes != metric.Of(1000*c.received) {
				t.Errorf("got %+v, want 3 frames sent and %d received", got, c.received)
			}
		})
	}
}

func TestRealUplinksAreFoundWhateverTheirNames(t *testing.T) {
	const storage = `address eth0; ip route add default via 10.0.0.1; pair storage $host; ip address add 10.2.0.2/24 dev storage
		send $$ eth0 10.0.0.1 1; send $$ storage 10.2.0.1 2; pair to-guest $guest; `
	// bridged puts an uplink and a guest on a bridge, which sends frames to each.
	bridged := func(uplink, toGuest string) string {
		return `ip link del eth0; pair ` + uplink + ` $host; pair ` + toGuest + ` $guest
			ip link add br0 type bridge; ip link set ` + uplink + ` master br0; ip link set ` + toGuest + ` master br0; ip link set br0 up
			address br0; ip route add default via 10.0.0.1
			until ip link show br0 | grep -q "state UP"; do sleep 0.01; done
			command bridge fdb add 02:00:00:00:00:07 dev ` + toGuest + ` master static; send $$ br0 10.0.0.7 50 02:00:00:00:00:07
			command bridge fdb add 02:00:00:00:00:08 dev ` + uplink + ` master static; send $$ br0 10.0.0.1 3 02:00:00:00:00:08`
	}
	// In each, 3 frames of 1,000 bytes leave the container. A bridge adds a few small ones.
	for name, c := range map[string]struct{ script, blind string }{
		"a second uplink beside a bridge":    {storage + `bridge docker0 to-guest; ip address add 10.1.0.1/24 dev docker0; send $$ docker0 10.1.0.2 5`, "3"},
		"and one that is forwarded to":       {storage + `bridge docker0 to-guest; forward docker0`, "unsupported"},
		"a second uplink and a routed guest": {storage + `forward to-guest`, "unsupported"},
		"a port named like a card":           {bridged("eth0", "tap"), "3"},
		"a port of any name":                 {bridged("wan", "tap"), "unsupported"},
		"two ports named like cards":         {bridged("eth0", "eth1"), "unsupported"},
	} {
		t.Run(name, func(t *testing.T) {
			frames := func(n metric.Network) string {
				if sent, ok := n.TransmitBytes.Float(); ok {
					return strconv.Itoa(int(sent) / 1000)
				}
				return n.TransmitBytes.String()
			}
			if blind, withHost := trafficByView(t, c.script); frames(blind) != c.blind || frames(withHost) != "3" {
				t.Errorf("sent %v bytes, and %v with a view of the host", blind.TransmitBytes, withHost.TransmitBytes)
			}
		})
	}
}
