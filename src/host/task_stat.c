// SPDX-License-Identifier: GPL-2.0-only
#include "host/task_stat.h"

#include <errno.h>
#include <linux/sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define PF_USER_WORKER 0x00004000
#define PF_KTHREAD 0x00200000

enum field {
	FIELD_STATE = 3,
	FIELD_FLAGS = 9,
	FIELD_MAJOR_FAULTS = 12,
	FIELD_USER_TIME = 14,
	FIELD_SYSTEM_TIME = 15,
	FIELD_NICE = 19,
	FIELD_NR_THREADS = 20,
	FIELD_START_TIME = 22,
	FIELD_PROCESSOR = 39,
	FIELD_POLICY = 41,
	FIELD_GUEST_TIME = 43,
	NR_FIELDS,
};

/* strtoull() would take longer than the kernel took to write them. */
static bool split_fields(const char *text, uint64_t fields[NR_FIELDS])
{
	for (int i = FIELD_STATE; i < NR_FIELDS; i++) {
		bool is_negative;

		if (*text++ != ' ')
			return false;
		is_negative = *text == '-';
		for (text += is_negative; *text && *text != ' '; text++)
			fields[i] = fields[i] * 10 + (*text - '0');
		fields[i] = is_negative ? -fields[i] : fields[i];
	}
	return true;
}

static uint64_t tick_ns(void)
{
	return 1000000000 / sysconf(_SC_CLK_TCK);
}

int task_stat_parse(char *text, struct task_stat *ret)
{
	uint64_t fields[NR_FIELDS] = { 0 }, policy;
	char *name, *end;

	/* The name may hold spaces and brackets. */
	name = strchr(text, '(');
	end = name ? strrchr(name, ')') : NULL;
	if (!end || !split_fields(end + 1, fields))
		return -EBADMSG;

	policy = fields[FIELD_POLICY];
	*ret = (struct task_stat){
		.state = end[2],
		.kernel = fields[FIELD_FLAGS] & PF_KTHREAD,
		.kernel_worker = fields[FIELD_FLAGS] & PF_USER_WORKER,
		.realtime = policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE,
		.has_fixed_priority = policy == SCHED_FIFO || policy == SCHED_RR,
		.has_run_a_guest = fields[FIELD_GUEST_TIME],
		.nice = policy == SCHED_IDLE ? NICE_OF_IDLE : (int8_t)fields[FIELD_NICE],
		.nr_threads = fields[FIELD_NR_THREADS],
		.cpu = fields[FIELD_PROCESSOR],
		.start_ticks = fields[FIELD_START_TIME],
		.run_ns = (fields[FIELD_USER_TIME] + fields[FIELD_SYSTEM_TIME]) * tick_ns(),
		.major_faults = fields[FIELD_MAJOR_FAULTS],
		.guest_ns = fields[FIELD_GUEST_TIME] * tick_ns(),
	};
	*end = '\0';
	text_copy(ret->name, sizeof(ret->name), name + 1);
	return 0;
}

int task_stat_read(int dir_fd, int id, struct task_stat *ret)
{
	char path[32], text[1024];

	snprintf(path, sizeof(path), "%d/stat", id);
	return file_read_value(dir_fd, path, text, sizeof(text)) ?: task_stat_parse(text, ret);
}

uint64_t task_stat_now_ticks(void)
{
	return clock_read_ns(CLOCK_BOOTTIME) / tick_ns();
}
