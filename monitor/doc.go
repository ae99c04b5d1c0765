// Package monitor samples containers and their node at a fixed interval and
// turns the readings into snapshots, and into a record of each container that
// ends.
//
// It is told what exists and measures it, through packages procfs and cgroup.
// It never signals a process, writes a cgroup or enforces a limit.
//
// # One tick
//
// Monitor.Sample, in tick.go, takes four steps. Each hands its result to the next.
//
//   - Read takes the containers, and gives a reading of the node, and one of each container.
//   - Advance takes the readings, and gives each container's next state, and the records that
//     are due.
//   - Derive takes the readings of those that run, and gives the snapshot: rates, nesting,
//     limits, sums and the collectors' figures.
//   - Publish takes the snapshot, and gives saved state, and then the snapshot for every
//     reader.
//
// Between ticks the loop reads only cgroups that are new, have emptied or are due their
// record, and new YARN process trees.
//
// # Counters and rates
//
// Counters stay integers until they have been subtracted. A rate is never taken across two
// sources, two cgroup inodes or two process start times; the tick at which one changes gives
// reset. A container that starts while the agent runs counts from zero, so it has a rate at
// its first tick. No wall-clock time enters a rate or an identity. If the agent is held up
// between reading a counter and reading the clock, it reads both again.
//
// # When something goes wrong
//
//   - A kernel file is unreadable or malformed: only its figures are unavailable.
//   - A read hangs: that container is stale within an interval, and is not read again until
//     the read returns. If it ends, its record waits as long. The others go on.
//   - The agent is paused, or starved of CPU: the next rate covers the whole gap, as
//     cpu_window_seconds says. No counter loses anything.
//   - The clock steps: rates and identities do not move. Times in new snapshots and records
//     follow the clock.
//   - A CPU goes on or off line: the node's rates are reset for one tick.
//   - A cgroup is replaced at the same path: the old one gets its record. The new one's first
//     rate is reset.
//   - Descriptors run out: files that are held open go on. The rest are stale until there is
//     room.
//   - /proc has hidepid: other users' trees are denied. Cgroups' figures go on.
//
// # Nesting and limits
//
// Discovery gives each container the parent that its path suggests. After each tick's reads,
// the monitor decides for each resource whose figures really include it. For a process tree,
// and for a v1 cgroup that is missing from some hierarchies, that takes a look at other
// cgroups' lists of processes. The look is repeated at growing gaps, up to 30 seconds, and at
// once when a new cgroup holds one of the tree's processes.
//
// A cgroup's reading includes the ancestors that set a limit. The monitor merges those into
// one entry for each ancestor, picks the limit that binds each container, and divides a shared
// quota's throttling.
//
// On cgroup v1, for example, YARN's LinuxContainerExecutor gives a container a CPU cgroup and
// leaves its memory in the NodeManager's service. The container then has a memory_parent and
// no cpu_parent.
//
// A limit can be set on a container or on any cgroup above it, such as a pod or a slice. The
// one that binds is the one that the container would reach first: the limit with the least
// room left by its neighbours, or the quota that throttles most.
//
//   - The kernel counts a quota's periods only in the cgroup that has the quota. jiffymon
//     divides an ancestor's among the containers below it, by their part of its CPU time. A
//     container with no quota of its own then has the quota's ratio of throttled periods, and
//     a sum over containers counts the quota once. From Linux 6.6, cpu_throttled_seconds is
//     the container's own time and needs no dividing. Divided counters start from zero on
//     /metrics when the agent does.
//   - A container that has no cgroup for a resource has the limit of the container that its
//     processes are in.
//   - Where crun has put the whole container into a child named container, that child's limits
//     count as the container's own.
//
// # Reads that hang
//
// No deadline frees a thread that sleeps in the kernel. Reads therefore run on a worker, and
// the loop leaves a worker behind that has spent about half an interval on one read. That
// container is stale and is not read again until the read returns.
//
// # Limits
//
//   - Containers: 50,000, or what fits in memory. Past that: new ones are counted in
//     containers_omitted, and the log says so.
//   - Processes on the node, while a tree is measured: 65,536. Past that: trees are stale, and
//     the log says why.
//   - Cgroups inside one container: 10,000, and 32 levels. Past that: its process count is
//     malformed.
//   - A name or label: 1,024 bytes. Past that: it is cut, and ends in a digest of the whole.
//   - A kernel file: 16 MiB; 4,096 devices or interfaces. Past that: its figures are
//     malformed.
//   - Reads that hang at once: 64 of cgroups, and 64 of processes. Past that: no more are
//     started, so all of that kind are stale.
//   - Files held open: the open-file limit, less 1,024 and less one for each container's
//     watch. Past that: the rest are opened for each read, which costs more CPU.
//   - Processes in trees whose files are held open: 6,000. Past that: the rest are opened for
//     each read.
//   - Fork and exit events from taskstats: 50,000 a second; between two ticks, 262,144, and
//     65,536 processes in trees. Past that: cpu_complete turns 0.
package monitor
