package check

import "testing"

func TestAReportLeadsWithWhatNeedsAction(t *testing.T) {
	var r report
	r.section("Node")
	r.ok("it is Linux")
	r.problem(false, "processes are hidden", "run as root")
	r.problem(false, "nothing can be done", "")
	r.section("Empty")
	r.section("Outputs")
	r.problem(true, "no hub answers", "start it")
	const want = `Configured but not working: 1.

Needs action: Outputs
  FAIL  no hub answers
        fix:   start it

Could be better: Node
  note  processes are hidden
        fix:   run as root

Node
  ok    it is Linux
  note  nothing can be done

Configured but not working: 1. See FAIL at the top.
`
	if got := r.String(); got != want {
		t.Errorf("got\n%s", got)
	}
}
