// The kernel's types, with only the fields that the programs read. The loader
// finds each field by its name in the running kernel's BTF. A suffix such as
// ___old marks another version of a type, and is ignored in that search.
#pragma once

typedef unsigned char u8, __u8;
typedef unsigned short u16, __u16, __be16;
typedef unsigned int u32, __u32, __be32, __wsum;
typedef unsigned long long u64, __u64;
typedef int s32, __s32;
typedef long long s64, __s64;
typedef _Bool bool;

#include <bpf/bpf_helpers.h>

#include <bpf/bpf_core_read.h>

// The kernel lets only programs under such a licence read its memory.
char licence[] SEC("license") = "Dual MIT/GPL";

enum { BPF_MAP_TYPE_HASH = 1, BPF_MAP_TYPE_ARRAY = 2, BPF_MAP_TYPE_PERCPU_ARRAY = 6, BPF_MAP_TYPE_RINGBUF = 27 };
enum { BPF_NOEXIST = 1, BPF_RB_NO_WAKEUP = 1, BPF_F_NO_PREALLOC = 1, BPF_F_MMAPABLE = 1 << 10 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head { struct list_head *next, *prev; };
struct hlist_head { struct hlist_node *first; };
typedef struct { s32 counter; } atomic_t;
typedef struct { s64 counter; } atomic64_t;
typedef atomic64_t atomic_long_t;
typedef struct {} seqlock_t;
struct bpf_array { void *pptrs[0]; };
struct bpf_iter_meta { struct seq_file *seq; u64 seq_num; };

// Cgroups.

struct kernfs_node { u64 id; };
struct task_cputime { u64 stime, utime, sum_exec_runtime; };
struct prev_cputime { u64 utime, stime; };
struct cgroup_base_stat { struct task_cputime cputime; };
struct cgroup_rstat_cpu { struct cgroup_base_stat bstat, last_bstat; };
struct cgroup_rstat_base_cpu { struct cgroup_base_stat bstat, last_bstat; };
struct cgroup_root { u32 subsys_mask; s32 hierarchy_id; };
struct work_struct { atomic_long_t data; };
struct delayed_work { struct work_struct work; };
struct psi_group { bool enabled; struct delayed_work avgs_work; u64 total[0]; unsigned long avg[0]; };

enum { CSS_ONLINE = 2 }; // a flag that a cgroup loses at its removal

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
	struct list_head sibling, children;
	u32 flags;
	s32 nr_populated_csets;
};

struct cgroup {
	struct cgroup_subsys_state self;
	s32 level, nr_descendants, nr_dying_descendants;
	s32 nr_populated_csets, nr_populated_domain_children, nr_populated_threaded_children;
	struct kernfs_node *kn;
	struct cgroup_subsys_state *subsys[0];
	struct cgroup_root *root;
	struct list_head cset_links;
	struct cgroup_rstat_cpu *rstat_cpu;
	struct cgroup_rstat_base_cpu *rstat_base_cpu; // replaces rstat_cpu in Linux 6.16
	struct cgroup_base_stat last_bstat, bstat;
	struct prev_cputime prev_cputime;
	struct psi_group *psi;
};

struct css_set { struct cgroup_subsys_state *subsys[0]; struct cgroup *dfl_cgrp; struct list_head tasks; };
struct cgrp_cset_link { struct css_set *cset; struct list_head cset_link; };
struct bpf_iter__cgroup { struct bpf_iter_meta *meta; struct cgroup *cgroup; };

// Controllers. Each begins with its cgroup_subsys_state.

struct kernel_cpustat { u64 cpustat[0]; };
struct cpuacct { u64 *cpuusage; struct kernel_cpustat *cpustat; };
struct cfs_bandwidth { s64 period; u64 quota; s32 nr_periods, nr_throttled; u64 throttled_time; };
struct task_group { s32 idle; unsigned long shares; struct cfs_bandwidth cfs_bandwidth; };
struct page_counter { atomic_long_t usage; unsigned long watermark, failcnt, max; };
struct mem_cgroup { struct page_counter memory, swap; atomic_long_t memory_events[0], memory_events_local[0]; };
struct pids_cgroup { atomic64_t counter, limit, events_limit, events[0], events_local[0]; };
struct blkcg { struct hlist_head blkg_list; };
struct cpumask { unsigned long bits[0]; };
struct cpuset { struct cpumask *effective_cpus; };
struct cpuset___inline { struct cpumask effective_cpus[1]; };

// Tasks.

struct ns_common { u32 inum; };
struct pid_namespace { struct ns_common ns; };
struct upid { s32 nr; struct pid_namespace *ns; };
struct pid { u32 level; struct upid numbers[0]; };
struct sched_entity { u64 sum_exec_runtime; };
struct task_io_accounting { u64 read_bytes, write_bytes; };
struct percpu_counter { s64 count; };
struct mm_struct { unsigned long total_vm; struct percpu_counter rss_stat[0]; };
struct mm_rss_stat { atomic_long_t count[0]; };
struct mm_struct___old { struct mm_rss_stat rss_stat; }; // before Linux 6.2

struct signal_struct {
	atomic_t live;
	s32 nr_threads, group_exit_code;
	u32 flags;
	struct list_head thread_head;
	struct pid *pids[4];
	seqlock_t stats_lock; // begins with its sequence
	u64 utime, stime, cutime, cstime, sum_sched_runtime;
	unsigned long min_flt, cmin_flt;
	struct task_io_accounting ioac;
	struct mm_struct *oom_mm;
};

struct task_struct {
	u32 flags;
	s32 pid, tgid, exit_state, exit_code;
	u64 start_time, start_boottime, utime, stime;
	unsigned long min_flt;
	struct sched_entity se;
	struct task_io_accounting ioac;
	struct task_struct *real_parent, *group_leader;
	struct pid *thread_pid;
	struct signal_struct *signal;
	struct mm_struct *mm;
	struct css_set *cgroups;
	struct list_head cg_list, thread_node;
};

struct bpf_iter__task { struct bpf_iter_meta *meta; struct task_struct *task; };

#pragma clang attribute pop

// The values of these come from the running kernel too: see ENUM.
enum cgroup_subsys_id { cpuset_cgrp_id, cpu_cgrp_id, cpuacct_cgrp_id, io_cgrp_id, memory_cgrp_id, pids_cgrp_id };
enum memcg_memory_event { MEMCG_MAX, MEMCG_OOM_KILL, MEMCG_OOM_GROUP_KILL };
enum memcg_stat_item { MEMCG_SWAP };
enum node_stat_item { NR_ANON_MAPPED, NR_FILE_PAGES, NR_SHMEM, NR_INACTIVE_FILE, NR_SLAB_RECLAIMABLE_B, NR_SLAB_UNRECLAIMABLE_B };
enum vm_event_item { PGFAULT, PGPGOUT, THP_FAULT_ALLOC };
enum pidcg_event { PIDCG_MAX, PIDCG_FORKFAIL };
enum psi_states { PSI_IO_SOME, PSI_MEM_SOME, PSI_CPU_SOME };
enum pid_type { PIDTYPE_TGID = 1, PIDTYPE_SID = 3 };

// ENUM is the running kernel's value of a constant, or -1 if it has no such name.
#define ENUM(type, name) (bpf_core_enum_value_exists(enum type, name) ? (int)bpf_core_enum_value(enum type, name) : -1)
#define OFFSET(type, field) __builtin_preserve_field_info(((struct type *)0)->field, BPF_FIELD_BYTE_OFFSET)
#define HAS(type, field) __builtin_preserve_field_info(((struct type *)0)->field, BPF_FIELD_EXISTS)

// word reads the 64 bits at an address, and gives 0 if it cannot.
static __always_inline u64 word(const void *address) {
	u64 value;
	bpf_probe_read_kernel(&value, sizeof value, address);
	return value;
}

// FORGET keeps a variable's value from the verifier. Before Linux 6.7 that checks only
// the first call of a loop's function, and removes the branches that this call skips.
#define FORGET(variable) bpf_probe_read_kernel(&(variable), sizeof(variable), &(variable))

// ELEMENT reads from an array of 64-bit words in a struct.
#define ELEMENT(pointer, type, field, index) word((const char *)(pointer) + OFFSET(type, field) + 8 * (index))

// exit_status is a process's exit code as a shell gives it: 128 plus the signal, if one ended it.
static __always_inline u8 exit_status(struct task_struct *task) {
	const u32 group_exit = 4; // SIGNAL_GROUP_EXIT
	u32 status = task->signal->flags & group_exit ? task->signal->group_exit_code : task->exit_code;
	return status & 0x7f ? 128 + (status & 0x7f) : status >> 8;
}
