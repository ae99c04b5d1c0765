package yarn

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"jiffymon/e2e/internal/rig"
)

// jobScript repeats a step while the file "busy" exists. It ends when its pid
// file is removed, or after ten minutes.
const jobScript = `cd "$(dirname "$0")"
exec 9<> <(:)
echo "$$ $CONTAINER_ID" >pid.tmp && mv pid.tmp pid
while [ -e pid ] && ((SECONDS < 600)); do
	if [ -e busy ]; then %s; else read -rt 0.1 -u 9; fi
done
exit 7
`

// Steps of jobs. Each uses one core at most.
const (
	spin          = `for ((i = 0; i < 1000; i++)); do :; done`
	shortChildren = `perl -e '1 while (times)[0] < 0.05'`
)

// hold is a step whose process has that much memory for as long as the job is busy.
func hold(mib int) string {
	return fmt.Sprintf(`perl -e 'vec($x, %d << 20, 8) = 1; sleep 1 while -e "busy" && time - $^T < 600'`, mib)
}

// A job is an application of one container, with 2 vcores and 256 MiB.
type job struct {
	app, container, dir string
	pid                 int
}

// submitCommand returns the id of a new application whose one container runs a command.
func submitCommand(t *testing.T, command string) (app string) {
	t.Helper()
	var created struct {
		ID string `json:"application-id"`
	}
	must(t, call(http.MethodPost, "/apps/new-application", nil, &created))
	type object = map[string]any
	must(t, call(http.MethodPost, "/apps", object{
		"application-id": created.ID, "application-name": "job", "application-type": "TEST", "max-app-attempts": 1,
		"resource":          object{"memory": 256, "vCores": 2},
		"am-container-spec": object{"commands": object{"command": command}},
	}, nil))
	return created.ID
}

func submit(t *testing.T, step string) *job {
	t.Helper()
	j := &job{dir: sharedDir(t)}
	script := filepath.Join(j.dir, "job.sh")
	must(t, errors.Join(os.Chmod(j.dir, 0o777), os.WriteFile(script, fmt.Appendf(nil, jobScript, step), 0o644)))
	j.app = submitCommand(t, "exec bash "+script)
	rig.WaitFor(t, "the job to start", func() error {
		text, err := os.ReadFile(filepath.Join(j.dir, "pid"))
		if err == nil {
			_, err = fmt.Sscan(string(text), &j.pid, &j.container)
		}
		return err
	})
	t.Cleanup(func() { j.end(t) })
	return j
}

// backdate makes a job's pid file look as it would after a forward step of the clock.
func (j *job) backdate(t *testing.T, n *node) {
	files, err := filepath.Glob(filepath.Join(n.disks, "*/nmPrivate", j.app, j.container, j.container+".pid"))
	if len(files) != 1 {
		t.Fatalf("want one pid file, got %q, %v", files, err)
	}
	must(t, os.Chtimes(files[0], time.Time{}, time.Now().Add(-time.Hour)))
}

func (j *job) work(t *testing.T) { must(t, os.WriteFile(filepath.Join(j.dir, "busy"), nil, 0o600)) }
func (j *job) rest(t *testing.T) { must(t, os.RemoveAll(filepath.Join(j.dir, "busy"))) }

// end has the job exit, if it has not, and returns the ResourceManager's account of why it did.
func (j *job) end(t *testing.T) string {
	t.Helper()
	j.rest(t)
	must(t, os.RemoveAll(filepath.Join(j.dir, "pid")))
	return j.awaitEnd(t)
}

func (j *job) awaitEnd(t *testing.T) (diagnostics string) {
	t.Helper()
	rig.WaitFor(t, j.app+" to end", func() error {
		var reply struct {
			App struct{ State, Diagnostics string }
		}
		err := call(http.MethodGet, "/apps/"+j.app, nil, &reply)
		// An application master that never registers has failed, however it exits.
		if diagnostics = reply.App.Diagnostics; err == nil && reply.App.State != "FAILED" {
			err = fmt.Errorf("it is %s", reply.App.State)
		}
		return err
	})
	return diagnostics
}

// survived ends the job, and checks that nothing else had.
func (j *job) survived(t *testing.T) {
	t.Helper()
	if why := j.end(t); !strings.Contains(why, "exitCode: 7") {
		t.Errorf("%s did not live to exit by itself: %s", j.container, why)
	}
}

// cpuSeconds is the kernel's count for the job's shell and the children that it has reaped.
func (j *job) cpuSeconds(t *testing.T) (seconds float64) {
	t.Helper()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", j.pid))
	must(t, err)
	_, rest, _ := strings.Cut(string(stat), ") ")
	for _, field := range strings.Fields(rest)[11:15] {
		ticks, err := strconv.ParseFloat(field, 64)
		must(t, err)
		seconds += ticks / 100
	}
	return seconds
}
