package procfs

import (
	"fmt"
	"testing"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

const netDev = `Inter-|   Receive                                                |  Transmit
 face |bytes    packets errs drop fifo frame compressed multicast|bytes    packets errs drop fifo colls carrier compressed
    lo:  900 900 0 900 0 0 0 0 900 900 0 900 0 0 0 0
  eth0:1 2 0 3 0 0 0 0 4 5 0 6 0 0 0 0
  eth1:   10 20 0 30 0 0 0 0 40 50 0 60 0 0 0 0
`

func noFiles(string) []byte { return nil }

func TestInterfacesAreSummedWithoutLoopbackOrOddRows(t *testing.T) {
	var sum NetworkSum
	ok := sum.parse([]byte(netDev + "eth2: 1 2\n"))
	if got, want := sum.add(netFiles{own: noFiles}), (metric.Network{
		ReceiveBytes: metric.Of(11), ReceivePackets: metric.Of(22), ReceiveDrops: metric.Of(33),
		TransmitBytes: metric.Of(44), TransmitPackets: metric.Of(55), TransmitDrops: metric.Of(66),
	}); !ok || got != want {
		t.Errorf("got %+v, %v", got, ok)
	}
	for _, bad := range []string{"", "junk"} {
		if new(NetworkSum).parse([]byte(bad)) {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestTooManyInterfacesAreRefused(t *testing.T) {
	nodetest.Capped(t, 64, func(t *testing.T) {
		data := []byte(netDev)
		for i := range 300_000 {
			data = fmt.Appendf(data, "v%d: 1 0 0 0 0 0 0 0 0 0 0 0\n", i)
		}
		if new(NetworkSum).parse(data) {
			t.Error("they were accepted")
		}
	})
}

func FuzzNetDev(f *testing.F) {
	f.Add([]byte(netDev))
	f.Fuzz(func(t *testing.T, data []byte) {
		var sum NetworkSum
		ok := sum.parse(data)
		read := func(string) []byte { return data }
		n := sum.add(netFiles{read, []netFileReader{read}})
		if ok && n != metric.NoNetwork(metric.Unsupported) && !n.ReceiveBytes.Add(n.TransmitDrops).Available() {
			t.Errorf("%q gives %+v", data, n)
		}
	})
}
