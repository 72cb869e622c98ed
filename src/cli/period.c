// SPDX-License-Identifier: GPL-2.0-only
#include "cli/period.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "cli/output.h"
#include "doctor/model.h"
#include "host/neighbours.h"
#include "host/pauses.h"
#include "host/schedstat.h"
#include "host/survey.h"
#include "host/together.h"
#include "stats/demand.h"

/* Keeps the glances to about a tenth of a CPU. */
#define THREADS_PER_MS 10
#define TAIL_PERCENTILE 95
#define NO_TURNS "none of its vCPUs was given a CPU"

/* A vCPU, and its mean wait for a CPU between each two glances. */
struct waiter {
	pid_t vm;
	pid_t tid;
	struct schedstat times;
	double *waits_ms;
	size_t nr_waits;
};

struct waiters {
	int proc_fd;
	struct waiter *items;
	size_t nr;
};

static void waiters_free(struct waiters *waiters)
{
	array_for_each(waiter, waiters->items, waiters->nr)
		free(waiter->waits_ms);
	free(waiters->items);
	cleanup_close(&waiters->proc_fd);
}

static int waiters_list(struct waiters *waiters, const struct snapshot *snapshot)
{
	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		array_for_each(thread, vm->threads, vm->nr_threads) {
			const struct look *look = &thread->look;
			const struct waiter waiter = {
				.vm = vm->pid,
				.tid = thread->tid,
				.times = { look->run_ns, look->delay_ns, look->nr_turns },
			};

			if (thread->kind == THREAD_VCPU &&
			    ARRAY_APPEND(waiters->items, waiters->nr, waiter))
				return output_no_memory();
		}
	}
	return 0;
}

static int waiters_glance(struct waiters *waiters)
{
	array_for_each(waiter, waiters->items, waiters->nr) {
		const struct schedstat then = waiter->times;
		char path[64], text[96];
		uint64_t nr_turns;

		snprintf(path, sizeof(path), "%d/task/%d/schedstat", waiter->vm, waiter->tid);
		if (file_read_value(waiters->proc_fd, path, text, sizeof(text)))
			continue;
		waiter->times = schedstat_parse(text);
		nr_turns = excess(waiter->times.nr_turns, then.nr_turns);
		if (nr_turns && ARRAY_APPEND(waiter->waits_ms, waiter->nr_waits,
					     (double)excess(waiter->times.delay_ns, then.delay_ns) /
						     (double)(nr_turns * MSEC)))
			return output_no_memory();
	}
	return 0;
}

static int compare_doubles(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/* Of the worst vCPU. One that is never put off its CPU has no turns, and has not waited. */
static struct figure tail_of(const struct waiters *waiters, const struct snapshot_vm *vm)
{
	struct figure tail = vm->figures[FIGURE_WAIT];

	if (tail.why_not)
		return tail;
	tail = tail.value > 0 ? figure_unavailable(NO_TURNS) : figure_of(0);
	array_for_each(waiter, waiters->items, waiters->nr) {
		double wait_ms;

		if (waiter->vm != vm->pid || !waiter->nr_waits)
			continue;
		qsort(waiter->waits_ms, waiter->nr_waits, sizeof(double), compare_doubles);
		wait_ms = waiter->waits_ms[waiter->nr_waits * TAIL_PERCENTILE / 100];
		tail = figure_of(wait_ms > tail.value ? wait_ms : tail.value);
	}
	return tail;
}

/*
 * Each vCPU counts by what it would have run without waiting. In a plain mean, the steal of a VM's
 * idle vCPUs would hide that of its one busy vCPU.
 */
static struct figure served_of(const struct snapshot_vm *vm)
{
	double got = 0, wanted = 0;

	if (vm->figures[FIGURE_WAIT].why_not)
		return vm->figures[FIGURE_WAIT];
	array_for_each(thread, vm->threads, vm->nr_threads) {
		const struct figure *figures = thread->figures;
		const double run = figures[FIGURE_RUN].value;
		const double unstolen = 1 - figures[FIGURE_WAIT].value - figures[FIGURE_HELD].value;

		if (thread->kind != THREAD_VCPU)
			continue;
		got += run;
		wanted += unstolen > run ? run / unstolen : 1;
	}
	return figure_of(wanted > 0 ? got / wanted : 1);
}

static double fair_share_of(const struct model *model, const struct snapshot_vm *vm)
{
	double cpus = 0;

	array_for_each(runner, model->runners, model->nr_runners)
		cpus += runner->vm == vm ? runner->share : 0;
	return cpus;
}

static int record(struct period period, const struct snapshot_vm *vm, const struct waiters *waiters,
		  const struct together *together, const struct model *model, struct trial *trial)
{
	struct trial_vm *entry = trial_vm(trial, vm);
	const struct figure *ours = vm->figures;
	struct figure figures[NR_TRIAL_FIGURES] = {
		[TRIAL_WAIT] = ours[FIGURE_WAIT],
		[TRIAL_TAIL] = tail_of(waiters, vm),
		[TRIAL_STACKED] = ours[FIGURE_STACKED],
		[TRIAL_SPINS] = ours[FIGURE_SPINS],
		[TRIAL_CPUS] = ours[FIGURE_RUN],
		[TRIAL_TOGETHER] = together_figure(together, vm),
		[TRIAL_WAKEUPS] = together_wakeups(together, vm),
		[TRIAL_SERVED] = served_of(vm),
		[TRIAL_WORK] = { demand_met(vm), ours[FIGURE_RUN].why_not },
		[TRIAL_FAIR] = { fair_share_of(model, vm), ours[FIGURE_WAIT].why_not },
	};

	if (!entry)
		return output_no_memory();
	entry->most_cpus = (double)lesser(vm->nr_threads, CPU_COUNT(&model->snapshot->online));
	/* Under sched_ext, only the daemon could tell the two apart. */
	figures[TRIAL_WAIT].value += ours[FIGURE_HELD].value;
	figures[TRIAL_CPUS].value =
		ours[FIGURE_RUN].value * (double)(vm->nr_vcpus - vm->nr_unknown_vcpus) +
		ours[FIGURE_IO_RUN].value;
	for (int id = 0; id < NR_TRIAL_FIGURES; id++)
		series_put(&entry->series[id], period.side, period.pair, figures[id]);
	return 0;
}

int period_survey(const char *root, struct snapshot *snapshot)
{
	AUTO(snapshot_free) struct snapshot before = TAKE(*snapshot);
	const int err = survey_host(root, &before, snapshot);

	return err ?: neighbours_survey(root, &before, snapshot) ? output_no_memory() : 0;
}

static int glance_throughout(struct period period, struct progress *progress,
			     struct snapshot *snapshot, struct waiters *waiters,
			     struct together *together)
{
	const int64_t end_ms = clock_now_ms() + period.duration_ms;
	size_t nr_threads = 0;
	int gap_ms, err = 0;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		nr_threads += vm->nr_threads;
	/* Odd, so that the glances fall into step with no tick and no quota's period. */
	gap_ms = greater(nr_threads / THREADS_PER_MS, SURVEY_MIN_GAP_MS) | 1;
	while (!err && clock_ms_until(end_ms)) {
		err = progress_sleep(progress, lesser(gap_ms, clock_ms_until(end_ms)));
		survey_glance(period.root, snapshot);
		together_catch_up(together);
		err = err ?: waiters_glance(waiters);
	}
	return err;
}

int period_measure(struct period period, struct progress *progress, struct snapshot *snapshot,
		   struct trial *trial)
{
	AUTO(waiters_free)
	struct waiters waiters = { .proc_fd = file_open_dir(AT_FDCWD, "%s/proc", period.root) };
	AUTO(together_free) struct together together = { 0 };
	AUTO(model_free) struct model model = { 0 };
	struct pauses pauses;
	int err;

	pauses_start(&pauses, period.root, snapshot);
	err = period_survey(period.root, snapshot);
	err = err ?: waiters_list(&waiters, snapshot);
	if (!err && together_start(&together, snapshot))
		err = output_no_memory();
	err = err ?: glance_throughout(period, progress, snapshot, &waiters, &together);
	err = err ?: period_survey(period.root, snapshot);
	pauses_finish(&pauses, snapshot);
	if (err)
		return err;
	if (model_build(&model, snapshot))
		return output_no_memory();
	model_share(&model);
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		err = err ?: record(period, vm, &waiters, &together, &model, trial);
	return err;
}
