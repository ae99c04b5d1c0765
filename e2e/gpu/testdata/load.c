// load holds GPU memory and keeps the GPU busy for a known share of the time.
//
//   load PERCENT MIB SECONDS
//
// It prints "ready" once it has the memory, and ends after SECONDS. It needs the
// driver alone, which compiles the kernel, so no CUDA toolkit.

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// The period is no divisor of the driver's own, so the two cannot stay in step.
#define PERIOD_NS 47000000

// spin runs until it has had the GPU for ns nanoseconds. A jump of the clock by
// over 50 microseconds was another process's time slice, and does not count.
static const char ptx[] =
	".version 6.0\n.target sm_50\n.address_size 64\n"
	".visible .entry spin(.param .u64 ns) {\n"
	"  .reg .s64 left, last, now, step;\n"
	"  .reg .pred ours, more;\n"
	"  ld.param.u64 left, [ns];\n"
	"  mov.u64 last, %globaltimer;\n"
	"again:\n"
	"  mov.u64 now, %globaltimer;\n"
	"  sub.s64 step, now, last;\n"
	"  mov.s64 last, now;\n"
	"  setp.lt.s64 ours, step, 50000;\n"
	"  @ours sub.s64 left, left, step;\n"
	"  setp.gt.s64 more, left, 0;\n"
	"  @more bra again;\n"
	"  ret;\n"
	"}\n";

static void *cuda;

static void *symbol(const char *name) {
	void *found = dlsym(cuda, name);
	if (!found) {
		fprintf(stderr, "load: %s\n", dlerror());
		exit(1);
	}
	return found;
}

static void check(const char *name, int result) {
	if (result != 0) {
		fprintf(stderr, "load: %s: CUDA error %d\n", name, result);
		exit(1);
	}
}

#define CALL(name, parameters, ...) check(#name, ((int(*) parameters)symbol(#name))(__VA_ARGS__))

int main(int argc, char **argv) {
	if (argc != 4) {
		fprintf(stderr, "usage: load PERCENT MIB SECONDS\n");
		return 2;
	}
	uint64_t busy_ns = atoll(argv[1]) * PERIOD_NS / 100;
	size_t bytes = atoll(argv[2]) << 20;
	if (!(cuda = dlopen("libcuda.so.1", RTLD_NOW))) {
		fprintf(stderr, "load: %s\n", dlerror());
		return 1;
	}

	enum { BLOCKING_SYNC = 4 }; // wait for the GPU without spinning on a CPU
	int device;
	void *context, *module, *spin, *parameters[] = {&busy_ns};
	uint64_t memory;
	CALL(cuInit, (unsigned), 0);
	CALL(cuDeviceGet, (int *, int), &device, 0);
	CALL(cuCtxCreate_v2, (void **, unsigned, int), &context, BLOCKING_SYNC, device);
	CALL(cuMemAlloc_v2, (uint64_t *, size_t), &memory, bytes);
	CALL(cuModuleLoadData, (void **, const void *), &module, ptx);
	CALL(cuModuleGetFunction, (void **, void *, const char *), &spin, module, "spin");
	puts("ready");
	fflush(stdout);

	struct timespec next;
	clock_gettime(CLOCK_MONOTONIC, &next);
	for (time_t end = time(NULL) + atoll(argv[3]); time(NULL) < end;) {
		if (busy_ns > 0) {
			CALL(cuLaunchKernel, (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **),
				spin, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL);
			CALL(cuCtxSynchronize, (void));
		}
		next.tv_nsec += PERIOD_NS;
		next.tv_sec += next.tv_nsec / 1000000000;
		next.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
	return 0;
}
