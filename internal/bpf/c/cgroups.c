// Iterators over a cgroup hierarchy. Each program gives one kernel.Part, as a row
// for each cgroup, and loads without the others. The columns are in the order of
// the constants in internal/kernel/rows.go.
#include "counters.h"

#define UNKNOWN (~0ULL) // only the file can tell
#define UNLIMITED (1ULL << 62)

struct cgroup_row {
	u64 id, parent;
	u32 descendants, populated;
	u64 columns[13];
};

// The kernel buffers only 32 KiB of a cgroup iterator's output, and cannot resume
// one. So the rows go to this page, and the reader skips what it has had.
enum { PAGE_ROWS = 4096 };

struct cgroup_page {
	u64 skip;   // set by the reader: the number of cgroups to pass over
	u64 resume; // what skip must be for the next page, or 0 after the last
	u64 count;
	u64 flushed, flushed_level; // the time of the last flush, and the level of its cgroup
	struct cgroup_row rows[PAGE_ROWS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct cgroup_page);
} output SEC(".maps");

static __always_inline struct cgroup_page *page(void) {
	u32 first = 0;
	return bpf_map_lookup_elem(&output, &first);
}

// ITERATOR declares a function that fills in a row, or returns false if the cgroup
// has none. The root of a hierarchy has none, since its files follow other rules.
#define ITERATOR(section, name)                                                         \
	static __always_inline bool fill_##name(struct cgroup *cgroup, u64 *column);        \
	SEC(section) int name(struct bpf_iter__cgroup *context) {                           \
		struct cgroup *cgroup = context->cgroup;                                        \
		struct cgroup_page *out = page();                                               \
		if (!cgroup || !out || context->meta->seq_num < out->skip) return 0;            \
		u64 count = out->count;                                                         \
		if (count >= PAGE_ROWS) return out->resume = context->meta->seq_num, 1;         \
		struct cgroup_row *row = &out->rows[count];                                     \
		describe(cgroup, row);                                                          \
		if (cgroup->level > 0 && fill_##name(cgroup, row->columns)) out->count++;       \
		return 0;                                                                       \
	}                                                                                   \
	static __always_inline bool fill_##name(struct cgroup *cgroup, u64 *column)

static __always_inline void describe(struct cgroup *cgroup, struct cgroup_row *row) {
	row->id = cgroup->kn->id;
	row->parent = cgroup->self.parent->cgroup->kn->id;
	row->descendants = cgroup->nr_descendants;
	if (HAS(cgroup, nr_populated_csets)) row->populated = cgroup->nr_populated_csets;
	else row->populated = cgroup->self.nr_populated_csets;
	row->populated += cgroup->nr_populated_domain_children + cgroup->nr_populated_threaded_children;
}

static __always_inline bool fill_cpu(struct cgroup *cgroup, u64 *column, u64 at, struct cpu_time time) {
	split(cgroup, &time);
	column[0] = at, column[1] = time.total, column[2] = time.user, column[3] = time.system;
	return 1;
}

ITERATOR("iter/cgroup", cpu_v1) {
	struct cpuacct *account = controller(cgroup, ENUM(cgroup_subsys_id, cpuacct_cgrp_id));
	return account && fill_cpu(cgroup, column, bpf_ktime_get_boot_ns(), cpuacct_time(account));
}

extern void css_rstat_flush(struct cgroup_subsys_state *css) __ksym __weak;
extern void cgroup_rstat_flush(struct cgroup *cgroup) __ksym __weak; // before Linux 6.16

ITERATOR("iter.s/cgroup", cpu_v2) {
	struct cgroup_page *out = page();
	if (!out) return 0;
	// One flush serves a whole subtree, and all its rows have the time of that flush.
	if (!out->flushed || cgroup->level <= out->flushed_level) {
		u64 start = bpf_ktime_get_boot_ns();
		if (css_rstat_flush) css_rstat_flush(&cgroup->self);
		else if (cgroup_rstat_flush) cgroup_rstat_flush(cgroup);
		else return 0;
		out->flushed = (start + bpf_ktime_get_boot_ns()) / 2, out->flushed_level = cgroup->level;
	}
	struct cpu_time time = {cgroup->bstat.cputime.sum_exec_runtime, cgroup->bstat.cputime.utime, cgroup->bstat.cputime.stime};
	return fill_cpu(cgroup, column, out->flushed, time);
}

ITERATOR("iter/cgroup", bandwidth) {
	struct task_group *group = controller(cgroup, ENUM(cgroup_subsys_id, cpu_cgrp_id));
	if (!group) return 0;
	u64 shares = BPF_CORE_READ(group, shares) >> 10, quota = BPF_CORE_READ(group, cfs_bandwidth.quota);
	if (cgroup->root->hierarchy_id == 0) shares = (shares * 100 + 512) / 1024; // cpu.weight
	column[0] = BPF_CORE_READ(group, idle) || !shares ? UNKNOWN : shares;
	column[1] = quota == ~0ULL ? UNLIMITED : quota / 1000;
	column[2] = (u64)BPF_CORE_READ(group, cfs_bandwidth.period) / 1000;
	*(struct throttling *)&column[3] = read_throttling(group);
	return 1;
}

ITERATOR("iter/cgroup", memory) {
	struct mem_cgroup *memory = controller(cgroup, ENUM(cgroup_subsys_id, memory_cgrp_id));
	if (!memory) return 0;
	column[0] = BPF_CORE_READ(memory, memory.usage.counter);
	return 1;
}

ITERATOR("iter/cgroup", memory_limit) {
	struct mem_cgroup *memory = controller(cgroup, ENUM(cgroup_subsys_id, memory_cgrp_id));
	if (!memory) return 0;
	column[0] = BPF_CORE_READ(memory, memory.max);
	column[1] = BPF_CORE_READ(memory, memory.watermark);
	column[2] = BPF_CORE_READ(memory, swap.usage.counter);
	column[3] = BPF_CORE_READ(memory, memory.failcnt);
	column[4] = MEMORY_EVENTS(memory, MEMCG_MAX);
	column[5] = ELEMENT(memory, mem_cgroup, memory_events_local, ENUM(memcg_memory_event, MEMCG_MAX));
	column[6] = MEMORY_EVENTS(memory, MEMCG_OOM_KILL);
	column[7] = MEMORY_EVENTS(memory, MEMCG_OOM_GROUP_KILL);
	return 1;
}

// Where memory.stat's counters lie is private to the kernel, so they take these functions.
extern struct mem_cgroup *bpf_get_mem_cgroup(struct cgroup_subsys_state *css) __ksym;
extern void bpf_put_mem_cgroup(struct mem_cgroup *memory) __ksym;
extern void bpf_mem_cgroup_flush_stats(struct mem_cgroup *memory) __ksym;
extern unsigned long bpf_mem_cgroup_page_state(struct mem_cgroup *memory, int item) __ksym;
extern unsigned long bpf_mem_cgroup_vm_events(struct mem_cgroup *memory, enum vm_event_item item) __ksym;

enum node_stat_item___steal { PGSTEAL_KSWAPD, PGSTEAL_DIRECT, PGSTEAL_KHUGEPAGED, PGSTEAL_PROACTIVE };

ITERATOR("iter.s/cgroup", memory_stat) {
	struct mem_cgroup *memory = bpf_get_mem_cgroup(&cgroup->self);
	if (!memory) return 0;
	bpf_mem_cgroup_flush_stats(memory);
	// Both give UNKNOWN for an item that the kernel lacks.
#define STATE(type, name) bpf_mem_cgroup_page_state(memory, ENUM(type, name))
#define EVENTS(name) bpf_mem_cgroup_vm_events(memory, ENUM(vm_event_item, name))
	column[0] = STATE(node_stat_item, NR_ANON_MAPPED);
	column[1] = STATE(node_stat_item, NR_FILE_PAGES);
	column[2] = STATE(node_stat_item, NR_SHMEM);
	column[3] = STATE(node_stat_item, NR_INACTIVE_FILE);
	column[4] = EVENTS(PGFAULT);
	if (cgroup->root->hierarchy_id != 0) {
		column[5] = STATE(memcg_stat_item, MEMCG_SWAP);
		column[6] = EVENTS(PGPGOUT);
	} else {
		column[7] = STATE(node_stat_item, NR_SLAB_RECLAIMABLE_B) + STATE(node_stat_item, NR_SLAB_UNRECLAIMABLE_B);
		column[8] = EVENTS(THP_FAULT_ALLOC);
		column[9] = column[10] = STATE(node_stat_item___steal, PGSTEAL_KSWAPD);
		if (column[9] != UNKNOWN)
			column[9] += STATE(node_stat_item___steal, PGSTEAL_DIRECT) + STATE(node_stat_item___steal, PGSTEAL_KHUGEPAGED) +
			             STATE(node_stat_item___steal, PGSTEAL_PROACTIVE);
	}
	bpf_put_mem_cgroup(memory);
	return 1;
}

ITERATOR("iter/cgroup", pids) {
	const u64 most_pids = 4 << 20; // PID_MAX_LIMIT; "max" is one more
	struct pids_cgroup *pids = controller(cgroup, ENUM(cgroup_subsys_id, pids_cgrp_id));
	if (!pids) return 0;
	u64 limit = BPF_CORE_READ(pids, limit.counter);
	column[0] = BPF_CORE_READ(pids, counter.counter);
	column[1] = limit > most_pids ? UNLIMITED : limit;
	column[3] = UNKNOWN;
	if (HAS(pids_cgroup, events_limit)) { // before Linux 6.11
		column[2] = BPF_CORE_READ(pids, events_limit.counter);
	} else if (cgroup->root->hierarchy_id != 0) {
		column[2] = ELEMENT(pids, pids_cgroup, events_local, ENUM(pidcg_event, PIDCG_FORKFAIL));
	} else {
		column[2] = ELEMENT(pids, pids_cgroup, events, ENUM(pidcg_event, PIDCG_MAX));
		column[3] = ELEMENT(pids, pids_cgroup, events_local, ENUM(pidcg_event, PIDCG_MAX));
	}
	return 1;
}

// The kernel links a cgroup and its ancestors to a device at their first request.
ITERATOR("iter/cgroup", io) {
	struct blkcg *io = controller(cgroup, ENUM(cgroup_subsys_id, io_cgrp_id));
	if (!io) return 0;
	column[0] = BPF_CORE_READ(io, blkg_list.first) != NULL;
	return 1;
}

struct bit_count { u64 *words, count; };

static long count_bits(u32 index, struct bit_count *bits) {
	u64 bit = word(bits->words + index), left = possible_cpus - 64 * index;
	bits->count += __builtin_popcountll(left < 64 ? bit & ((1ULL << left) - 1) : bit);
	return 0;
}

ITERATOR("iter/cgroup", cpuset) {
	struct cpuset *set = controller(cgroup, ENUM(cgroup_subsys_id, cpuset_cgrp_id));
	if (!set) return 0;
	struct bit_count bits = {};
	if (HAS(cpuset___inline, effective_cpus)) bits.words = (void *)set + OFFSET(cpuset___inline, effective_cpus);
	else bits.words = (void *)BPF_CORE_READ(set, effective_cpus);
	bpf_loop((possible_cpus + 63) / 64, count_bits, &bits, 0);
	column[0] = bits.count;
	return 1;
}

static __always_inline void fill_stall(struct psi_group *group, int some, u64 *column) {
	column[0] = ELEMENT(group, psi_group, total, some);
	column[1] = ELEMENT(group, psi_group, total, some + 1);
	column[2] = ELEMENT(group, psi_group, avg, 3 * some) * 100 >> 11; // avg10 has 11 bits of fraction
}

// The kernel brings a cgroup's pressure up to date every two seconds while it is active,
// and otherwise only for a reader of its files. So those must let an idle one's averages decay.
ITERATOR("iter/cgroup", pressure) {
	struct psi_group *group = BPF_CORE_READ(cgroup, psi);
	if (!group || !BPF_CORE_READ(group, enabled)) return 0;
	fill_stall(group, ENUM(psi_states, PSI_CPU_SOME), &column[0]);
	fill_stall(group, ENUM(psi_states, PSI_MEM_SOME), &column[3]);
	fill_stall(group, ENUM(psi_states, PSI_IO_SOME), &column[6]);
	bool active = BPF_CORE_READ(group, avgs_work.work.data.counter) & 1; // WORK_STRUCT_PENDING
	return active || !(column[2] | column[5] | column[8]);
}

// A member_walk goes through a cgroup's list of css_sets, and each one's list of tasks.
struct member_walk {
	struct list_head *links, *link, *tasks, *task;
	u64 processes, digest;
	bool done;
};

static long next_member(u32 step, struct member_walk *walk) {
	if (walk->task == walk->tasks) {
		walk->link = (void *)word(walk->link);
		if (walk->link == walk->links) return walk->done = 1;
		struct cgrp_cset_link *link = (void *)walk->link - OFFSET(cgrp_cset_link, cset_link);
		walk->task = walk->tasks = (void *)BPF_CORE_READ(link, cset) + OFFSET(css_set, tasks);
	} else {
		struct task_struct *task = (void *)walk->task - OFFSET(task_struct, cg_list);
		u64 pid = BPF_CORE_READ(task, pid);
		if (pid == BPF_CORE_READ(task, tgid)) {
			pid *= 0x9e3779b97f4a7c15;
			walk->processes++, walk->digest += pid ^ pid >> 29;
		}
	}
	walk->task = (void *)word(walk->task);
	return !walk->task;
}

// The lists are not locked. If one changes, the walk goes astray and gives no row.
ITERATOR("iter/cgroup", members) {
	const u32 most_steps = 8192;
	struct member_walk walk = {};
	walk.link = walk.links = (void *)word(&cgroup) + OFFSET(cgroup, cset_links);
	FORGET(walk);
	bpf_loop(most_steps, next_member, &walk, 0);
	column[0] = walk.processes, column[1] = walk.digest >> 1;
	return walk.done;
}
