// Package cgroup reads the resource use and limits of Linux control groups, on
// v1, v2 and hybrid hosts. Each controller is taken from whichever hierarchy
// has it, as shown by what lies under the root, so a host mount in a pod and a
// copied tree read like the live one.
//
// It only reads, and touches nothing outside the roots that it is given.
//
// # Reading
//
// Files are held open and read with pread. Descriptors within 1,024 of the open-file limit are
// never held; past that point files are opened for each read. One descriptor for each
// container is kept back, because noticing its end matters more than holding a file.
//
// CPU time and memory usage are read at every tick, and what moves with them only when they
// moved. Everything else takes turns, so that each tick does an even share.
//
// A copied tree, and so a test's fixture, takes the same path. kernel.Root alone knows the
// differences: it holds no descriptor of a copy, watches nothing in it, and takes no namespace
// or time of creation from its inodes.
//
// A held cgroup costs about 90 KiB of kernel memory. A file that is opened for each read costs
// twice the CPU or more.
//
// An eBPF iterator gives a row for each cgroup of a hierarchy, or for each process.
// cgroup/rows.go says which column answers for which key of which file, and procfs/rows.go
// fills the same reading that stat does. Whatever a row cannot answer is read from the file,
// so nothing above these two packages knows the difference. Each set of figures is a program
// of its own, which runs only if enough groups asked for it in the last round. Package
// internal/bpf says how rows are checked.
//
// # What the kernel counts
//
// The kernel charges a request to every device that it passes. io_read_bytes and
// io_write_bytes count it once, at the top of a stack of device-mapper, RAID, bcache or loop
// devices, so a mirrored write is one write. The stack is read under --sys-root. disks in JSON
// has each device as the kernel counts it, and marks the upper ones stacked.
//
// Where the kernel kills a whole cgroup at once (memory.oom.group, which Kubernetes sets on
// v2), it counts the first victim twice. A container's oom_kills counts it once; the node's is
// the kernel's own count. The log names each container that loses a process, and so do
// recent_oom_kills in JSON and jiffymon_oom_kill_time_seconds, for 15 minutes.
//
// If v2 is mounted with memory_localevents, oom_kills leaves out kills in the cgroups inside a
// container. On v1 the kernel forgets a kill with the cgroup that it was in, so one that is
// removed before the next tick takes its kill along.
//
// The oldest kernel is Linux 3.10, as in RHEL 7. Older file names are tested on fixtures, and
// the oldest kernel that the tests boot is 6.1. A cgroup's thread count and pids limit need
// Linux 4.3, and threads_refused needs 4.8.
package cgroup
