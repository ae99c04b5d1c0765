package run

import (
	"strings"
	"testing"

	"jiffymon/metric"
)

func TestAKillIsTheJobsOnlyAsFarAsItsStatusShows(t *testing.T) {
	none, one, unknown := metric.Of(0), metric.Of(1), metric.Value{}
	for name, c := range map[string]struct {
		kills  oomKills
		status int
		count  metric.Value
		note   string
	}{
		"an ordinary run":         {oomKills{none, none}, 0, none, ""},
		"kill -9":                 {oomKills{none, none}, 137, none, ""},
		"killed in its cgroup":    {oomKills{one, one}, 137, one, "OOM-killed:"},
		"no cgroup can be read":   {oomKills{unknown, one}, 137, unknown, "probably OOM-killed:"},
		"make lost its compiler":  {oomKills{one, one}, 2, unknown, "a process in its cgroup"},
		"a script went on":        {oomKills{one, one}, 0, unknown, "a process in its cgroup"},
		"a kill in another place": {oomKills{none, one}, 1, unknown, ""},
		"nothing is counted":      {oomKills{}, 137, unknown, ""},
	} {
		if count, note := c.kills.ofJob(c.status); count != c.count || !strings.HasPrefix(note, c.note) || (note == "") != (c.note == "") {
			t.Errorf("%s: got %v and %q", name, count, note)
		}
	}
}

func TestTheMemoryCgroupIsThatOfV1IfThereIsOne(t *testing.T) {
	for memberships, want := range map[string]string{
		"0::/a:b\n":                            "/a:b",
		"5:cpu:/c\n4:blkio,memory:/m\n0::/u\n": "/m",
		"junk":                                 "",
	} {
		if got := memoryCgroup(memberships); got != want {
			t.Errorf("%q: got %q", memberships, got)
		}
	}
}
