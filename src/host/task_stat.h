/* SPDX-License-Identifier: GPL-2.0-only */
/* The stat file of a process or a thread: see proc_pid_stat(5). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NICE_OF_IDLE 26 /* which would have its weight */

struct task_stat {
	char name[32];
	char state;
	bool kernel;
	bool kernel_worker; /* a thread of a process that runs only the kernel's code */
	bool realtime;
	bool has_fixed_priority; /* is real-time, and no budget limits it as under SCHED_DEADLINE */
	bool has_run_a_guest;
	int nice; /* SCHED_IDLE counts as NICE_OF_IDLE */
	unsigned int nr_threads;
	unsigned int cpu;
	uint64_t start_ticks;
	uint64_t run_ns;   /* counted in ticks */
	uint64_t guest_ns; /* likewise */
	uint64_t major_faults;
};

/* Cuts up the text. Returns 0 or -EBADMSG. */
int task_stat_parse(char *text, struct task_stat *ret);

/* Reads ID/stat below a directory such as /proc or /proc/PID/task. Returns 0 or a negative errno.
 */
int task_stat_read(int dir_fd, int id, struct task_stat *ret);

/* The time since boot, in the unit of start_ticks. */
uint64_t task_stat_now_ticks(void);
