// Starts containers at a steady rate, and removes each cgroup the moment that its
// process has been reaped, as systemd, Docker and Slurm do.
//
//   churn RATE COUNT PARENT...
//
// Each PARENT is a directory in another hierarchy. Container N is named by N in 64
// hex digits. It burns a millisecond of CPU, sleeps for 0.3 s and exits with N modulo 100.

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MILLISECOND = 1000000, SECOND = 1000000000 };

static long long now(clockid_t clock) {
	struct timespec t;
	clock_gettime(clock, &t);
	return (long long)t.tv_sec * SECOND + t.tv_nsec;
}

static const char *path(const char *parent, int number, const char *file) {
	static char name[PATH_MAX];
	snprintf(name, sizeof name, "%s/%064x%s", parent, number, file);
	return name;
}

static void container(int number, int go) {
	char byte;
	if (read(go, &byte, 1) != 1) _exit(100);
	for (long long until = now(CLOCK_PROCESS_CPUTIME_ID) + MILLISECOND; now(CLOCK_PROCESS_CPUTIME_ID) < until;) {}
	usleep(300000);
	_exit(number % 100);
}

static pid_t start(char **parents, int number) {
	int go[2];
	if (pipe(go) < 0) err(1, "pipe");
	pid_t pid = fork();
	if (pid < 0) err(1, "fork");
	if (pid == 0) close(go[1]), container(number, go[0]);
	for (char **p = parents; *p; p++) {
		if (mkdir(path(*p, number, ""), 0755) < 0) err(1, "make a cgroup in %s", *p);
		int procs = open(path(*p, number, "/cgroup.procs"), O_WRONLY);
		if (procs < 0 || dprintf(procs, "%d", pid) < 0) err(1, "join %s", *p);
		close(procs);
	}
	if (write(go[1], "", 1) != 1) err(1, "write");
	close(go[0]), close(go[1]);
	return pid;
}

// One process does all, as systemd does. Several would only queue for the kernel's locks.
int main(int argc, char **argv) {
	if (argc < 4) errx(2, "usage: churn RATE COUNT PARENT...");
	int rate = atoi(argv[1]), count = atoi(argv[2]), started = 0, ended = 0;
	char **parents = argv + 3;
	pid_t *pids = calloc(count, sizeof *pids), pid;
	sigset_t child;
	sigemptyset(&child), sigaddset(&child, SIGCHLD), sigprocmask(SIG_BLOCK, &child, NULL);
	for (long long next = now(CLOCK_MONOTONIC); ended < count;) {
		long long wait = started < count ? next - now(CLOCK_MONOTONIC) : SECOND - 1;
		if (wait > 0) sigtimedwait(&child, NULL, &(struct timespec){0, wait});
		else pids[started] = start(parents, started), started++, next += SECOND / rate;
		for (; (pid = waitpid(-1, NULL, WNOHANG)) > 0; ended++) {
			int number = started - 1;
			while (pids[number] != pid) number--;
			for (char **p = parents; *p; p++)
				if (rmdir(path(*p, number, "")) < 0) err(1, "remove a cgroup in %s", *p);
		}
	}
}
