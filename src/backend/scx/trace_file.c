// SPDX-License-Identifier: GPL-2.0-only
#include "backend/scx/trace_file.h"

#include <string.h>

#include "base/array.h"
#include "sched/state.h"

#define TRACE_FORMAT 1

/* These go into JSON as they are. */
static const char *const kind_names[NR_TRACE_KINDS] = {
	[TRACE_STATE] = "state",
	[TRACE_WEIGHT] = "weight",
	[TRACE_SLOT] = "slot",
	[TRACE_QUEUED] = "queued",
	[TRACE_PLANNED] = "planned",
	[TRACE_REFUSED] = "refused",
	[TRACE_PASSED_OVER] = "passed_over",
	[TRACE_THREAD] = "thread",
	[TRACE_THREAD_NAME] = "thread_name",
	[TRACE_TENANT_NAME] = "tenant_name",
	[TRACE_LOST] = "lost",
};

static const char *const state_names[] = {
	[TASK_ASLEEP] = "asleep",
	[TASK_WAITING] = "waiting",
	[TASK_THROTTLED] = "throttled",
	[TASK_RUNNING] = "running",
};

static const struct {
	const char *name, *meaning;
} rules[NR_RULES] = {
	[RULE_NOT_ITS_TURN] = { "not_its_turn", "The plan gave its CPUs to tasks that were further "
						"behind their shares." },
	[RULE_SEATED] = { "seated", "The plan had room for it, and no CPU came to take it." },
	[RULE_SIBLING_AHEAD] = { "sibling_ahead", "By itself it would have had its turn, but a "
						  "gang stands where the "
						  "sibling that is furthest ahead does." },
	[RULE_NO_ROOM] = { "no_room", "Too few CPUs were left in the plan for its whole gang." },
	[RULE_FOLDED] = { "folded", "Its gang had too few CPUs, so it took turns with a sibling." },
	[RULE_WIDE] = { "wide", "Its VM is spread over several domains, and its turn had not come "
				"in all of them." },
	[RULE_OVERDUE] = { "overdue",
			   "A task that had reached the starvation deadline went first." },
	[RULE_CUT_IN] = { "cut_in", "A short wake-up or a request went first." },
	[RULE_LIGHT] = { "light", "A task that uses under half of its share had just woken." },
	[RULE_OWNED] = { "owned", "The plan had given the CPU to another task or gang." },
	[RULE_PROMPT] = { "prompt", "A short wake-up or a boosted vCPU went first." },
	[RULE_RESERVED] = { "reserved", "A VM that was behind on its reservation went first." },
	[RULE_SHARE] = { "share", "A task that was further behind its share went first." },
	[RULE_GAPS] = { "gaps", "It was further behind its share, but a gang leaves gaps to "
				"narrower VMs." },
	[RULE_MOVE_MARGIN] = { "move_margin",
			       "It was not far enough behind its share to be worth a move." },
	[RULE_SCATTER] = { "scatter", "A sibling ran or waited on the CPU that looked at it." },
	[RULE_CORE] = { "core", "It must not share a core with the task on the other thread." },
	[RULE_YIELDED] = { "yielded", "It had given up its CPU, as a spinner does for a sibling." },
	[RULE_MEEK] = { "meek",
			"A task under cpu.idle, SCHED_IDLE or SCHED_BATCH never preempts." },
	[RULE_FOLLOWS] = { "follows", "It waited behind the task that had handed it work." },
	[RULE_BATCHING] = { "batching", "It left a moment to a task that had just got the CPU, or "
					"was polling." },
	[RULE_ABOUT_TO_RUN] = { "about_to_run", "Its own CPU was about to take it." },
	[RULE_VACANT] = { "vacant",
			  "Its CPU was between two tasks, or a real-time task had that CPU." },
	[RULE_SPARE] = { "spare", "Its class is spare, and no core was free of other tasks." },
};

static void write_names(FILE *file, const char *key, const char *const *names, int nr_names)
{
	fprintf(file, ",\"%s\":[", key);
	for (int i = 0; i < nr_names; i++)
		fprintf(file, "%s\"%s\"", i ? "," : "", names[i]);
	fputc(']', file);
}

void trace_file_begin(FILE *file, __u64 now)
{
	fprintf(file,
		"{\"kvmsched_trace\":%d,\"began_ns\":%llu,\"slot_ns\":%llu,\"usual_weight\":%d",
		TRACE_FORMAT, now, SLOT_NS, NICE_0_WEIGHT << WEIGHT_SHIFT);
	write_names(file, "kinds", kind_names, NR_TRACE_KINDS);
	write_names(file, "states", state_names, ARRAY_SIZE(state_names));
	fputs(",\"rules\":{", file);
	for (int i = 0; i < NR_RULES; i++)
		fprintf(file, "%s\"%s\":\"%s\"", i ? "," : "", rules[i].name, rules[i].meaning);
	fputs("}}\n", file);
}

void trace_file_add(FILE *file, const struct trace_event *event)
{
	fwrite_unlocked(event, sizeof(*event), 1, file);
}

/* The last piece has a NUL. */
void trace_file_name_tenant(FILE *file, unsigned int id, const char *name)
{
	const size_t length = strlen(name);

	for (size_t offset = 0; offset <= length; offset += sizeof(__u64)) {
		struct trace_event event = { .kind = TRACE_TENANT_NAME, .tid = id, .cpu = offset };

		memcpy(&event.value, name + offset, lesser(length - offset, sizeof(event.value)));
		trace_file_add(file, &event);
	}
}
