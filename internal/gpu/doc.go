// Package gpu reads a node's GPUs and what each process uses of them. It knows
// nothing of containers.
//
// NVIDIA's GPUs are read by a helper program, which this package starts and
// supervises: NVIDIA's library needs cgo, and a call into it can hang. AMD's and
// Intel's are read from sysfs and from the fdinfo of DRM descriptors.
//
// The GPU collector asks this package for a reading by process, and divides it among the
// containers that list those processes.
//
// A node without a GPU starts no helper, looks again once a minute, and has the reason
// unsupported. On AMD and Intel, a container's GPU time is that of each client's busiest
// engine.
//
// A container without a process on a GPU has 0. Like CPU time, the use of a container is part
// of its host's. Each device lists only the innermost containers, and has what they do not
// explain as outside_percent, outside_memory_bytes and outside_energy_joules. In JSON the
// devices are the snapshot's gpus.
//
// The counters start when the agent finds the container. A record covers the whole run, across
// restarts of the agent, but lacks what was used while no agent could read the GPU, and up to
// one interval at the end. A record or a heartbeat's application that has no GPU figure leaves
// the keys out.
//
// # When there is no figure
//
//   - stale: the driver hangs, or the helper has crashed. After ten seconds without an answer
//     the helper is killed. Another starts after a pause that grows to a minute.
//   - gone: a GPU is lost. The other GPUs go on. It is looked for every 30 seconds.
//   - reset: the driver has been upgraded. The helper lets go of the devices, so that the old
//     kernel module can be unloaded.
//   - denied: the devices are closed to the agent; the driver's pids are of another namespace;
//     or other users' descriptors cannot be read.
//   - unsupported: the driver times no process under MIG, MPS or ROCm; or the helper or the
//     library is missing. Memory is still divided where the driver lists it.
//
// # Limits
//
//   - NVIDIA's driver notes a few times a second which process is on the GPU. On a shared GPU
//     one reading's division is therefore noisy, and gpu_seconds over a minute is the better
//     figure. It keeps about ten seconds of that, so with a longer --interval the last ten
//     stand for the whole.
//   - A process that enters a container from outside, as under kubectl exec, is outside it for
//     up to five seconds.
//   - On AMD and Intel, a process that opens a GPU long after its start is found up to a
//     minute late, and its time counts from then.
//   - AMD's device utilisation is that of the moment. On a kernel whose fdinfo names no
//     client, containers have no figures.
package gpu
