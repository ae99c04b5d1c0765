package cgroup

import (
	"os"
	"path/filepath"
	"testing"

	"jiffymon/internal/nodetest"
)

// sysfs has two disks with two partitions each, in the kernel's shape, and these
// devices on them.
func sysfs(t *testing.T) *nodetest.Tree {
	t.Helper()
	sys := nodetest.NewTree(t, files{
		"1/mountinfo": "1 0 0:5 / / rw - tmpfs none rw\n2 1 8:2 / /my\\040images rw - ext4 /dev/sda2 rw\n",

		"block/sda/sda1/partition": "1", "block/sda/sda2/partition": "2", "block/sdb/sdb1/partition": "1", "block/sdb/sdb2/partition": "2",
		"block/md0/md/level": "raid0\n", "block/md1/md/level": "raid1\n", "block/loop0/loop/backing_file": "/my images/a.img\n",
	})
	link := func(device, from string) {
		sys.Write(filepath.Dir(from), nil)
		if err := os.Symlink(filepath.Join(sys.Root, "block", device), filepath.Join(sys.Root, from)); err != nil {
			t.Fatal(err)
		}
	}
	for device, about := range map[string][]string{
		"sda": {"8:0"}, "sda/sda1": {"8:1"}, "sda/sda2": {"8:2"}, "sdb": {"8:16"}, "sdb/sdb1": {"8:17"}, "sdb/sdb2": {"8:18"},
		"md0": {"9:0", "sda/sda1", "sdb/sdb1"}, "md1": {"9:1", "sda/sda2", "sdb/sdb2"},
		"dm-0": {"253:0", "md0"}, "dm-1": {"253:1", "md1"}, "dm-2": {"253:2", "sda"}, "loop0": {"7:0"},
	} {
		sys.Write("block/"+device, files{"dev": about[0] + "\n"})
		link(device, "dev/block/"+about[0])
		for _, slave := range about[1:] {
			link(slave, "block/"+device+"/slaves/"+filepath.Base(slave))
		}
	}
	// A copy of sysfs can lack what these two links lead to.
	sys.Write("dev/block", files{"253:8/slaves/md9": "", "9:9/slaves/sda": "", "9:9/slaves/sdb": ""})
	return sys
}

func TestBytesThatCrossStackedDevicesCountOnce(t *testing.T) {
	row := func(device, bytes string) string { return device + " rbytes=" + bytes + " wbytes=" + bytes + "\n" }
	type step struct{ rows, read, written string }
	for name, steps := range map[string][]step{
		"LVM on stripes":           {{row("8:0", "2000") + row("253:0", "4000") + row("9:0", "4000") + row("8:16", "2000"), "4000", "4000"}},
		"and a partition beside":   {{row("253:0", "4000") + row("9:0", "4000") + row("8:0", "2500") + row("8:16", "2000"), "4500", "4500"}},
		"a layer that has no row":  {{row("253:0", "4000") + row("8:0", "2000") + row("8:16", "2000"), "4000", "4000"}},
		"only the top has a row":   {{row("253:0", "4000"), "4000", "4000"}},
		"two volumes on one disk":  {{row("253:2", "100") + row("253:0", "4000") + row("8:0", "2100") + row("8:16", "2000"), "4100", "4100"}},
		"disks side by side":       {{row("8:0", "1") + row("8:16", "2") + row("254:0", "4"), "7", "7"}},
		"a loop device and a disk": {{row("7:0", "4000") + row("8:0", "4096") + row("8:16", "10"), "4106", "4106"}},
		"slaves that lead nowhere": {{row("253:8", "4000") + row("9:9", "4000") + row("8:0", "2000") + row("8:16", "2000"), "4000", "4000"}},
		"and have no rows":         {{row("253:8", "4000") + row("9:9", "4000"), "4000", "4000"}},
		"LVM on a mirror": {{
			row("253:1", "4000") + row("9:1", "4000") + "8:0 rbytes=1000 wbytes=4000\n8:16 rbytes=3000 wbytes=4000\n", "4000", "4000",
		}},
		"a request on its way down": {
			{row("253:2", "4000") + row("8:0", "1000"), "4000", "4000"},
			{row("253:2", "4000") + row("8:0", "4000"), "4000", "4000"},
		},
		"a volume that is removed": {
			{row("253:2", "4000") + row("8:0", "4000"), "4000", "4000"},
			{row("(unknown)", "4000") + row("8:0", "4000"), "4000", "4000"},
			{row("8:0", "4001"), "4001", "4001"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			tree, sys := captured(t, "v2-kubelet"), sysfs(t)
			g, err := open(t, tree.Root).WithDisks(sys.Root, sys.Root).Group("/c", new(Reader))
			if err != nil {
				t.Fatal(err)
			}
			for _, step := range steps {
				tree.Write("c", files{"io.stat": step.rows})
				check(t, read(t, g), want{"read": step.read, "written": step.written})
			}
		})
	}
}
