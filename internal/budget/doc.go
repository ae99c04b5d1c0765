// Package budget divides the agent's memory limit. On a node with too many
// containers the agent first uses more CPU, and then omits some containers, but
// it is not OOM-killed.
//
// It reads the limit of our own cgroup, and changes only our own process.
//
// There is a container for each 64 KiB of the limit, and a held file for each 18 kB. Go's soft
// limit is half of it, and a checkpoint may take an eighth. With eBPF, and unless GOGC is set,
// the agent collects garbage when its heap has grown by a quarter.
package budget
