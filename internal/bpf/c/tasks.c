// An iterator over processes, and a stream of their forks and exits. Both use the
// pids of the agent's namespace.
#include "kernel.h"

u64 lost; // events for which there was no room

// The agent's pid namespace. The iterator, which runs in the agent, sets these.
u32 own_level, own_namespace;

// number returns a pid as the agent sees it, or 0 if it cannot.
static __always_inline s32 number(struct pid *pid) {
	u32 level = own_level;
	if (level && BPF_CORE_READ(pid, level) < level) return 0;
	struct upid *ours = (void *)word(&pid) + OFFSET(pid, numbers) + level * bpf_core_type_size(struct upid);
	return !level || BPF_CORE_READ(ours, ns, ns.inum) == own_namespace ? BPF_CORE_READ(ours, nr) : 0;
}

static __always_inline s32 pid_of(struct task_struct *task) {
	return own_level ? number(task->signal->pids[PIDTYPE_TGID]) : task->tgid;
}

// system_share is the part of CPU time that was in kernel mode, in 65535ths.
static __always_inline u16 system_share(u64 user, u64 system) {
	u64 divisor = ((user + system) >> 47) + 1;
	return system ? system / divisor * 0xffff / ((user + system) / divisor) : 0;
}

// As kernel.ProcessRow.
struct process_row {
	u64 at, start;
	u64 running, ended; // CPU time of the threads that exist, and of those that do not
	u64 child_user, child_system, faults, child_faults, read_bytes, write_bytes;
	u64 virtual_pages, mapped_pages, anonymous_pages;
	s32 pid, host_pid, parent, session, threads;
	u32 flags;
	u16 system_share;
	u8 exit_state, torn;
	u32 padding;
};

struct thread_walk {
	struct list_head *head, *node;
	u64 running, user, system, faults, read_bytes, write_bytes;
};

static long add_thread(u32 step, struct thread_walk *walk) {
	if (!walk->node || walk->node == walk->head) return 1;
	struct task_struct *thread = (void *)walk->node - OFFSET(task_struct, thread_node);
	walk->running += BPF_CORE_READ(thread, se.sum_exec_runtime);
	walk->user += BPF_CORE_READ(thread, utime), walk->system += BPF_CORE_READ(thread, stime);
	walk->faults += BPF_CORE_READ(thread, min_flt);
	walk->read_bytes += BPF_CORE_READ(thread, ioac.read_bytes), walk->write_bytes += BPF_CORE_READ(thread, ioac.write_bytes);
	walk->node = (void *)word(walk->node);
	return 0;
}

static __always_inline u64 positive(s64 count) { return count > 0 ? count : 0; }

static __always_inline u64 resident(struct mm_struct *mm, int kind) {
	if (HAS(mm_struct___old, rss_stat)) return positive(word((void *)word(&mm) + OFFSET(mm_struct___old, rss_stat) + 8 * kind));
	void *counter = (void *)word(&mm) + OFFSET(mm_struct, rss_stat) + kind * bpf_core_type_size(struct percpu_counter);
	return positive(word(counter + OFFSET(percpu_counter, count)));
}

// The sequence is odd while a thread's counters, or a child's, move to the process.
static __always_inline u32 sequence_of(void *signal) {
	u32 sequence;
	bpf_probe_read_kernel(&sequence, sizeof sequence, signal + OFFSET(signal_struct, stats_lock));
	return sequence;
}

SEC("iter/task")
int processes(struct bpf_iter__task *context) {
	enum { FILE_PAGES, ANONYMOUS_PAGES, SHARED_PAGES = 3, MOST_THREADS = 1 << 16 };
	struct task_struct *task = context->task;
	if (!own_namespace) {
		struct pid *own = bpf_get_current_task_btf()->thread_pid;
		struct upid *innermost = (void *)word(&own) + OFFSET(pid, numbers) + own->level * bpf_core_type_size(struct upid);
		own_level = own->level, own_namespace = BPF_CORE_READ(innermost, ns, ns.inum);
	}
	if (!task || task->pid != task->tgid) return 0;

	struct signal_struct *signal = task->signal;
	void *address = (void *)word(&signal);
	u32 sequence = sequence_of(address);
	struct thread_walk walk = {};
	s32 threads = signal->nr_threads;
	if (threads == 1) {
		walk = (struct thread_walk){NULL, NULL, task->se.sum_exec_runtime, task->utime, task->stime, task->min_flt, task->ioac.read_bytes, task->ioac.write_bytes};
	} else {
		walk.head = address + OFFSET(signal_struct, thread_head), walk.node = (void *)word(walk.head);
		bpf_loop(MOST_THREADS, add_thread, &walk, 0);
	}
	struct process_row row = {
		.at = bpf_ktime_get_boot_ns(), .start = task->start_boottime,
		.running = walk.running, .ended = signal->sum_sched_runtime,
		.child_user = signal->cutime, .child_system = signal->cstime,
		.faults = signal->min_flt + walk.faults, .child_faults = signal->cmin_flt,
		.read_bytes = signal->ioac.read_bytes + walk.read_bytes, .write_bytes = signal->ioac.write_bytes + walk.write_bytes,
		.pid = pid_of(task), .host_pid = task->tgid, .parent = pid_of(task->real_parent), .session = number(signal->pids[PIDTYPE_SID]),
		.threads = threads, .flags = task->flags, .exit_state = task->exit_state,
		.system_share = system_share(signal->utime + walk.user, signal->stime + walk.system),
	};
	row.torn = walk.node != walk.head || sequence & 1 || sequence != sequence_of(address);

	const u32 kernel_thread = 0x00200000; // PF_KTHREAD; it may have borrowed an address space
	struct mm_struct *mm = task->mm;
	if (mm && !(row.flags & kernel_thread)) {
		row.virtual_pages = mm->total_vm;
		row.mapped_pages = resident(mm, FILE_PAGES) + resident(mm, SHARED_PAGES);
		row.anonymous_pages = resident(mm, ANONYMOUS_PAGES);
	}
	bpf_seq_write(context->meta->seq, &row, sizeof row);
	return 0;
}

// As kernel.Event.
enum { FORK, GROUP_EXIT = 2, THREAD_FREED, GROUP_FREED };

struct task_event {
	u8 kind, status;
	u16 system_share;
	s32 pid, parent;
	u32 faults;
	u64 nanos;
	u64 start, all_threads;
	s32 host_pid;
	u32 padding;
};

// These keep the two types in the object, where a test compares them with Go's.
const struct process_row *row_type;
const struct task_event *event_type;

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} events SEC(".maps");

static __always_inline int send(struct task_event *event) {
	if (bpf_ringbuf_output(&events, event, sizeof *event, BPF_RB_NO_WAKEUP)) __sync_fetch_and_add(&lost, 1);
	return 0;
}

SEC("tp_btf/sched_process_fork")
int forked(u64 *arguments) {
	struct task_struct *child = (void *)arguments[1];
	if (child->pid != child->tgid) return 0;
	struct task_event event = {
		.kind = FORK, .pid = pid_of(child), .parent = pid_of(child->real_parent), .host_pid = child->tgid,
		.nanos = child->start_boottime, .start = child->start_boottime,
	};
	return event.pid ? send(&event) : 0;
}

// Threads that exit together can each be the last, so a process may be reported twice.
SEC("tp_btf/sched_process_exit")
int exited(u64 *arguments) {
	struct task_struct *task = (void *)arguments[0];
	struct signal_struct *signal = task->signal;
	if (signal->live.counter > 0) return 0;
	struct task_event event = {
		.kind = GROUP_EXIT, .pid = pid_of(task), .parent = pid_of(task->real_parent), .status = exit_status(task),
		.nanos = signal->sum_sched_runtime + task->se.sum_exec_runtime, .faults = signal->min_flt + task->min_flt,
		.system_share = system_share(signal->utime + task->utime, signal->stime + task->stime),
	};
	return event.pid ? send(&event) : 0;
}

// Only now is a task's CPU time final. It has no pid any more, but for the host's.
SEC("tp_btf/sched_process_free")
int freed(u64 *arguments) {
	struct task_struct *task = (void *)arguments[0];
	struct task_event event = {
		.kind = task->pid == task->tgid ? GROUP_FREED : THREAD_FREED, .host_pid = task->tgid, .start = task->start_boottime,
		.nanos = task->se.sum_exec_runtime, .all_threads = task->signal->sum_sched_runtime,
	};
	return send(&event);
}
