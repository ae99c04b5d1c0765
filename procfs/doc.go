// Package procfs reads Linux's /proc: single processes, whole process trees
// and the node.
//
// It only reads, and touches nothing outside the root that it is given. It never
// opens cmdline or environ: such a read can hang on a busy process, and block that
// process too. So can a read of smaps, so those are rare and have a budget.
//
// # Process trees
//
// A tick lists /proc once, reads each new process once to learn its parent, and then reads
// only members of trees. A process is its pid and start time. It joins a tree through its
// parent, or through a session that a member founded, and stays whatever it does later.
//
// The kernel adds a reaped child's whole CPU time to its parent's cutime. That is the only
// trace of a child that lived between two ticks, and a repeat of one that was seen. So when a
// member departs, what was counted for it is deducted from the rise of its reaper's cutime,
// and only the rest is added. Parents are read before their children, so a child that is found
// alive is not yet in its parent's reading.
//
// With exit accounting, a fork event makes a member and an exit event is its last reading.
// From there the same deductions keep it from counting twice. Events are drained on a timer
// and applied after the tick's reads. If one was lost, the whole batch is dropped: a history
// with holes could pin an exit on the wrong process.
//
// eBPF also reports each thread's final time when the kernel frees it. In a round that has all
// its events, every process is then counted by itself, and the CPU time in cutime is set
// aside. A round that lacks some counts as above.
//
// A tree includes descendants that have moved to other cgroups. Init's would be the whole
// node, so init.scope counts only its own processes. A process's CPU time moves in steps of 10
// ms, so a tree's rate over one second is good to about one point per busy process; its
// counter loses nothing. A process's RSS is the estimate in its stat, which lags by some pages
// for each CPU that it has run on.
//
// # Exit accounting
//
// Events are followed only while a tree is measured. With taskstats, a process that no member
// of its tree waits for lacks what it used since the last scheduler tick, about 2 ms at 250
// Hz, and turns cpu_complete to 0. So does a zombie, while it is left unreaped.
//
// With taskstats, exact means to the 10 ms steps of /proc. Orphans of 50 ms then read about 4%
// low, and those of under a millisecond may not count at all.
//
// cpu_complete also turns 0 for good when the agent restarts, and when events are lost, as
// above 25,000 new processes a second on the node. That never moves a counter. A cgroup's
// counter has none of these losses.
//
// # A tree's footprint
//
// The footprint of a single process is its RSS. For several, the agent makes an estimate at
// every tick from stat and statm, which are open to all. When the sharing between them may
// have changed by 2% and 1 MiB, it corrects that from their page tables, in smaps_rollup or,
// before Linux 4.14, smaps. memory_rss_bytes and Hadoop's figures stay the sum of RSS.
//
//   - Private, with page tables: in full. By the estimate alone: in full.
//   - Inherited at a fork, with page tables: once, and again for each copy that a write makes.
//     By the estimate alone: once, and again for each page fault of a child that may have made
//     a copy. If those copies are over half of the rest and over 32 MiB, there is no figure.
//   - Files and shared memory, with page tables: once. By the estimate alone: that of the
//     process that maps the most, which is too low if they map different files.
//
// Reading page tables has these limits:
//
//   - It takes the processes' user, or CAP_SYS_PTRACE. Without that, a missing figure is
//     denied.
//   - The kernel takes about 6 ms for each GiB, during which the process can map and unmap
//     nothing. So these reads get 0.5% of one core in all, in bursts of about 300 ms, and the
//     last correction stands until a tree has its turn.
//   - A tree with a process of over 8 GiB, or with over 64 GiB of RSS, has only the estimate.
//     A missing figure is unsupported.
//   - Pages shared with processes outside the tree count at least as far as one member maps
//     them, so two trees can both count one.
//
// # Networks
//
// Counters belong to a network namespace. The first container seen in one reports them. For
// the others, and those on the host's network, they are unsupported. Namespaces are told apart
// by the inode of /proc/PID/net/dev, which takes no privilege; under hidepid they are denied.
//
// Only a namespace's uplinks count, and not its loopback, bridges, tunnels, VLANs or the veth
// pairs of its guests. They are told apart by the routes and multicast groups in
// /proc/PID/net. That can leave several candidates: the ports of a bridge that has the default
// route, or the links of a namespace that forwards packets or runs an overlay. Then an uplink
// is:
//
//   - a veth whose other end is in the namespace of pid 1 or of the agent, as the mirrored
//     counters of the two ends show;
//   - a link with a default route;
//   - a link with a name like eth0, ens5, net1 or ib0. Among a bridge's ports a name counts
//     last, and only if one port has such a name.
//
// A remaining link is left out if an overlay, a VLAN or forwarding that has no other
// destination accounts for it. Otherwise the network figures are unsupported.
//
// I/O and network counters keep the traffic of a device or interface that is removed while the
// agent runs.
//
// Before Linux 5.1, a bridge can be told from an uplink only by a default route or a usual
// name.
package procfs
