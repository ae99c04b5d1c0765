// Package run runs a command and accounts for its whole process tree. It makes
// this process a subreaper, forwards signals to the command and reaps every
// child, so the process must have no other use for its children.
//
// # Status and signals
//
//   - The command exits: run has the same status, or 128 plus the number of a fatal signal.
//   - It cannot be started: 127 if it is not found, and otherwise 126.
//   - The report cannot be written: it goes to stderr, and a status of 0 becomes 1.
//   - A daemon does not end: --max-wait 10s, or Ctrl-C, reports what there is as incomplete.
//     run does not stop the daemon.
//   - HUP, INT, QUIT, TERM, USR1, USR2 or ALRM: the command gets it. After one of the first
//     four, what it leaves behind is waited for 1 s at most.
//   - INT or QUIT in the foreground of a terminal: it is taken as typed, so the command has it
//     already and gets no second one.
//
// CPU time and disk use are the kernel's totals. Memory and the CPU percentiles come from a
// sample every --interval (200 ms). Memory is the tree's footprint, so a shared page counts
// once. Its peak is raised to the kernel's mark for the largest process, which catches a spike
// between samples. A small command that ends before the first sample has no memory figures.
//
// Work that is handed to a process outside the tree, such as a Docker daemon, is not counted.
// The kernel's totals also lack children whose parent ignores SIGCHLD. They count up to their
// exit with exit accounting, and otherwise up to their last sample. cpu_complete is 1 only if
// exit accounting shows that there were none.
//
// # Measured
//
// On two shared vCPUs of a 2.6 GHz Xeon under other load, with Linux 7.3.
//
//   - run, parallel build: go build -p 4 encoding/json with an empty cache, as nobody, against
//     cpuacct.usage of a cgroup that held only the job. Result: 14.043 s against 14.045 s.
//   - run, daemons: a script that detaches two sessions, which start 80 orphans, compared in
//     the same way. Result: 1.3672 s against 1.3668 s.
//   - Cost of run: time jiffymon run sleep 10 with 5,100 processes on the machine; each sample
//     lists them. Result: 3% of a core.
package run
