// SPDX-License-Identifier: GPL-2.0-only
/*
 * Samples from /proc how often two vCPUs of one VM are runnable on one CPU, under any scheduler.
 *
 * Each argument lists one VM's vCPU threads. The results are shares of the samples: stacked.N for
 * the Nth VM and stacked for any VM. With cpus=LIST, wasted counts the samples in which a listed
 * CPU has none of the threads runnable while another has two.
 */
#include "program.h"

#include <sys/resource.h>

#define USAGE "stacking [--warmup S] [--seconds S] [--gap S] [cpus=CPU,...] TID,TID,... ..."
#define NOT_RUNNABLE (-1)
#define STATE_FIELD 3 /* See proc_pid_stat(5). */
#define PROCESSOR_FIELD 39
#define MAX_REREADS 3

struct vm {
	int nr_vcpus;
	int *stat_fds;
	int *cpus;
	int nr_stacked;
};

struct survey {
	struct vm *vms;
	int nr_vms;
	cpu_set_t listed;
	int nr_samples, nr_stacked, nr_wasted;
};

static void vm_open(struct vm *vm, char *tids)
{
	vm->stat_fds = zalloc(strlen(tids) + 1, sizeof(int));
	vm->cpus = zalloc(strlen(tids) + 1, sizeof(int));
	while (tids) {
		int tid = (int)parse_number(strsep(&tids, ","));
		char path[64];

		/* /proc/TID/stat would add up the whole process on every read. */
		snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", tid, tid);
		vm->stat_fds[vm->nr_vcpus++] = open_or_die(path);
	}
}

static int runnable_on(int stat_fd)
{
	char text[1024];
	const char *field = reread(stat_fd, text, sizeof(text)) ? strrchr(text, ')') : NULL;

	if (!field)
		errx(EXIT_FAILURE, "a thread has exited");
	field += strlen(") ");
	if (*field != 'R')
		return NOT_RUNNABLE;
	for (int i = STATE_FIELD; i < PROCESSOR_FIELD; i++)
		field += strcspn(field, " ") + 1;
	return (int)(strtol(field, NULL, 10) % CPU_SETSIZE);
}

/* Returns whether any thread has moved, slept or woken since the last reading. */
static bool survey_read(struct survey *survey)
{
	bool changed = false;

	for (struct vm *vm = survey->vms; vm < survey->vms + survey->nr_vms; vm++) {
		for (int i = 0; i < vm->nr_vcpus; i++) {
			int cpu = runnable_on(vm->stat_fds[i]);

			changed |= cpu != vm->cpus[i];
			vm->cpus[i] = cpu;
		}
	}
	return changed;
}

static void survey_count(struct survey *survey)
{
	cpu_set_t occupied = { 0 };
	bool any_stacked = false, queueing = false;

	for (struct vm *vm = survey->vms; vm < survey->vms + survey->nr_vms; vm++) {
		cpu_set_t siblings = { 0 };
		bool stacked = false;

		for (int i = 0; i < vm->nr_vcpus; i++) {
			int cpu = vm->cpus[i];

			if (cpu == NOT_RUNNABLE)
				continue;
			stacked |= CPU_ISSET(cpu, &siblings);
			queueing |= CPU_ISSET(cpu, &occupied);
			CPU_SET(cpu, &siblings);
			CPU_SET(cpu, &occupied);
		}
		vm->nr_stacked += stacked;
		any_stacked |= stacked;
	}
	CPU_AND(&occupied, &occupied, &survey->listed);
	survey->nr_wasted += queueing && !CPU_EQUAL(&occupied, &survey->listed);
	survey->nr_stacked += any_stacked;
	survey->nr_samples++;
}

static void survey_run(struct survey *survey, double seconds, double gap_s)
{
	double end_s = now_s() + seconds;

	do {
		/*
		 * Threads are read one by one, so two that swap CPUs meanwhile would seem stacked.
		 * Read until two readings agree.
		 */
		survey_read(survey);
		for (int i = 0; i < MAX_REREADS && survey_read(survey); i++)
			;
		survey_count(survey);
		/* A fixed gap would lock on to the scheduler's slices. */
		sleep_for(gap_s * (0.5 + drand48()));
	} while (now_s() < end_s);
}

static void survey_print(const struct survey *survey)
{
	double samples = survey->nr_samples;

	printf("samples=%d\nstacked=%f\n", survey->nr_samples, survey->nr_stacked / samples);
	for (int i = 0; i < survey->nr_vms; i++)
		printf("stacked.%d=%f\n", i, survey->vms[i].nr_stacked / samples);
	if (CPU_COUNT(&survey->listed))
		printf("wasted=%f\n", survey->nr_wasted / samples);
}

static void allow_many_files(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

int main(int argc, char **argv)
{
	static struct survey survey;
	double warmup_s = 0, seconds = 2, gap_s = 0.04;
	const struct knob knobs[] = {
		{ "warmup", &warmup_s }, { "seconds", &seconds }, { "gap", &gap_s }, { 0 }
	};

	argc = parse_knobs(argv, knobs, USAGE);
	allow_many_files();
	survey.vms = zalloc((size_t)argc, sizeof(*survey.vms));
	for (int i = 0; i < argc; i++) {
		if (strncmp(argv[i], "cpus=", strlen("cpus=")) != 0) {
			vm_open(&survey.vms[survey.nr_vms++], argv[i]);
			continue;
		}
		for (char *list = argv[i] + strlen("cpus="); list;)
			CPU_SET(parse_cpu(strsep(&list, ",")), &survey.listed);
	}
	if (!survey.nr_vms)
		errx(EXIT_USAGE, "usage: " USAGE);

	sleep_for(warmup_s);
	survey_run(&survey, seconds, gap_s);
	survey_print(&survey);
	return 0;
}
