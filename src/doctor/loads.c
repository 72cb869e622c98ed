// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/loads.h"

#include <math.h>

#include "base/array.h"
#include "base/cpus.h"

/*
 * No measurement of the host chose these; only their order matters. As for the scheduler, an idle
 * slow core is better than the second thread of a busy one.
 */
#define SIBLING_HANDICAP 0.4
#define SLOW_HANDICAP 0.3
/* Of equal CPUs, the first wins. */
#define LEAST_DIFFERENCE 0.05

/* Of the base clock. */
#define LOW_CLOCK 0.8
/* Of the top clock, which may be a turbo that only one core at a time can reach. */
#define LOW_CLOCK_OF_TURBO 0.6

/* What runs within one mask. */
struct filling {
	const cpu_set_t *cpus;
	double share;
};

static int narrowest_first(const void *left, const void *right)
{
	const struct filling *a = left, *b = right;

	return COMPARE(CPU_COUNT(a->cpus), CPU_COUNT(b->cpus));
}

static double room_on(const struct loads *loads, int cpu)
{
	return fmax(1 - loads->of[cpu], 1e-4);
}

static void fill(const struct snapshot *snapshot, struct loads *loads,
		 const struct filling *filling)
{
	double all = 0;

	array_for_each(cpu, snapshot->cpus, snapshot->nr_cpus)
		all += CPU_ISSET(cpu->id, filling->cpus) ? room_on(loads, cpu->id) : 0;
	array_for_each(cpu, snapshot->cpus, snapshot->nr_cpus)
		if (CPU_ISSET(cpu->id, filling->cpus))
			loads->of[cpu->id] += filling->share * room_on(loads, cpu->id) / all;
}

/*
 * Threads take the room that narrower masks leave. A pinned vCPU fills its CPU, even if idle,
 * unless it is spare.
 */
static void add_runners(const struct model *model, const struct runner *without,
			struct loads *loads)
{
	struct filling fillings[model->nr_masks];
	size_t nr = 0;

	for (size_t i = 0; i < model->nr_masks; i++)
		fillings[i] = (struct filling){ &model->masks[i].cpus, 0 };
	array_for_each(runner, model->runners, model->nr_runners)
		if (runner != without)
			fillings[runner->mask].share +=
				runner_is_pinned_vcpu(model, runner) && !vm_is_spare(runner->vm)
					? 1
					: runner->share;
	for (size_t i = 0; i < model->nr_masks; i++)
		if (fillings[i].share > 0)
			fillings[nr++] = fillings[i];
	array_sort(fillings, nr, sizeof(*fillings), narrowest_first);
	array_for_each(filling, fillings, nr)
		fill(model->snapshot, loads, filling);
}

double loads_clock_deficit(const struct snapshot_cpu *cpu)
{
	const struct cpu_clock *clock = &cpu->clock;
	const double part =
		clock->recent_khz && clock->top_khz
			? (double)clock->recent_khz / (clock->base_khz ?: clock->top_khz)
			: 1;
	const bool may_be_turbo = !clock->base_khz && clock->hold != CLOCK_BY_GOVERNOR;

	return part < (may_be_turbo ? LOW_CLOCK_OF_TURBO : LOW_CLOCK) ? 1 - part : 0;
}

/* The CPUs of the busy, pinned vCPUs that are not of the subject's VM. */
static cpu_set_t others_pins(const struct model *model, const struct runner *subject)
{
	cpu_set_t pins = { 0 };

	array_for_each(runner, model->runners, subject ? model->nr_runners : 0)
		if (runner->vm != subject->vm && runner->demand >= QUIET_CPU &&
		    runner_is_pinned_vcpu(model, runner) && !vm_is_spare(runner->vm))
			CPU_OR(&pins, &pins, model_cpus(model, runner));
	return pins;
}

struct core {
	float load;
	bool has_pin;
	bool is_left; /* by the subject, so that those there lose nothing if it comes back */
};

static void add_handicaps(const struct model *model, const struct runner *subject,
			  struct loads *loads)
{
	const struct snapshot *snapshot = model->snapshot;
	const cpu_set_t pins = others_pins(model, subject);
	struct core cores[CPU_SETSIZE + 1] = { 0 };

	array_for_each(cpu, snapshot->cpus, snapshot->nr_cpus) {
		struct core *core = &cores[lesser(cpu->core, CPU_SETSIZE)];

		core->load += (float)loads->of[cpu->id];
		core->has_pin |= CPU_ISSET(cpu->id, &pins);
		core->is_left |= subject && CPU_ISSET(cpu->id, model_cpus(model, subject));
	}
	array_for_each(cpu, snapshot->cpus, snapshot->nr_cpus) {
		const struct core *core = &cores[lesser(cpu->core, CPU_SETSIZE)];
		const double beside = cpu->core ? fmin(core->load - loads->of[cpu->id], 1) : 0;

		/* An idle CPU's clock is low in any case, so only a setting counts. */
		loads->handicap[cpu->id] = SIBLING_HANDICAP * beside +
					   SLOW_HANDICAP * cpu->is_slow + cpu->irq + cpu->softirq +
					   (cpu->clock.hold ? loads_clock_deficit(cpu) : 0);
		if (beside >= QUIET_CPU)
			CPU_SET(cpu->id, &loads->beside_busy);
		if (cpu->core && core->has_pin && !core->is_left)
			CPU_SET(cpu->id, &loads->beside_pins);
	}
}

void loads_measure(const struct model *model, const struct runner *without, struct loads *loads)
{
	*loads = (struct loads){ 0 };
	add_runners(model, without, loads);
	add_handicaps(model, without, loads);
}

int loads_take_best(const struct loads *loads, cpu_set_t *options, double limit)
{
	double least = INFINITY;
	int best = -1;

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		const double cost = loads->of[cpu] + loads->handicap[cpu];

		if (CPU_ISSET(cpu, options) && loads->of[cpu] < limit &&
		    cost < least - LEAST_DIFFERENCE) {
			best = cpu;
			least = cost;
		}
	}
	if (best >= 0)
		CPU_CLR(best, options);
	return best;
}

cpu_set_t loads_free_cpus(const struct model *model, const struct loads *loads)
{
	cpu_set_t cpus = { 0 };

	array_for_each(cpu, model->snapshot->cpus, model->snapshot->nr_cpus)
		if (loads->of[cpu->id] < QUIET_CPU && loads->handicap[cpu->id] < LEAST_HANDICAP)
			CPU_SET(cpu->id, &cpus);
	return cpus;
}
