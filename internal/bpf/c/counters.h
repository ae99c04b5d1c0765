// Reading a cgroup's counters, for cgroups.c and lives.c.
#pragma once
#include "kernel.h"

const volatile u32 possible_cpus;

// controller returns a cgroup's own state of a controller, or NULL.
static __always_inline void *controller(struct cgroup *cgroup, int id) {
	return id < 0 ? NULL : (void *)ELEMENT(cgroup, cgroup, subsys, id);
}

// A map with a copy for each CPU, of which only the addresses are used.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, u64);
} landmark SEC(".maps");

struct cpu_time { u64 total, user, system; }; // nanoseconds

// A cpu_sum adds up two per-CPU variables. The kernel's table of where each CPU's
// copies lie has no address that we may look up. But all per-CPU data lie at the same
// distances from their pointers, and so do the landmark's copies.
struct cpu_sum {
	void *first, *second; // per-CPU pointers
	void *landmark;       // CPU 0's copy
	u64 offset;           // of that, from the landmark's pointer
	struct cpu_time time;
};

static __always_inline bool find_landmark(struct cpu_sum *sum) {
	u32 key = 0;
	void *map = &landmark, *copy = bpf_map_lookup_percpu_elem(map, &key, 0);
	if (!copy) return 0;
	// The verifier allows no arithmetic on these two addresses, but it does on what was read.
	sum->landmark = copy, sum->offset = word(&copy) - ELEMENT(word(&map), bpf_array, pptrs, 0);
	return 1;
}

// cpu_offset returns what to add to a per-CPU pointer to find one CPU's copy.
static __always_inline u64 cpu_offset(struct cpu_sum *sum, u32 cpu) {
	u32 key = 0;
	void *copy = bpf_map_lookup_percpu_elem(&landmark, &key, cpu);
	if (!copy) return 0;
	u64 distance = copy - sum->landmark;
	barrier_var(distance);
	return sum->offset + distance;
}

static long add_cpuacct(u32 cpu, struct cpu_sum *sum) {
	u64 offset = cpu_offset(sum, cpu), total = word(sum->first + offset);
	if (!total) return 0;
	struct { u64 user, nice, system, softirq, irq; } ticked; // the first of enum cpu_usage_stat
	bpf_probe_read_kernel(&ticked, sizeof ticked, sum->second + offset + OFFSET(kernel_cpustat, cpustat));
	sum->time.total += total;
	sum->time.user += ticked.user + ticked.nice;
	sum->time.system += ticked.system + ticked.softirq + ticked.irq;
	return 0;
}

static __always_inline struct cpu_time cpuacct_time(struct cpuacct *account) {
	struct cpu_sum sum = {BPF_CORE_READ(account, cpuusage), BPF_CORE_READ(account, cpustat)};
	if (find_landmark(&sum)) bpf_loop(possible_cpus, add_cpuacct, &sum, 0);
	return sum.time;
}

static __always_inline struct cpu_time read_cputime(struct task_cputime *time) {
	return (struct cpu_time){BPF_CORE_READ(time, sum_exec_runtime), BPF_CORE_READ(time, utime), BPF_CORE_READ(time, stime)};
}

// split makes user and system time add up to the total, as a cgroup's files do. The
// total is exact, and the parts are counts of timer ticks that only give a ratio.
// Neither part falls below what the files last showed.
static __always_inline void split(struct cgroup *cgroup, struct cpu_time *time) {
	u64 shown_user = BPF_CORE_READ(cgroup, prev_cputime.utime), shown_system = BPF_CORE_READ(cgroup, prev_cputime.stime);
	if (shown_user + shown_system >= time->total) {
		time->user = shown_user, time->system = shown_system;
		return;
	}
	// The ratio in 32 bits, so that nothing overflows.
	u64 ticked = time->user + time->system, divisor = (ticked >> 31) + 1;
	u64 share = ticked ? (time->system / divisor << 32) / (ticked / divisor) : 0;
	u64 system = (time->total >> 32) * share + ((time->total & 0xffffffff) * share >> 32);
	if (system < shown_system) system = shown_system;
	if (system > time->total - shown_user) system = time->total - shown_user;
	time->user = time->total - system, time->system = system;
}

struct throttling { u64 periods, throttled_periods, throttled; };

static __always_inline struct throttling read_throttling(struct task_group *group) {
	return (struct throttling){
		BPF_CORE_READ(group, cfs_bandwidth.nr_periods),
		BPF_CORE_READ(group, cfs_bandwidth.nr_throttled),
		BPF_CORE_READ(group, cfs_bandwidth.throttled_time),
	};
}

#define MEMORY_EVENTS(memory, name) ELEMENT(memory, mem_cgroup, memory_events, ENUM(memcg_memory_event, name))
