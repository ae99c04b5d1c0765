// A stand-in for libnvidia-ml.so.1. It is compiled against NVIDIA's header, and
// answers from the file "state" in its own directory, which has these lines:
//
//   init RETURN                      what nvmlInit returns
//   gpu RETURN PERCENT               a GPU, and what every call on it returns
//   process PID MIB PERCENT          a process on the last GPU
//   hang                             the next reading never returns
//   crash                            the next reading aborts
//
// Each GPU has 80 GiB and draws 100 W. Every reading creates the file "read".

#define _GNU_SOURCE
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dlfcn.h>
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX = 64, MILLIWATTS = 100000 };

static struct gpu {
	unsigned status, percent, count;
	struct { unsigned pid, mib, percent; } processes[MAX];
} gpus[MAX];
static unsigned gpu_count, init_status;

static FILE *open_beside(const char *name, const char *mode) {
	Dl_info self;
	char path[4096];
	dladdr(gpus, &self);
	snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname, name);
	FILE *file = fopen(path, mode);
	if (!file) abort();
	return file;
}

static void load(int reading) {
	char line[128];
	FILE *state = open_beside("state", "r");
	if (reading) fclose(open_beside("read", "a"));
	gpu_count = init_status = 0;
	for (struct gpu *g = gpus; fgets(line, sizeof line, state);) {
		unsigned a, b, c;
		if (sscanf(line, "gpu %u %u", &a, &b) == 2) {
			g = &gpus[gpu_count++];
			g->status = a, g->percent = b, g->count = 0;
		} else if (sscanf(line, "process %u %u %u", &a, &b, &c) == 3) {
			g->processes[g->count].pid = a, g->processes[g->count].mib = b, g->processes[g->count++].percent = c;
		} else if (reading && !strcmp(line, "hang\n")) {
			for (;;) pause();
		} else if (reading && !strcmp(line, "crash\n")) {
			abort();
		}
		sscanf(line, "init %u", &init_status);
	}
	fclose(state);
}

static unsigned long long microseconds(void) {
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}

#define GPU ((struct gpu *)device.handle)
#define INDEX ((unsigned)(GPU - gpus))
#define ANSWER(statement) { if (!GPU->status) { statement; } return GPU->status; }

const char *nvmlErrorString(nvmlReturn_t _) { return "a fake error"; }
nvmlReturn_t nvmlInit_v2(void) { return load(0), init_status; }
nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *text, unsigned size) { return snprintf(text, size, "1.2.3"), NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) { return *count = gpu_count, NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned i, nvmlDevice_t *device) { return device->handle = (void *)&gpus[i], gpus[i].status; }

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *text, unsigned size) ANSWER(snprintf(text, size, "GPU-%u", INDEX))
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *text, unsigned size) ANSWER(snprintf(text, size, "Fake GPU"))
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minor) ANSWER(*minor = INDEX)
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) ANSWER(*pci = (nvmlPciInfo_t){.bus = INDEX})
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *mw) ANSWER(*mw = MILLIWATTS)
nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *mw) ANSWER(*mw = 7 * MILLIWATTS)
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *mj) ANSWER(*mj = microseconds() / 1000 * (MILLIWATTS / 1000))
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t _, unsigned *celsius) ANSWER(*celsius = 60)
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t _, unsigned *mhz) ANSWER(*mhz = 1500)
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *reasons) ANSWER(*reasons = nvmlClocksEventReasonSwPowerCap)
nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *_) ANSWER(*count = 0)

// A reading starts with this call.
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
	if (INDEX == 0) load(1);
	memory->total = 80ULL << 30, memory->reserved = memory->used = 0;
	for (unsigned i = 0; i < GPU->count; i++) memory->used += (unsigned long long)GPU->processes[i].mib << 20;
	memory->free = memory->total - memory->used;
	return GPU->status;
}

nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t device, nvmlSamplingType_t _, unsigned long long since, nvmlValueType_t *type, unsigned *count, nvmlSample_t *samples) {
	*type = NVML_VALUE_TYPE_UNSIGNED_INT, *count = 1;
	if (samples) *samples = (nvmlSample_t){microseconds(), {.uiVal = GPU->percent}};
	return GPU->status;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
	unsigned room = *count;
	if ((*count = GPU->count) > room) return NVML_ERROR_INSUFFICIENT_SIZE;
	for (unsigned i = 0; i < GPU->count; i++)
		infos[i] = (nvmlProcessInfo_t){.pid = GPU->processes[i].pid, .usedGpuMemory = (unsigned long long)GPU->processes[i].mib << 20};
	return GPU->status;
}

// Like the driver, it leaves out idle processes.
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples, unsigned *count, unsigned long long since) {
	if (!samples) return *count = MAX, NVML_ERROR_INSUFFICIENT_SIZE;
	*count = 0;
	for (unsigned i = 0; i < GPU->count; i++)
		if (GPU->processes[i].percent)
			samples[(*count)++] = (nvmlProcessUtilizationSample_t){.pid = GPU->processes[i].pid, .timeStamp = microseconds(), .smUtil = GPU->processes[i].percent};
	return *count ? GPU->status : NVML_ERROR_NOT_FOUND;
}
