// Package bpf makes figures exact, or cheaper, with eBPF programs. They only
// observe, are never pinned, and end with the process.
//
// [Load] needs CAP_BPF and CAP_PERFMON, and nothing after it needs any privilege.
// Each feature loads by itself, and the caller uses files in place of one that
// does not. The programs are in c/, and build.sh compiles them to objects/.
//
// # Features
//
//   - totals: the final figures and exit code of every cgroup whose processes end, even while
//     the agent is paused. Without it: a cgroup that is removed at once has an incomplete
//     record, and no exit code. It needs Linux 5.19.
//   - processes: the exact CPU time of a tree's processes at any lifetime, their I/O, and a
//     cheaper read. Without it: orphans lack their last moments, or are missed. It needs Linux
//     5.19.
//   - cpu_v1, cpu_v2, bandwidth, memory, memory_limit, pids, io, cpuset, pressure and members:
//     a cgroup's figures without its files. Without it: the files are held open, which takes
//     more CPU and kernel memory. They need Linux 6.1.
//   - memory_stat: the same for memory.stat. Without it: that one file is held open. It needs
//     a kernel with the bpf_mem_cgroup functions: 7.3 has them, 6.1 does not.
//
// Each is tried by itself, so a backport counts. All need a 64-bit little-endian kernel with
// BTF. They have run on x86-64, on Linux 6.1 and 7.3. processes needs --proc-root to show the
// agent's own pid namespace. run and threads use no eBPF.
//
// The agent gives up both capabilities on every thread, and CAP_SYS_ADMIN too, before it
// listens, dials or starts a helper. The programs show the pid, parent and use of every
// process in its pid namespace, and the paths and use of cgroups. They show no name of a
// process and no address in the kernel.
//
// # Where the files win
//
// The programs read the kernel's own structures, whose meaning a kernel may change. So the
// agent reads a few cgroups and processes both ways at its start, and then one cgroup every
// five seconds and a few processes every 64 ticks. check compares up to 64 of each. A part
// that disagrees is read from files at once, and for good after three disagreements in a row.
// The log then names the figure.
//
// Files are also read, for as long as it applies:
//
//   - for a cgroup that starts or ends, for a few new ones between ticks, and on a node where
//     few of the cgroups are measured;
//   - for the I/O of a cgroup that has done any, for the list of its processes when that has
//     changed, and for cpu.stat.local;
//   - for a tree in which a process's first thread has exited, or whose counters moved during
//     the read;
//   - for a tick whose pass waits too long. A pass takes the lock that making and joining
//     cgroups takes.
//
// The kernel adds up a cgroup's pressure every two seconds, and for each reader of its files.
// So with eBPF the totals can be two seconds older.
//
// # Lost events
//
// The node's ebpf_lost_events counts what the programs could not report. No counter moves
// because of a loss.
//
//   - Forks and exits: those of 6,000 processes in 250 ms, or while the agent is paused;
//     262,144 events between two ticks. Past that: every tree's cpu_complete turns 0.
//   - A process's final CPU time comes within 15 seconds. Past that: its tree's cpu_complete
//     turns 0.
//   - Removals: about 4,000 while the agent is paused, of which a container on v1 takes up to
//     five. Past that: its record is incomplete, or missing.
//   - 65,536 cgroups, counted once for each of cpuacct, memory, pids and the unified
//     hierarchy. Past that: further ones have no exit code, and no record if they are never read.
//
// A kernel that is hardened to hide init reports nothing that happens while init is on a CPU.
// There a tree with many short processes soon misses a final time, and says so.
//
// Past 25 new containers or reads of them a second, the agent takes them in batches, up to a
// second late. Their totals are as exact, but a life shorter than that may have no samples of
// memory, and its runtime may have forgotten its name.
package bpf
