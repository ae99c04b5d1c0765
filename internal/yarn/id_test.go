package yarn

import (
	"fmt"
	"strings"
	"testing"

	"jiffymon/metric"
)

const testApp = "application_1410901177871_0001"

func testID(seq int) string { return fmt.Sprintf("container_e17_1410901177871_0001_01_%06d", seq) }

func TestCgroupsOfContainers(t *testing.T) {
	n := &Node{settings: &settings{}}
	n.settings.cgroupDir = "/user.slice/user@9.service/yarn"
	for path, wantApp := range map[string]string{
		"/hadoop-yarn/container_1410901177871_0001_01_000005":      testApp,
		"/hadoop-yarn/container_e17_1410901177871_0001_01_000005":  testApp,
		"/any/root/container_e100_1410901177871_12345_100_1000000": "application_1410901177871_12345",
		"/user.slice/user@9.service/yarn/" + testID(1):             testApp,
		"/user.slice/user@1000.service/" + testID(1):               "",
		"/hadoop-yarn": "",
		"/hadoop-yarn/container_1410901177871_0001_01": "",
		"/hadoop-yarn/" + testID(1) + ".scope":         "",
		"/hadoop-yarn/" + testID(1) + "\n":             "",
	} {
		if got, known := n.matchCgroup(path); got.App != wantApp || known != (wantApp != "") || got.Hosts {
			t.Errorf("%q: got %+v, %v, want the application %q", path, got, known, wantApp)
		}
	}
}

// An id goes into paths, URLs and the hand-over file as it is.
func FuzzContainerID(f *testing.F) {
	f.Add(testID(5))
	f.Add("container_1_2_3_4")
	f.Fuzz(func(t *testing.T, id string) {
		if got := identify(id); got.ID != "" && (strings.ContainsAny(id, " /.?%") || !metric.Printable(id) || !strings.Contains(id, got.App[len(appPrefix):])) {
			t.Fatalf("accepted as %+v", got)
		}
	})
}
