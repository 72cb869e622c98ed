// SPDX-License-Identifier: GPL-2.0-only
/*
 * Prints the run time of each scheduling or tracing BPF program, and the context switches
 * meanwhile. A tracer's tracing_on file is switched on for just as long.
 */
#include "program.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#define USAGE "bpftime [--seconds S] [TRACING_ON]"
#define MAX_PROGRAMS 256

static int bpf(enum bpf_cmd command, union bpf_attr *attr)
{
	return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
}

static struct bpf_prog_info describe(int fd)
{
	struct bpf_prog_info info = { 0 };
	union bpf_attr attr = { 0 };

	attr.info.bpf_fd = fd;
	attr.info.info_len = sizeof(info);
	attr.info.info = (uintptr_t)&info;
	if (bpf(BPF_OBJ_GET_INFO_BY_FD, &attr))
		err(EXIT_FAILURE, "a BPF program");
	return info;
}

static int open_programs(int *fds)
{
	union bpf_attr next = { 0 };
	int count = 0;

	for (; !bpf(BPF_PROG_GET_NEXT_ID, &next); next.start_id = next.next_id) {
		union bpf_attr by_id = { 0 };
		uint32_t type;
		int fd;

		by_id.prog_id = next.next_id;
		fd = bpf(BPF_PROG_GET_FD_BY_ID, &by_id);
		if (fd < 0)
			continue; /* It has just been freed. */
		type = describe(fd).type;
		if (type != BPF_PROG_TYPE_STRUCT_OPS && type != BPF_PROG_TYPE_TRACING)
			close(fd);
		else if (count < MAX_PROGRAMS)
			fds[count++] = fd;
		else
			errx(EXIT_FAILURE, "more than %d programs", MAX_PROGRAMS);
	}
	return count;
}

static double context_switches(int stat_fd)
{
	static char text[256 * 1024];
	const char *line = reread(stat_fd, text, sizeof(text)) ? strstr(text, "\nctxt ") : NULL;

	if (!line)
		errx(EXIT_FAILURE, "/proc/stat counts no context switches");
	return strtod(line + strlen("\nctxt "), NULL);
}

static void set_tracing(const char *path, const char *state)
{
	int fd = open(path, O_WRONLY);

	if (fd < 0 || write(fd, state, 1) != 1)
		err(EXIT_FAILURE, "%s", path);
	close(fd);
}

int main(int argc, char **argv)
{
	static struct bpf_prog_info before[MAX_PROGRAMS];
	double seconds = 1, switches;
	const struct knob knobs[] = { { "seconds", &seconds }, { 0 } };
	int fds[MAX_PROGRAMS], count = open_programs(fds), stat_fd = open_or_die("/proc/stat");
	union bpf_attr attr = { 0 };

	argc = parse_knobs(argv, knobs, USAGE);
	if (argc > 1)
		errx(EXIT_USAGE, "usage: " USAGE);
	/* The kernel counts for as long as we hold this descriptor. */
	attr.enable_stats.type = BPF_STATS_RUN_TIME;
	if (bpf(BPF_ENABLE_STATS, &attr) < 0)
		err(EXIT_FAILURE, "cannot switch BPF's statistics on");

	switches = -context_switches(stat_fd);
	for (int i = 0; i < count; i++)
		before[i] = describe(fds[i]);
	if (argc)
		set_tracing(argv[0], "1");
	sleep_for(seconds);
	if (argc)
		set_tracing(argv[0], "0");
	switches += context_switches(stat_fd);
	for (int i = 0; i < count; i++) {
		struct bpf_prog_info after = describe(fds[i]);

		before[i].run_time_ns = after.run_time_ns - before[i].run_time_ns;
		before[i].run_cnt = after.run_cnt - before[i].run_cnt;
	}

	printf("switches=%.0f\n", switches);
	for (int i = 0; i < count; i++) {
		if (before[i].run_cnt)
			printf("ns.%s=%llu\nruns.%s=%llu\n", before[i].name, before[i].run_time_ns,
			       before[i].name, before[i].run_cnt);
	}
	return 0;
}
