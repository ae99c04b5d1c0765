// Package diagnose finds what went wrong in a node's snapshots, and who caused it. The
// same code serves a running agent and a recording, and knows only package metric.
//
// Snapshots are taken together in windows of five seconds. In each window a rule looks
// for its symptom in each container. Windows in a row with the same symptom make an
// episode, which gathers the evidence, and an episode that lasts becomes a finding.
//
// Figures here are float64, with NaN for one that is unavailable. Every comparison with
// NaN is false, so no rule fires on a figure that it lacks.
//
// Findings are not stored. why runs the detector over the history, so a better rule also
// explains old incidents.
//
// # Rules
//
//   - cpu_throttled: a quota stops a container in a fifth of its periods. The finding says
//     whose quota it is, and who else used it.
//   - cpu_contention: a container waits for CPU a fifth of the time, not counting throttling.
//     On busy CPUs 2% is enough, if that is a quarter of its own use. The finding says who
//     used the same CPUs.
//   - cpu_steal: the hypervisor withholds a tenth of the node's CPU time. The finding says
//     that no container caused it.
//   - memory_contention: a container waits for memory 5% of the time, or 2% under a limit that
//     is full. The finding says whose limit was full, or that the node was short, and who
//     grew.
//   - io_contention: a container waits for I/O a tenth of the time, and is worse off than
//     before, while neighbours move twice as much. The finding says who used the same disk.
//   - oom_kill: a process is killed for lack of memory. The finding says whose limit it was,
//     who was killed and who grew.
//   - pids_limit: a fork is refused. The finding says whose limit it was, and who had the
//     threads.
//   - memory_growth: memory other than page cache rises steadily, and would fill a limit or
//     the node within 20 times the length of the rise. The finding says the rate, and the time
//     left.
//   - gpu_idle: under 1% of a container's reserved GPUs is used for ten minutes. The finding
//     says the GPU-hours that went unused.
//
// A wait must fill two windows, and growth five.
//
// # Culprits
//
// A neighbour is a suspect only if it used the same CPUs, disk or limit. The CPUs come from
// the affinity of its busiest processes, or else from its cpuset. A host is not blamed for the
// containers inside it.
//
//   - If suspects' use rose when the trouble began, those are the culprits, the largest rise
//     first.
//   - If none rose, a culprit must use twice as much as the victim. If the time before is not
//     on record, it must also stand out from the others.
//   - If the victim used the most itself, nobody is named.
//
// Work outside any container can be the cause. The text then says so, and culprits leaves it
// out.
//
// # Live findings
//
//   - The log: each finding once, when it begins; at most 20 a minute.
//   - /api/v1/findings: up to 256 that go on, or ended in the last 15 minutes.
//   - jiffymon_findings_total{kind}: how many there have been.
//   - jiffymon_finding: 1 while a finding goes on, and 0 for five minutes after. Its labels
//     are kind, id, runtime, name, app, queue, culprit, culprit_id and limit_cgroup.
//
// # Limits
//
//   - Waits come from the kernel's pressure figures, which a container has only with a cgroup
//     in the unified hierarchy. For process trees and on cgroup v1, cpu_contention is of the
//     whole node, and waits for memory and I/O are not found.
//   - On cgroup v1, newer kernels count I/O only under a throttle rule. The rates of the
//     busiest processes then stand in, whatever their disk. The packaged agent needs the
//     drop-in process-io.conf to read those.
//   - Pressure is read every five seconds, so a wait's start and end can be that late. A kill
//     is noticed up to two ticks late.
//   - A wait that goes on is one finding. A neighbour that joins in later is weighed over all
//     of it, and so can rank below a steady one.
//   - Contention for caches, memory bandwidth or the network leaves no wait that the kernel
//     counts.
//   - Threads that are pinned apart from their process's first thread are taken to share its
//     CPUs.
//   - A program that is warming up also grows steadily. The finding says if the growth then
//     stopped.
//   - Where the history is by the minute, troubles shorter than that can be missing.
//   - A report has at most 1,000 findings, the latest, and counts the rest.
package diagnose
