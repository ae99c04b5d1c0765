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

static void container(char **parents, int number) {
	for (char **p = parents; *p; p++) {
		int procs = open(path(*p, number, "/cgroup.procs"), O_WRONLY);
		if (procs < 0 || write(procs, "0", 1) < 0) err(100, "join %s", *p);
		close(procs);
	}
	for (long long until = now(CLOCK_PROCESS_CPUTIME_ID) + MILLISECOND; now(CLOCK_PROCESS_CPUTIME_ID) < until;) {}
	usleep(300000);
	_exit(number % 100);
}

static void supervise(char **parents, int number) {
	alarm(60);
	for (char **p = parents; *p; p++)
		if (mkdir(path(*p, number, ""), 0755) < 0) err(1, "make a cgroup in %s", *p);
	int status, pid = fork();
	if (pid == 0) container(parents, number);
	if (pid < 0 || wait(&status) < 0 || status != number % 100 << 8) errx(1, "container %d failed", number);
	for (char **p = parents; *p; p++)
		if (rmdir(path(*p, number, "")) < 0) err(1, "remove a cgroup in %s", *p);
	_exit(0);
}

int main(int argc, char **argv) {
	if (argc < 4) errx(2, "usage: churn RATE COUNT PARENT...");
	int rate = atoi(argv[1]), count = atoi(argv[2]), status, failed = 0;
	long long next = now(CLOCK_MONOTONIC);
	for (int number = 0; number < count; number++) {
		int pid = fork();
		if (pid < 0) err(1, "fork");
		if (pid == 0) supervise(argv + 3, number);
		while (waitpid(-1, &status, WNOHANG) > 0) failed |= status;
		next += SECOND / rate;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){next / SECOND, next % SECOND}, NULL);
	}
	while (wait(&status) > 0) failed |= status;
	return failed != 0;
}
