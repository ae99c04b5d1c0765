// The workloads of the staged incidents. None outlives two minutes.
//
//   act spin N          N processes use all the CPU that they get.
//   act duty PERCENT    Works for that share of each 20 ms.
//   act hold MIB        Holds that much memory.
//   act grow MIB MOST   Takes MIB more each second, up to MOST, and holds it.
//   act fork N          Keeps trying to have N children.
//   act scan FILE       Reads a file through the page cache, over and over.
//   act read FILE KIB   Reads blocks of that size past the cache, 100 a second at most.
//   act write FILE KIB  Writes such blocks past the cache, and waits for each to be synced.

#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { LIFETIME = 120, MILLISECOND = 1000000, SECOND = 1000000000, KIB = 1024, MIB = KIB * KIB, FILE_BYTES = 128 * MIB };

static long long now(clockid_t clock) {
	struct timespec t;
	clock_gettime(clock, &t);
	return (long long)t.tv_sec * SECOND + t.tv_nsec;
}

// every sleeps until a period after its last call.
static void every(long long period) {
	static long long next;
	long long current = now(CLOCK_MONOTONIC);
	next = next + period < current ? current : next + period;
	struct timespec t = {next / SECOND, next % SECOND};
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &t, NULL);
}

static char *take(size_t bytes) {
	char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED) err(1, "mmap");
	return memset(memory, 1, bytes);
}

static int child(void) {
	pid_t pid = fork();
	if (pid == 0) alarm(LIFETIME);
	return pid;
}

static void transfer(const char *mode, const char *path, size_t block) {
	int writing = !strcmp(mode, "write"), scanning = !strcmp(mode, "scan");
	int fd = open(path, writing ? O_WRONLY | O_CREAT | O_DIRECT | O_DSYNC : scanning ? O_RDONLY : O_RDONLY | O_DIRECT, 0600);
	if (fd < 0) err(1, "%s", path);
	char *buffer = take(block);
	for (off_t at = 0;; at = (at + block) % FILE_BYTES) {
		if ((writing ? pwrite(fd, buffer, block, at) : pread(fd, buffer, block, at)) < 0) err(1, "%s", path);
		if (!writing && !scanning) every(10 * MILLISECOND);
	}
}

int main(int argc, char **argv) {
	if (argc < 3) errx(2, "see the top of act.c");
	const char *mode = argv[1];
	int n = atoi(argv[2]), second = argc > 3 ? atoi(argv[3]) : 1024;
	alarm(LIFETIME);
	if (!strcmp(mode, "spin")) {
		while (--n > 0 && child() != 0) {}
		for (;;) {}
	} else if (!strcmp(mode, "duty")) {
		for (;; every(20 * MILLISECOND))
			for (long long goal = now(CLOCK_PROCESS_CPUTIME_ID) + n * (20LL * MILLISECOND / 100); now(CLOCK_PROCESS_CPUTIME_ID) < goal;) {}
	} else if (!strcmp(mode, "hold")) {
		take((size_t)n * MIB);
	} else if (!strcmp(mode, "grow")) {
		for (int tenths = 0; tenths * n < second * 10; tenths++, every(SECOND / 10)) take((size_t)n * MIB / 10);
	} else if (!strcmp(mode, "fork")) {
		for (; n > 0; every(50 * MILLISECOND)) {
			pid_t pid = child();
			if (pid == 0) break;
			n -= pid > 0;
		}
	} else {
		transfer(mode, argv[2], (size_t)second * KIB);
	}
	pause();
}
