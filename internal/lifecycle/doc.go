// Package lifecycle decides when a run of a container begins and ends, and when
// it gets its record. [Agent.Step] makes those decisions and is a pure function.
// A [Journal] carries them across a restart of the agent.
//
// docs/development.md has the table of transitions.
//
// Found is a cgroup that appears, Exited a process tree that has ended, and Vanished a cgroup
// that was removed. Final brings a removed cgroup's totals from eBPF, before or after
// Vanished; monitor/totals.go decides whose they are. When the agent stops, it makes every
// record that waits.
//
// # With eBPF
//
// The kernel reports a cgroup's CPU time, throttling, memory peak and OOM kills as it is
// removed, and when its first process came and its last one left. So the record is complete
// under any runtime, on v1, v2 and hybrid, whenever the agent next runs and in any pid
// namespace.
//
// I/O is not in that report: io_complete is 0 if it is from a reading before the end. A
// container that was never read has neither I/O nor limits. On v1, a cgroup that is not in
// cpuacct has the sum of its tasks' CPU time. Its record is incomplete if one was moved in
// later. So is that of a cgroup on a hybrid node that is in neither cpuacct nor the unified
// hierarchy.
//
// The exit code is that of the cgroup's main process. The kernel has no such notion, so the
// agent chooses among the processes whose parent is outside the cgroup. Between two of them,
// it chooses as follows:
//
//   - One is pid 1 of a namespace: that one.
//   - They ran in turn: the later, unless the earlier failed. A failure gives way to a process
//     that lived ten times as long, and over 0.1 s.
//   - One ran within the other's life, as under docker exec: the outer.
//   - A younger one outlived an older: the younger, as a daemon does its launcher; but not if
//     the older failed, or if SIGTERM, SIGHUP or a SIGKILL that was no OOM kill ended it
//     within a second.
//
// A Slurm job has its batch script's exit code, and none without a script. A slice has none,
// nor has a record that covers several runs of which an earlier one failed and the last did
// not.
//
// # Without eBPF
//
//   - Cgroup, v2 or hybrid: its end is noticed by cgroup.events. The record is complete if the
//     cgroup was read empty before it was removed.
//   - Cgroup, v1: its end is noticed by a pidfd on one of its processes at a time. That needs
//     Linux 5.3 and the host's pid namespace; otherwise at the next tick. The record is
//     complete on the same condition.
//   - Process tree: its end is noticed at the next tick. The record is complete if the end of
//     every process was seen, by its parent in the tree, as a zombie, or by exit accounting.
//
// A zombie does not keep a cgroup running, although pids.current counts it. The exception is
// cgroup v1 without a unified hierarchy, when the agent's pid namespace hides the cgroup's
// processes: there the end is noticed up to five seconds after the reap.
//
// A process that no member of its tree waits for can lack up to 10 ms of CPU time. The record
// is incomplete if such losses, beyond the root's, could add up to 1% of the total. Its
// cpu_complete is stricter: 0 after any of them, and if the tree may have lost a process
// before the agent found it.
//
// An exiting process is charged to its cgroup for a moment after it has left. So the record
// waits until the cgroup has been empty, and its CPU time has stood still, for 20 ms, or until
// the cgroup is removed.
//
// A cgroup that is created while the agent runs counts from zero, and is also read between
// ticks for its first three seconds. So a container can be recorded that no snapshot ever
// listed. One that was removed before it could be opened has a record with every figure gone.
//
// An incomplete record holds the last reading, and its end is when the container was last seen
// running: after a crash of the agent, by its last checkpoint. It can lack up to one interval
// of CPU time, and up to five seconds of I/O, OOM kills and the kernel's memory peak. A
// container that ends while sampling is held up for over three intervals, and five seconds,
// has its final counters but is incomplete too.
//
// A further run in a cgroup that is kept starts with its first process. Such a run, or one
// during a hold-up, that no reading catches running has no start, duration or means.
//
// On v2 the parent cgroup still counts an OOM kill that removal has taken from us. The record
// gets it if the container is in a pod or has a memory limit, and no neighbour can have had
// it. Otherwise its oom_kills is gone.
//
// systemd and Docker remove a cgroup within milliseconds, so there the last reading is a race,
// which the agent mostly loses. Where the cgroup is removed 200 ms after its last process, 100
// of 100 records are complete and within 2% of the kernel's CPU time. go test ./monitor -v
// -run ShortLives, as root, measures that on v1, v2 and hybrid.
//
// # What a record summarises
//
//   - Mean CPU is CPU time over duration. The peak and p95 are over the ticks' rates, and the
//     p95 is good to 5%. The peak is never below the mean, and a life that no tick caught has
//     its mean for both.
//   - memory_peak_bytes is the kernel's own mark where there is one, and includes page cache.
//     The peak footprint and the mean are over samples.
//   - Without eBPF, the exit code is known only for YARN containers, and for a tree's root
//     with exit accounting.
//   - A container that was running before the agent has its counters from its start, and its
//     peaks and means from the time that it was watched.
//
// # Restarts
//
// The [Journal] owns recovery. It reads the last agent's checkpoint and the records that came
// after it, hands each container what was saved of it, and lets no run have a second record.
// The ledger only stores what it is given.
//
// With --state-dir, a checkpoint carries the running containers across a restart of the agent.
// The result depends on what happened meanwhile:
//
//   - The container ran on: its record's summaries and a tree's counters continue. The tree's
//     cpu_complete is 0 from then on.
//   - The agent was killed, and the container ran on: the same. A tree's counters are stored
//     at every tick, in trees.0 and trees.1, so they do not fall. The summaries lack the last
//     few seconds.
//   - It ended: an incomplete record.
//   - The node rebooted: an incomplete record for every container of the checkpoint.
//   - It began and ended: no record, unless its cgroup was known and is kept.
//
// An incomplete record always has cpu_complete 0. After a restart it has the figures of the
// last checkpoint. That is written every 10 seconds plus 20 ms for each container, sooner when
// one starts or ends, and at a clean exit. If the agent is killed, a container that is not in
// a checkpoint yet and ends before the restart leaves no record.
//
// Without a state directory, a tree's counters start again from what the kernel still
// remembers. That is less than before if a process has ended unreaped. So where a tree is
// older than the agent and that may have happened, its counters on /metrics start from zero.
// rate() then shows an ordinary reset, and lacks only the time between the scrapes around the
// restart. JSON, OTLP and records have the kernel's total.
package lifecycle
