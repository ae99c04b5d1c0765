// Follows each cgroup from its first process to its removal, and then reports its
// final counters. All of that happens in the processes that exit or remove it,
// so it does not matter when the agent runs.
#include "counters.h"

// The hierarchies that are followed, as in lives_linux.go. A v1 mount can be several.
enum hierarchy { CPUACCT, UNIFIED, MEMORY, PIDS, CPU, HIERARCHIES };

// The inode of the directory at which the agent sees each hierarchy, or 0.
const volatile u64 mounts[HIERARCHIES];
// Whether to add up the CPU time of tasks. Without a unified hierarchy, a cgroup
// that is not in cpuacct has no other count of it.
const volatile bool sum_tasks;

u64 lost; // reports and lives for which there was no room

enum { MAX_DEPTH = 32, MILLISECOND = 1000000, SECOND = 1000 * MILLISECOND };

struct life_key { u64 id, hierarchies; };

// An ending is the exit of a process. Times are since boot.
struct ending {
	u64 start, end; // zero if there is none
	u32 status;
	u16 is_init, stopped; // it was pid 1 of a namespace; a supervisor's signal ended it
};

struct life {
	u64 filled, emptied; // when it got its first process, and lost its last; zero if not seen
	struct ending main;
	u64 failed;            // when the main process of an earlier run last failed
	u64 kills_below;       // the OOM kills of removed descendants, which v1 forgets
	u64 exited, freed;     // the CPU time of its tasks when they exited, and when they were freed
	s64 dying;             // the tasks between those two
	u64 newcomers;         // the tasks that were moved in, and brought CPU time along
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 65536);
	__type(key, struct life_key);
	__type(value, struct life);
} lives SEC(".maps");

struct removal {
	struct life_key key;
	struct life life;
	u64 at;
	struct cpu_time cpu;
	struct throttling throttling;
	u64 peak_pages, kills, group_kills;
	u16 depth; // the number of names at the end of the path that are below the mount
	u16 has_cpu, has_memory, has_throttling;
};

struct report {
	struct removal removal;
	char path[1024]; // as long as the tracepoint's
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct report);
} scratch SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} removals SEC(".maps");

// parent_of is NULL for a root.
static __always_inline struct cgroup *parent_of(struct cgroup *cgroup) { return BPF_CORE_READ(cgroup, self.parent, cgroup); }

static __always_inline u64 bit_if(u32 controllers, int id, enum hierarchy hierarchy) {
	return id >= 0 && mounts[hierarchy] ? (u64)(controllers >> id & 1) << hierarchy : 0;
}

static __always_inline struct life_key key_of(struct cgroup *cgroup) {
	struct cgroup_root *root = BPF_CORE_READ(cgroup, root);
	struct life_key key = {BPF_CORE_READ(cgroup, kn, id)};
	u32 controllers = BPF_CORE_READ(root, subsys_mask);
	if (BPF_CORE_READ(root, hierarchy_id) == 0) key.hierarchies = mounts[UNIFIED] ? 1 << UNIFIED : 0;
	else key.hierarchies = bit_if(controllers, ENUM(cgroup_subsys_id, cpuacct_cgrp_id), CPUACCT) |
	                       bit_if(controllers, ENUM(cgroup_subsys_id, memory_cgrp_id), MEMORY) |
	                       bit_if(controllers, ENUM(cgroup_subsys_id, pids_cgrp_id), PIDS) |
	                       bit_if(controllers, ENUM(cgroup_subsys_id, cpu_cgrp_id), CPU);
	return key;
}

// life_of finds or adds a cgroup's life. It is NULL in a hierarchy that has none.
// A cgroup can empty after its removal, and then gets no life that nothing would delete.
static __noinline struct life *life_of(struct cgroup *cgroup) {
	struct life_key key = key_of(cgroup);
	if (!(key.hierarchies & ~(1 << CPU))) return NULL;
	struct life *life = bpf_map_lookup_elem(&lives, &key);
	if (life || !(BPF_CORE_READ(cgroup, self.flags) & CSS_ONLINE)) return life;
	struct life fresh = {};
	bpf_map_update_elem(&lives, &key, &fresh, BPF_NOEXIST);
	if (!(life = bpf_map_lookup_elem(&lives, &key))) __sync_fetch_and_add(&lost, 1);
	return life;
}

SEC("tp_btf/cgroup_notify_populated")
int populated(u64 *arguments) {
	const u64 same_run = 20 * MILLISECOND; // lifecycle.EmptyGrace
	struct life *life = life_of((struct cgroup *)arguments[0]);
	if (!life) return 0;
	u64 now = bpf_ktime_get_boot_ns();
	if (!(int)arguments[2]) {
		life->emptied = now;
		return 0;
	}
	if (!life->filled && !life->emptied) life->filled = now;
	if (now - life->emptied > same_run) {
		if (life->main.status) life->failed = life->main.end;
		life->main = (struct ending){};
	}
	life->emptied = 0;
	return 0;
}

// The exit code of a cgroup is that of its main process. The kernel has no such
// notion, so the candidates are the processes whose parents are outside: those
// that a runtime started, and orphans. replaces chooses between two of them.
static __always_inline bool replaces(const struct ending *next, const struct ending *main) {
	// They ran in turn. The first failure stands, unless it was of a mere preparation.
	u64 lived = next->end - next->start;
	if (next->start >= main->end) return !main->status || (lived > 100 * MILLISECOND && lived > 10 * (main->end - main->start));
	if (main->is_init || next->is_init) return !main->is_init;
	if (next->start <= main->start) return 1; // the other was run beside it, as by docker exec
	// It outlived an older one: as a daemon does its launcher, or as a leftover that is stopped at once.
	return !main->status && (!next->stopped || next->end - main->end > SECOND);
}

// A climb goes up from a task's cgroup in one hierarchy.
struct climb {
	struct cgroup *cgroup, *outside; // the task's, and its parent's
	struct ending ending;
	u64 start, exited, freed; // of a task
};

// note_ending stops at the first cgroup that holds the parent too.
static long note_ending(u32 step, struct climb *climb) {
	struct cgroup *cgroup = climb->cgroup, *outside = climb->outside;
	if (cgroup == outside) return 1;
	if (BPF_CORE_READ(outside, level) > BPF_CORE_READ(cgroup, level)) {
		climb->outside = parent_of(outside);
		return 0;
	}
	struct life *life = life_of(cgroup);
	if (life && replaces(&climb->ending, &life->main)) life->main = climb->ending;
	climb->cgroup = parent_of(cgroup);
	return !life;
}

static long add_task(u32 step, struct climb *climb) {
	struct life_key key = key_of(climb->cgroup);
	struct life *life = bpf_map_lookup_elem(&lives, &key);
	if (life) {
		// A runtime moves a process in as soon as it has forked it.
		if (climb->start + 250 * MILLISECOND < life->filled) life->newcomers++;
		__sync_fetch_and_add(&life->exited, climb->exited);
		__sync_fetch_and_add(&life->freed, climb->freed);
		__sync_fetch_and_add(&life->dying, climb->freed ? -1 : 1);
	}
	climb->cgroup = parent_of(climb->cgroup);
	return !climb->cgroup;
}

// cgroup_in returns a set's cgroup in the v1 hierarchy of a controller, or NULL.
static __always_inline struct cgroup *cgroup_in(struct css_set *set, int id, enum hierarchy hierarchy) {
	if (id < 0 || !mounts[hierarchy]) return NULL;
	struct cgroup_subsys_state *state = (void *)ELEMENT(set, css_set, subsys, id);
	return BPF_CORE_READ(state, cgroup);
}

#define IN_CPUACCT(set) cgroup_in(set, ENUM(cgroup_subsys_id, cpuacct_cgrp_id), CPUACCT)
#define IN_MEMORY(set) cgroup_in(set, ENUM(cgroup_subsys_id, memory_cgrp_id), MEMORY)
#define IN_PIDS(set) cgroup_in(set, ENUM(cgroup_subsys_id, pids_cgrp_id), PIDS)

static __always_inline void sum_task(struct task_struct *task, u64 exited, u64 freed) {
	struct cgroup *memory = IN_MEMORY(task->cgroups), *pids = IN_PIDS(task->cgroups);
	struct climb climb = {.start = task->start_boottime, .exited = exited, .freed = freed};
	if ((climb.cgroup = memory)) bpf_loop(MAX_DEPTH, add_task, &climb, 0);
	if ((climb.cgroup = pids) && pids != memory) bpf_loop(MAX_DEPTH, add_task, &climb, 0);
}

static __always_inline void offer(struct climb *climb, struct cgroup *cgroup, struct cgroup *outside) {
	climb->cgroup = cgroup, climb->outside = outside;
	if (cgroup != outside) bpf_loop(2 * MAX_DEPTH, note_ending, climb, 0);
}

SEC("tp_btf/sched_process_exit")
int exited(u64 *arguments) {
	enum { HANGUP = 128 + 1, KILL = 128 + 9, TERMINATE = 128 + 15 };
	struct task_struct *task = (void *)arguments[0];
	if (sum_tasks) sum_task(task, task->se.sum_exec_runtime, 0);
	if (task->cgroups == task->real_parent->cgroups || task->signal->live.counter > 0) return 0;
	struct css_set *own = BPF_CORE_READ(task, cgroups), *parents = BPF_CORE_READ(task, real_parent, cgroups);

	struct pid *pid = task->signal->pids[PIDTYPE_TGID];
	struct upid *innermost = (void *)word(&pid) + OFFSET(pid, numbers) + pid->level * bpf_core_type_size(struct upid);
	u8 status = exit_status(task);
	struct climb climb = {.ending = {
		.start = task->group_leader->start_boottime, .end = bpf_ktime_get_boot_ns(), .status = status,
		.is_init = BPF_CORE_READ(innermost, nr) == 1,
		.stopped = status == HANGUP || status == TERMINATE || (status == KILL && !task->signal->oom_mm),
	}};
	if (mounts[UNIFIED]) offer(&climb, BPF_CORE_READ(own, dfl_cgrp), BPF_CORE_READ(parents, dfl_cgrp));
	offer(&climb, IN_CPUACCT(own), IN_CPUACCT(parents));
	offer(&climb, IN_MEMORY(own), IN_MEMORY(parents));
	offer(&climb, IN_PIDS(own), IN_PIDS(parents));
	return 0;
}

// A task's last time slice is counted only after its exit. It is attached only with sum_tasks.
SEC("tp_btf/sched_process_free")
int freed(u64 *arguments) {
	struct task_struct *task = (void *)arguments[0];
	sum_task(task, 0, task->se.sum_exec_runtime ?: 1);
	return 0;
}

static __always_inline void add_time(struct cpu_time *sum, struct task_cputime *now, struct task_cputime *passed_on) {
	struct cpu_time to = read_cputime(now), from = read_cputime(passed_on);
	sum->total += to.total - from.total, sum->user += to.user - from.user, sum->system += to.system - from.system;
}

static long add_unflushed(u32 cpu, struct cpu_sum *sum) {
	u64 offset = cpu_offset(sum, cpu);
	add_time(&sum->time, sum->first + offset, sum->second + offset);
	return 0;
}

// A v2 cgroup's CPU time is counted for each CPU, and reaches the cgroup's total, and
// from there its parent's, only in a flush. A tracepoint may not flush. So a
// subtree_walk adds what is still on its way, in the cgroup and its removed descendants.
struct subtree_walk {
	struct cgroup *top, *cgroup;
	struct list_head *child; // the next entry in cgroup's list of children, or NULL before cgroup is counted
	struct cpu_sum sum;
	bool done;
};

static long walk_subtree(u32 step, struct subtree_walk *walk) {
	void *cgroup = walk->cgroup;
	struct list_head *children = cgroup + OFFSET(cgroup, self.children);
	if (!walk->child) {
		struct cgroup *typed = cgroup;
		if (HAS(cgroup, rstat_base_cpu)) {
			void *counters = BPF_CORE_READ(typed, rstat_base_cpu);
			walk->sum.first = counters + OFFSET(cgroup_rstat_base_cpu, bstat.cputime);
			walk->sum.second = counters + OFFSET(cgroup_rstat_base_cpu, last_bstat.cputime);
		} else {
			void *counters = BPF_CORE_READ(typed, rstat_cpu);
			walk->sum.first = counters + OFFSET(cgroup_rstat_cpu, bstat.cputime);
			walk->sum.second = counters + OFFSET(cgroup_rstat_cpu, last_bstat.cputime);
		}
		bpf_loop(possible_cpus, add_unflushed, &walk->sum, 0);
		if (cgroup != walk->top) add_time(&walk->sum.time, cgroup + OFFSET(cgroup, bstat.cputime), cgroup + OFFSET(cgroup, last_bstat.cputime));
		walk->child = (void *)word(children);
	} else if (walk->child != children) {
		walk->cgroup = (void *)walk->child - OFFSET(cgroup, self.sibling);
		walk->child = NULL;
	} else if (cgroup == walk->top) {
		return walk->done = 1;
	} else {
		walk->child = (void *)word(cgroup + OFFSET(cgroup, self.sibling));
		walk->cgroup = parent_of(cgroup);
	}
	return 0;
}

// read_v2_time fails if another CPU was flushing meanwhile. Interrupts are off here, so
// it also fails past a bound on the number of counters that it reads.
static __noinline bool read_v2_time(struct cgroup *cgroup, struct cpu_time *time) {
	const u32 most_counters = 16384, steps_each = 3;
	struct subtree_walk walk = {cgroup, cgroup, .sum.time = read_cputime((void *)cgroup + OFFSET(cgroup, bstat.cputime))};
	u64 flushed = walk.sum.time.total;
	FORGET(walk);
	if (find_landmark(&walk.sum)) bpf_loop(steps_each * (most_counters / (possible_cpus + 8)), walk_subtree, &walk, 0);
	*time = walk.sum.time;
	return walk.done && flushed == BPF_CORE_READ(cgroup, bstat.cputime.sum_exec_runtime);
}

struct descent { struct cgroup *cgroup; u64 mount; u16 depth; };

static long find_mount(u32 step, struct descent *descent) {
	struct cgroup *parent = descent->cgroup = parent_of(descent->cgroup);
	if (parent && BPF_CORE_READ(parent, kn, id) == descent->mount) descent->depth = step + 1;
	return !parent || descent->depth;
}

// This is not inlined, to keep its stack off that of read_v2_time: they have 512 bytes in all.
static __noinline void read_controllers(struct cgroup *cgroup, struct removal *out) {
	struct cpuacct *account = controller(cgroup, ENUM(cgroup_subsys_id, cpuacct_cgrp_id));
	if (account) out->cpu = cpuacct_time(account), out->has_cpu = 1;
	split(cgroup, &out->cpu);

	struct task_group *group = controller(cgroup, ENUM(cgroup_subsys_id, cpu_cgrp_id));
	if (group && HAS(task_group, cfs_bandwidth)) out->throttling = read_throttling(group), out->has_throttling = 1;

	struct mem_cgroup *memory = controller(cgroup, ENUM(cgroup_subsys_id, memory_cgrp_id));
	if (!memory) return;
	out->has_memory = 1;
	out->peak_pages = BPF_CORE_READ(memory, memory.watermark);
	out->kills = MEMORY_EVENTS(memory, MEMCG_OOM_KILL) + out->life.kills_below;
	out->group_kills = MEMORY_EVENTS(memory, MEMCG_OOM_GROUP_KILL);
	struct life *above;
	if (out->kills && out->key.hierarchies != 1 << UNIFIED && (above = life_of(parent_of(cgroup)))) above->kills_below += out->kills;
}

SEC("tp_btf/cgroup_rmdir")
int removed(u64 *arguments) {
	struct cgroup *cgroup = (void *)word(&arguments[0]);
	struct life_key key = key_of(cgroup);
	u32 first = 0;
	struct report *report = bpf_map_lookup_elem(&scratch, &first);
	if (!key.hierarchies || !report) return 0;
	struct removal *out = &report->removal;
	*out = (struct removal){.key = key, .at = bpf_ktime_get_boot_ns()};
	struct life *life = bpf_map_lookup_elem(&lives, &key);
	if (life) out->life = *life;

	struct descent descent = {cgroup};
#pragma unroll
	for (int h = 0; h < HIERARCHIES; h++)
		if (key.hierarchies >> h & 1) descent.mount = mounts[h];
	bpf_loop(MAX_DEPTH, find_mount, &descent, 0);

	bool reported = 0;
	if ((out->depth = descent.depth)) {
		if (key.hierarchies == 1 << UNIFIED) out->has_cpu = read_v2_time(cgroup, &out->cpu) || read_v2_time(cgroup, &out->cpu);
		read_controllers(cgroup, out);
		u64 length = bpf_probe_read_kernel_str(report->path, sizeof report->path, (void *)arguments[1]);
		// A path that fills the buffer was cut short.
		reported = length < sizeof report->path && !bpf_ringbuf_output(&removals, report, sizeof *out + length, BPF_RB_NO_WAKEUP);
		if (!reported) __sync_fetch_and_add(&lost, 1);
	}
	// The agent deletes a life whose tasks have yet to be freed.
	if (!reported || out->life.dying <= 0) bpf_map_delete_elem(&lives, &key);
	return 0;
}
