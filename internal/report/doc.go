// Package report sums the records of containers, or a hub's summaries, into what each
// workload, application, user or queue reserved and used, and shows single records.
// It touches only the agents that it is told to ask and, for very many rows, a
// temporary file.
//
// # What counts
//
//   - A container with others inside it, such as the service of a NodeManager, is left out and
//     counted in hosts_omitted, since its figures include theirs. That is decided for CPU and
//     for memory separately, by the records' parents. Its runs that held no container count as
//     usual. A pod's container is never a host: it counts whole, and what it starts, such as a
//     build's Docker, is left out.
//   - report takes about 110 MiB at most, so it can run in the agent's pod. Past some 250,000
//     rows it sorts them in a nameless temporary file, in $TMPDIR or else in a state
//     directory. If it can write in none, it fails and prints no rows.
//
// A node that is given twice is refused.
//
// # Keys in JSON and CSV
//
//   - name, runtime, queue, node: the group. name is empty for records with no application,
//     user or queue.
//   - records, incomplete: records in the group, and those whose last moments may be missing.
//   - unallocated: records with no reservation of CPU, or none of memory.
//   - reserved_vcore_hours, reserved_gib_hours: the last reservation times the duration.
//     Outside YARN a vcore is a core.
//   - used_vcore_hours, used_gib_hours: CPU time in vcores, and the mean memory footprint
//     times the duration.
//   - unused_vcore_hours, unused_gib_hours: reserved less used, over the records that have
//     both. Negative for more use than was reserved.
//   - reserved_gpu_hours, used_gpu_hours, idle_gpu_hours: over the records that reserved or
//     used a GPU. Time in which use was not known is neither used nor idle.
//   - oom_kills: their sum.
//   - peak_vcores: the highest sample of any one container.
//   - peak_memory_bytes: the highest memory_need_bytes of any one container, or a process
//     tree's highest sample.
//   - suggested_vcores: the highest p95 of any one container plus 20%, rounded up to 0.1.
//   - suggested_memory_bytes: the peak plus 20%, and after an OOM kill at least 1.5 times the
//     limit, rounded up to 64 MiB.
//   - min_vcores: the least that is needed: the highest p95, or the limit that held a
//     container back.
//   - max_memory_bytes: the most that any container can have needed, where that is known for
//     all.
//
// Each figure is taken over the records that have it. The number that do not is in missing in
// JSON, and in the column KEY_missing in CSV. The JSON is one object, with version, by, since,
// until, first_end, last_end, hosts_omitted, rule, a total and the groups.
//
// The suggestions for workloads are those of package advise.
//
// # Doubts
//
// A plain size rests on complete figures. Otherwise the reasons are in doubts in JSON, and in
// the columns KEY_doubts in CSV. The table marks such a size with ?. Where the need is unknown
// there is no size, and the table shows > and the least that is needed. One record's doubt is
// its whole row's.
//
//   - throttled (>): throttled in half its periods, or in over 5% of them with a p95 at the
//     limit.
//   - cpu_limit (?): throttled in over 5% of its periods, or its p95 is within 10% of its
//     quota or cpuset.
//   - cpu_incomplete (?): cpu_complete is 0.
//   - oom_killed (?): it was killed before it had all it needs.
//   - unseen_peak (?): a peak between samples cannot be ruled out: page cache could hide it,
//     or there is no high-water mark, as for a process tree.
//   - may_include_cache (?): the record has no memory_need_bytes, so the size is from the
//     kernel's mark. It is enough, and may be too much.
//   - cache_unknown (>): the same, but its I/O or a full limit suggests that the mark is page
//     cache.
//   - incomplete (?): its last moments may be missing.
//   - no_figures (?): some records lack the figures.
//
// Samples miss a brief peak of memory. The kernel's high-water mark has it, but also has page
// cache, which grows to fill any limit. So a record's memory_need_bytes starts from the
// highest sample of usage less page cache, plus swap. Shared memory and tmpfs count as need.
// Evidence of a peak between two samples then raises it:
//
//   - The mark rose: the need is at least the mark, less the cache of that time.
//   - A limit, the container's or an ancestor's, evicted cache, and no other cache took its
//     place: the need is at least the mark, less the cache that was left.
//   - Page faults, which on cgroup v2 include the size of huge pages: the need is at least
//     what they brought in, up to the mark.
//   - On cgroup v1, pages were freed that were not cache: the need is at least those pages, up
//     to the mark.
//
// A file can look like a peak, and then the size is too large. That happens if it is written
// and deleted between two samples, or deleted just after it filled the limit.
//
// One kind of peak leaves no evidence, and the size is then too small. It takes no counted
// faults (tmpfs, a memfd, or huge pages on v1) and lies between two samples. It also stays
// below the mark, or new cache takes its place before the next sample. On v1, such a peak in
// tmpfs or a memfd is still found if no limit was reached. The size has the doubt unseen_peak,
// and max_memory_bytes covers the peak.
//
// # Measured
//
// A million generated records in 1,000 applications gave all 14,000 figures within 10⁻¹⁴ of
// the generator's integer sums. On two shared vCPUs of an AMD EPYC, report --state-dir on
// 200,000 generated one-job applications (238 MiB), with nothing writable, took 12 s of CPU
// and 106 MiB of RSS. On 2,000,000, with only that directory writable, it took 147 s and 109
// MiB.
package report
