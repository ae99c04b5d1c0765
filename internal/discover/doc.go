// Package discover says which containers exist, and never measures them. It
// runs outside the sampling loop, and gives the monitor a whole inventory
// whenever something changes. If a part fails, its last result stays in use.
//
// An inventory is built in this order:
//
//  1. The processes that the operator names.
//  2. The cgroups that a glob or a [Matcher] picks from the cgroup tree, and the
//     cgroups that hold any remaining processes.
//  3. What each [Decorator] adds: names, allocations and YARN's process trees.
//  4. Each container's workload.
//  5. Pause containers, and those that the operator excludes, are removed.
//
// The package only reads.
//
// The cgroup tree, YARN's pid files and each source of names keep their own state, and only
// report that they may have something new. changes, in internal/discover/changes.go, decides
// from those reports when to build an inventory, and sends it if it differs from the last. A
// new cgroup or name is sent at once, and a removal within a second.
//
// A new source of names or allocations is a Decorator, which answers from memory, and a Task,
// which does its I/O.
//
// # What is found
//
//   - kubernetes: cri-containerd-ID.scope, crio-ID[.scope], docker-ID.scope, kata_ID or ID in
//     a pod, with either cgroup driver; static pods, kind, k3s. The id is the container's.
//     Also from the path: labels pod_uid and qos.
//   - docker: docker-ID.scope, nerdctl-ID.scope, or any cgroup named by 64 hex digits. The id
//     is the container's. Also from the path: user, a uid, if rootless; app is the ECS task.
//   - podman: libpod-ID[.scope], libpod-payload-ID. The id is the container's. Also from the
//     path: app is the pod's id; user if rootless.
//   - systemd: *.service of the system manager; machine-*.scope; Proxmox's qemu.slice/N.scope;
//     a login user's user-UID.slice. The id is the unit. Also from the path: name, with \x2d
//     decoded; a machine's name; a login's user.
//   - slurm: slurm*/uid_N/job_J; *slurmstepd.scope/job_J or /SLUID. The id is job_J, or the
//     SLUID. Also from the path: app; user on v1.
//   - nomad: ALLOC.TASK[.scope] under nomad or nomad.slice. The id is ALLOC.TASK. Also from
//     the path: app is the allocation, name the task.
//   - lxc: lxc/NAME, lxc.payload.NAME. The id is the name.
//   - cgroup: *.libvirt-qemu, *.libvirt-lxc; the jobs of Firecracker's jailer, Mesos,
//     HTCondor, PBS, LSF and Apptainer; any other that holds processes. The id is the path.
//     Also from the path: name.
//
// make e2e-guest runs a kubelet with containerd, systemd, Docker, Podman, LXC 5.0, Slurm 22.05
// and Nomad 1.11, on both cgroup versions. The other layouts, CRI-O's among them, are tested
// from their documented or reported form only.
//
// Containers nest to any depth. Docker in a pod, kind in Docker in LXC and a service's
// containers are all listed, and each has the row around it as its parent. A container's own
// sub-cgroups and systemd units are part of it. So is everything in a batch job, such as
// Docker in a YARN container or the steps of a Slurm job.
//
// Pause containers are not listed. One is a container of a pod whose only process is pause (or
// Podman's catatonit) and which the kubelet has not named. Telling so needs the host's pid
// namespace (hostPID); without it, or under hidepid, a pause container is listed with no name.
//
// When nothing is named and nothing is found running, sample and top show the machine's
// top-level process trees, and say so.
//
// # Cgroups that are not containers
//
// A cgroup whose processes are in no other row gets one, with the runtime cgroup and its path
// as id.
//
//   - For processes in /acme.slice/web.scope/worker, /init.scope, /system.slice/run-u9.scope,
//     /mnt-data.mount, the row is the scope or mount.
//   - For processes in /acme/guests/vm7/vcpu0, the row is /acme/guests/vm7: the highest cgroup
//     with a digit in its name, below the top level.
//   - For processes in /default/plain, as from ctr run, the row is that cgroup.
//   - For processes in /batch itself, beside its containers, the row is /batch, as their
//     parent.
//   - For processes in conmon's or an LXC monitor's cgroup, the row is that cgroup, once it
//     has used 10 seconds of CPU.
//   - For processes in a v1 cgroup with no CPU accounting, the row is that cgroup, unless
//     another row measures its processes from /proc already.
//
// Such a row appears when its cgroup is half a second old, and counts from the cgroup's
// creation. If 20 children of one cgroup come and go within 10 seconds, that cgroup is listed,
// and while this goes on its children must be 10 seconds old to be listed too. So short scopes
// show as load and do not fill the ledger. Processes in the root cgroup, such as kernel
// threads, count in outside_cpu_per_core_percent.
//
// unmatched_cgroups counts those of these cgroups that no rule knows, whether or not they are
// listed.
//
// # Two cgroups with one id
//
// Both are listed. One has the id, and the other has its path as id and the runtime cgroup.
// The id goes to:
//
//  1. the one inside fewer containers and services, so that a container's owner cannot take an
//     id from outside it;
//  2. the one that is already running under the id, for at least 5 seconds;
//  3. the one that a runtime's own rule knows, before a cgroup that is merely named by 64 hex
//     digits;
//  4. the one that holds processes or has just been made, before one that has leaked.
//
// A name given to --pid comes before all of them. On v1, cgroups of one id that share no
// hierarchy are one container. A user with a delegated cgroup can still invent containers in
// it; their parent shows whose they are.
//
// # Choosing
//
// A --discover list without cgroup leaves out the rows of that runtime. The containers of a
// runtime that is not in the list never come back as cgroup rows.
//
// The * of a pattern also matches a slash. Patterns do not apply to --pid and --cgroup. A
// pattern on a name takes effect when the name arrives, so an excluded container can show for
// a moment.
//
// --pid NAME=PID measures a process and all its descendants under the id NAME. It stays listed
// after it ends, with every figure gone.
//
// --cgroup GLOB measures each cgroup that matches, now or later, under its path: /batch/*
// gives /batch/a and /batch/b. The path starts below the cgroup root or, on v1, below any
// controller's directory. *, ? and [a-z] match within one component, and a backslash is an
// ordinary character, as in /system.slice/system-serial\x2dgetty.slice. A cgroup with no
// process in it is not listed.
//
// # How soon
//
// inotify hands a new cgroup to the monitor within milliseconds, even one that is already gone
// again. A container of a pod follows once its program has started; it still counts from zero.
//
// inotify is only a shortcut. Every 5 seconds a walk checks the tree by link counts, and once
// a minute directory by directory; where there is no watch it always does the latter. With
// many containers on v1, the hierarchies other than CPU's take turns, so a cgroup that is only
// in one of those and that inotify misses can take a minute or more to find. When a directory
// cannot be read, what was last seen in it stands. A cgroup that is no container and stood
// empty for a while is looked into every 5 seconds; with over 50 of them, 10 are looked into
// each second.
//
// discovery_gaps counts the times that containers may have come and gone unseen, and the log
// says where, once a minute at most. Their CPU time is in the node's figures, but they have no
// record. A gap is one of these:
//
//   - A new directory, such as Slurm's uid_N, had CPU time from children that were gone before
//     it was watched, or was itself gone by then. That happens when the agent is paused or
//     starved.
//   - A container's cgroup was made twice before the agent could read it.
//   - inotify's queue overflowed.
//   - Something ran, between two walks, in a directory that could not be watched.
//
// With eBPF none of these is a gap: the kernel reports each removal, and a runtime's container
// gets its record from that.
//
//	Containers  Walks, if nothing changes  A new inventory  From mkdir to the monitor
//	1,000       1.1 ms of CPU a second     2 ms of CPU      8 ms
//	10,000      35 ms of CPU a second      29 ms of CPU     not measured
//
// Measured as root by go test ./internal/discover -run '^$' -bench . -benchtime 168x: real
// cgroups, two containers to a pod, on a hybrid host with two busy virtual AMD EPYC cores.
// Changes that come close together share an inventory.
//
// # Limits
//
//   - Cgroups looked at: 100,000, and 32 levels deep. A container counts twice and a pod's
//     four times; a path counts again for each 256 bytes. That is at most about 70 MiB. Past
//     that: the rest count in an ancestor's row, and the log says how many.
//   - Cgroups below one service or container; below all of them: 20,000; 50,000. Past that:
//     the same; others are not affected.
//   - Children of a directory that has no containers: 20,000. Past that: the same.
//   - Rows of cgroups that are not containers: 256, and 128 with one parent. Past that: empty
//     ones make room; then the parent is listed for the rest. Past 64 such parents and
//     top-level cgroups, / is.
//   - inotify: 4,096 watches; the kernel's queue of events. Past that: the walk finds the
//     rest; after an overflow, within a second.
//   - A read of a kernel file: 1 second, and 16 hung at once. Past that: the container is
//     listed; a pause container may go unnoticed.
//   - Log links: 100,000. Past that: no new names, and a log line.
//   - Pods; their names and labels; one object of an answer: 20,000; 32 MiB; 8 MiB. Past that:
//     the same.
//   - A request other than a watch: 30 seconds. Past that: the same; it is retried, at longest
//     after two minutes or as Retry-After says.
//
// If the log says "new cgroups may take seconds to be found", raise
// fs.inotify.max_user_watches or max_user_instances.
package discover
