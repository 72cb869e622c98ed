// SPDX-License-Identifier: GPL-2.0-only
/*
 * Samples CPU time in fixed windows. A source is a process id, a cgroup's directory, idle:CPU, or
 * "moves", which is the work that the lab's vCPUs lose to cold caches.
 *
 * Prints seconds.W, the true length of window W, and used.W.N, the CPU-seconds of the Nth source
 * in it. Printing waits until the end, so that no reader wakes while this measures.
 */
#include "proc_stat.h"

#include "lab/lockstep/moves.h"

#define USAGE "cputime [--warmup S] [--seconds WINDOW] [--windows N] PID|/CGROUP|idle:CPU|moves..."

struct source {
	double (*read_s)(const struct source *self);
	clockid_t clock;
	int fd;
	char label[32]; /* What precedes the figures in the file. */
};

static double process_s(const struct source *source)
{
	struct timespec ts;

	if (clock_gettime(source->clock, &ts))
		errx(EXIT_FAILURE, "a process has exited");
	return (double)ts.tv_sec + (double)ts.tv_nsec / 1e9;
}

static double cgroup_s(const struct source *source)
{
	return nth_figure(source->fd, source->label, 1) / 1e6;
}

static double idle_s(const struct source *source)
{
	return proc_stat_s(source->fd, source->label, STAT_IDLE);
}

static double moves_s(const struct source *source)
{
	uint64_t ns = 0;

	(void)source;
#ifdef __x86_64__
	__asm__ volatile("pause" : "+c"(ns) : "a"(MOVE_LOSS_MAGIC));
#endif
	return (double)ns / 1e9;
}

static struct source source_open(const char *name)
{
	struct source source = { 0 };
	char path[4096];

	if (name[0] == '/') {
		snprintf(path, sizeof(path), "%s/cpu.stat", name);
		snprintf(source.label, sizeof(source.label), "usage_usec ");
		source.fd = open_or_die(path);
		source.read_s = cgroup_s;
	} else if (strncmp(name, "idle:", strlen("idle:")) == 0) {
		snprintf(source.label, sizeof(source.label), "cpu%d ",
			 parse_cpu(name + strlen("idle:")));
		source.fd = open_or_die("/proc/stat");
		source.read_s = idle_s;
	} else if (strcmp(name, "moves") == 0) {
		source.read_s = moves_s;
	} else {
		errno = clock_getcpuclockid((pid_t)parse_number(name), &source.clock);
		if (errno)
			err(EXIT_FAILURE, "process %s", name);
		source.read_s = process_s;
	}
	return source;
}

int main(int argc, char **argv)
{
	double warmup_s = 0, seconds = 1, windows = 1, start_s;
	const struct knob knobs[] = {
		{ "warmup", &warmup_s }, { "seconds", &seconds }, { "windows", &windows }, { 0 }
	};
	size_t nr_sources, nr_windows;
	struct source *sources;
	double *at_s, *total_s;

	argc = parse_knobs(argv, knobs, USAGE);
	if (!argc || windows < 1)
		errx(EXIT_USAGE, "usage: " USAGE);
	nr_sources = (size_t)argc;
	nr_windows = (size_t)windows;
	sources = zalloc(nr_sources, sizeof(*sources));
	at_s = zalloc(nr_windows + 1, sizeof(*at_s));
	total_s = zalloc(nr_windows + 1, nr_sources * sizeof(*total_s));
	for (size_t i = 0; i < nr_sources; i++) {
		sources[i] = source_open(argv[i]);
		sources[i].read_s(&sources[i]); /* The first reading is slower than the rest. */
	}

	start_s = now_s() + warmup_s;
	for (size_t w = 0; w <= nr_windows; w++) {
		sleep_until(start_s + (double)w * seconds);
		at_s[w] = now_s();
		for (size_t i = 0; i < nr_sources; i++)
			total_s[w * nr_sources + i] = sources[i].read_s(&sources[i]);
	}

	for (size_t w = 0; w < nr_windows; w++) {
		const double *before = &total_s[w * nr_sources], *after = before + nr_sources;

		printf("seconds.%zu=%f\n", w, at_s[w + 1] - at_s[w]);
		for (size_t i = 0; i < nr_sources; i++)
			printf("used.%zu.%zu=%f\n", w, i, after[i] - before[i]);
	}
	free(total_s);
	free(at_s);
	free(sources);
	return 0;
}
