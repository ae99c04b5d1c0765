package names

import "testing"

func TestAContainersGPUsAreItsLimitsOfWholeDevices(t *testing.T) {
	for limits, want := range map[string]string{
		`null`:                                                "unlimited",
		`{"cpu":"2","example.com/fpga":"1"}`:                  "unlimited",
		`{"nvidia.com/gpu":"0"}`:                              "unlimited",
		`{"nvidia.com/gpu":"2"}`:                              "2",
		`{"amd.com/gpu":"1","gpu.intel.com/xe":"2"}`:          "3",
		`{"nvidia.com/gpu":"1","nvidia.com/mig-1g.10gb":"1"}`: "unsupported",
		`{"nvidia.com/gpu.shared":"1"}`:                       "unsupported",
		`{"nvidia.com/gpu":"many"}`:                           "malformed",
	} {
		entries := entriesByName(t, `{"spec":{"containers":[{"name":"a","resources":{"limits":`+limits+`}},{"name":"sidecar"}]}}`)
		if got := entries["a"].gpus; got.String() != want || entries["sidecar"].gpus != noRequest {
			t.Errorf("%s gives %v and %v, want %s and none", limits, got, entries["sidecar"].gpus, want)
		}
	}
}
