// The benchmark's workloads. They are in C because a Go process takes several
// pids and megabytes, and there are up to 10,000 of them.
//
//   load NAME MODE SECONDS COUNT
//
// NAME is only there to be seen in the command line. No process outlives SECONDS.
//
//   idle     COUNT processes that sleep.
//   waking   The same, but the first wakes once a second.
//   varying  The same, but each time it burns up to 50 ms of CPU, and changes its memory
//            to anything up to 8 MiB.
//
// The other modes wait for SIGUSR1, make COUNT children one after another,
// print "done" and sleep.
//
//   waited   Each child burns 50 ms of CPU and is waited for.
//   orphaned The same, but its parent exits first, as in a double fork.
//   ignored  The same, but its parent ignores SIGCHLD.
//   brief    Each child is orphaned and burns 0.5 ms.
//   storm    Each child exits at once, and there are at most 5,000 a second.

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MICROSECOND = 1000, MILLISECOND = 1000000, SECOND = 1000000000 };

static long long now(clockid_t clock) {
	struct timespec t;
	clock_gettime(clock, &t);
	return (long long)t.tv_sec * SECOND + t.tv_nsec;
}

static void sleep_until(long long ns) {
	struct timespec t = {ns / SECOND, ns % SECOND};
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &t, NULL);
}

static pid_t must_fork(void) {
	pid_t pid = fork();
	if (pid < 0) err(1, "fork");
	return pid;
}

static void vary(void) {
	enum { MOST = 8 << 20 };
	static char *memory;
	if (memory) munmap(memory, MOST);
	else srandom(getpid());
	long long goal = now(CLOCK_PROCESS_CPUTIME_ID) + random() % (50 * MILLISECOND);
	memory = mmap(NULL, MOST, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED) err(1, "mmap");
	memset(memory, 1, random() % MOST);
	while (now(CLOCK_PROCESS_CPUTIME_ID) < goal) {}
}

static void container(int processes, unsigned seconds, int waking, int varying) {
	for (int i = 1; i < processes; i++) {
		if (must_fork() == 0) {
			sleep(seconds);
			_exit(0);
		}
	}
	// The phase comes from the pid, so that containers do not wake together.
	long long next = now(CLOCK_MONOTONIC) / SECOND * SECOND + getpid() * 617LL % 1000 * MILLISECOND;
	for (; waking || varying; sleep_until(next += SECOND))
		if (varying) vary();
}

// burn_in_child returns when the child that burns has ended, whoever reaps it.
static void burn_in_child(int orphaned, long long burn) {
	int ended[2];
	if (pipe(ended) < 0) err(1, "pipe");
	if (must_fork() == 0) {
		if (orphaned && must_fork() != 0) _exit(0);
		while (now(CLOCK_PROCESS_CPUTIME_ID) < burn)
			for (volatile int i = 0; i < burn / 500; i++) {}
		_exit(0);
	}
	close(ended[1]);
	char byte;
	if (read(ended[0], &byte, 1) < 0) err(1, "read");
	close(ended[0]);
	wait(NULL);
}

static void children(const char *mode, int count) {
	int storm = !strcmp(mode, "storm"), brief = !strcmp(mode, "brief"), orphaned = brief || !strcmp(mode, "orphaned");
	if (!strcmp(mode, "ignored")) signal(SIGCHLD, SIG_IGN);
	else if (!storm && !orphaned && strcmp(mode, "waited")) errx(2, "unknown mode %s", mode);

	sigset_t start;
	sigemptyset(&start);
	sigaddset(&start, SIGUSR1);
	sigprocmask(SIG_BLOCK, &start, NULL);
	dprintf(STDOUT_FILENO, "ready\n");
	sigwaitinfo(&start, NULL);

	long long next = now(CLOCK_MONOTONIC);
	for (int i = 0; i < count; i++) {
		if (storm) {
			if (must_fork() == 0) _exit(0);
			wait(NULL);
		} else {
			burn_in_child(orphaned, brief ? 500 * MICROSECOND : 50 * MILLISECOND);
		}
		// 97 ms keeps the children out of step with a sampler's second.
		sleep_until(next += storm ? 200 * MICROSECOND : brief ? 2 * MILLISECOND : 97 * MILLISECOND);
	}
	dprintf(STDOUT_FILENO, "done\n");
}

int main(int argc, char **argv) {
	if (argc != 5) errx(2, "usage: load NAME MODE SECONDS COUNT");
	const char *mode = argv[2];
	int seconds = atoi(argv[3]), count = atoi(argv[4]), waking = !strcmp(mode, "waking"), varying = !strcmp(mode, "varying");
	alarm(seconds);
	if (waking || varying || !strcmp(mode, "idle")) container(count, seconds, waking, varying);
	else children(mode, count);
	pause();
}
