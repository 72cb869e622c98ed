// SPDX-License-Identifier: GPL-2.0-only
/*
 * The queue of stats/queue.h says by how much the waiting grows with more load. A forecast is the
 * waiting that was measured plus that growth, scaled by how the measurement compares with the
 * queue. What the queue does not know of, such as overlapping pins, is thus carried over as it is.
 */
#include "stats/room.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "stats/company.h"
#include "stats/queue.h"

/*
 * The default scheduler leaves a woken thread in its CPU's queue until it next balances; kvmsched
 * lets an idle CPU take it. These two were chosen from 13 generated hosts in the lab.
 */
#define DEFAULT_IMBALANCE 0.08
#define OWN_IMBALANCE 0.01
/* Steal well below this is mostly noise, and says little of how far the queue is off. */
#define TELLING_STEAL 0.03
#define MOST_CORRECTION 2.0
/* Threads that want less are pooled, which changes nothing but the time that the queue takes. */
#define LEAST_DUTY 0.02
/* The load that is added, and that of the host's own tasks, comes and goes most at this duty. */
#define BURSTY_DUTY 0.5
/* Many light vCPUs can wait longer than a few heavy ones, above all on shared cores. */
#define LIGHT_DUTY 0.25
/* Where siblings slow each other, steal leaps as the cores fill up, so this much is used at most.
 */
#define MOST_USE_OF_SHARED_CORES 0.95
/* In CPUs: what any host runs itself must not keep a VM from its last CPU. */
#define SLACK 0.05
#define ROOM_STEP 0.02

enum outlook {
	BEST,
	LIKELY,
	WORST,
	NR_OUTLOOKS,
};

/* The part of the work that comes whether or not a guest has had to wait. Most of a server's does.
 */
static const double made_up[NR_OUTLOOKS] = { [BEST] = 0, [LIKELY] = 0.6, [WORST] = 1 };

/* vCPUs, each counted by its demand. */
struct tally {
	double weight, waiting;
};

struct model {
	struct processors processors;
	cpu_set_t cpus;
	double speed; /* at which the measured threads ran */

	struct queue queue;
	double pooled_duty, pooled_weight;
	double need; /* of CPUs, once all are busy */

	struct tally all;
	struct tally floating;	     /* those that may use every CPU, as the queue assumes */
	double waiting[NR_OUTLOOKS]; /* by the queue, with the load that was measured */
	double correction;
};

static void model_free(struct model *model)
{
	queue_free(&model->queue);
}

static double steal_of(struct tally tally)
{
	return tally.weight > 0 ? tally.waiting / tally.weight : 0;
}

static bool is_vcpu(const struct snapshot_vm *vm, const struct snapshot_thread *thread)
{
	return !vm_thread_is_helper(vm, thread);
}

/*
 * A slice's cpuset says where new VMs go. Without one, they will be confined as the others are,
 * which leaves out the CPUs that only pinned vCPUs use.
 */
static cpu_set_t cpus_for_vms(const struct snapshot *snapshot)
{
	cpu_set_t cpus = snapshot_cpus_of(snapshot, &snapshot->vm_cpuset), shared = { 0 }, isolated;

	if (!CPU_EQUAL(&cpus, &snapshot->online) && CPU_COUNT(&cpus))
		return cpus;
	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		array_for_each(thread, vm->threads, vm->nr_threads) {
			const cpu_set_t own = snapshot_cpus_of(snapshot, &thread->cpus);

			if (is_vcpu(vm, thread) && CPU_COUNT(&own) > 1)
				CPU_OR(&shared, &shared, &own);
		}
	}
	if (CPU_COUNT(&shared))
		return shared;
	CPU_AND(&isolated, &snapshot->online, &snapshot->isolated);
	CPU_XOR(&cpus, &snapshot->online, &isolated);
	return cpus;
}

static int count_cores(const struct snapshot *snapshot, const cpu_set_t *cpus)
{
	cpu_set_t counted = { 0 };
	int nr = 0;

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, cpus) && !CPU_ISSET(cpu, &counted)) {
			const cpu_set_t core = snapshot_core_of(snapshot, cpu);

			CPU_OR(&counted, &counted, &core);
			nr++;
		}
	}
	return nr;
}

/* The CPUs that a thread takes once all are busy. One that never rests just runs slower. */
static double need_of(const struct model *model, double duty)
{
	const double speed = queue_speed(&model->processors, model->processors.nr_cpus);

	return fmin(duty / (speed < 1 ? MOST_USE_OF_SHARED_CORES * speed : 1), 1);
}

static int add_thread(struct model *model, double duty, double weight)
{
	model->need += need_of(model, duty);
	if (duty < LEAST_DUTY) {
		model->pooled_duty += duty;
		model->pooled_weight += duty * weight;
		if (model->pooled_duty < LEAST_DUTY)
			return 0;
		weight = model->pooled_weight / model->pooled_duty;
		duty = model->pooled_duty;
		model->pooled_duty = model->pooled_weight = 0;
	}
	return queue_add(&model->queue, duty, weight);
}

/* A thread that was measured beside a busy sibling has shorter bursts on a core of its own. */
static double own_duty(const struct model *model, double duty)
{
	duty = fmin(duty, 1);
	return duty * model->speed / (duty * model->speed + 1 - duty);
}

static int add_measured(struct model *model, double duty, double weight)
{
	return add_thread(model, own_duty(model, duty), weight);
}

/* @duty and @weight are sums over the gang, as measured. */
static int add_gang(struct model *model, struct vcpu_gang gang, double duty, double weight)
{
	duty = own_duty(model, duty / gang.nr);
	model->need += gang.nr * need_of(model, duty);
	return queue_add_gang(&model->queue, gang.nr, gang.correlation, duty, weight / gang.nr);
}

/* A thread that has fewer CPUs may wait for its own kind, and meanwhile takes nothing from the
 * rest. */
static double presence_of(const struct model *model, const struct snapshot_vm *vm,
			  const struct snapshot_thread *thread, const cpu_set_t *cpus)
{
	const double met = fmin(demand_met_of_thread(vm, thread), thread->demand);
	cpu_set_t common;

	CPU_AND(&common, cpus, &model->cpus);
	return (CPU_EQUAL(&common, &model->cpus) ? thread->demand : met) * CPU_COUNT(&common) /
	       (CPU_COUNT(cpus) ?: 1);
}

/*
 * The default scheduler lets vCPUs queue on one CPU while a VM with cpu.idle or the least weight
 * runs on another. In the lab, such a VM took the others' steal from 2% to 12%.
 */
static int add_meek_vm(struct model *model, const struct snapshot_vm *vm)
{
	const double need = model->need;
	int err = 0;

	array_for_each(thread, vm->threads, vm->nr_threads)
		err = err ?: add_measured(model, demand_met_of_thread(vm, thread), 0);
	model->need = need;
	return err;
}

static void count(struct tally *tally, double weight, double wait)
{
	tally->weight += weight;
	tally->waiting += weight * wait;
}

static int add_vm(struct model *model, const struct snapshot *snapshot,
		  const struct snapshot_vm *vm)
{
	const struct snapshot_cgroup *meek = demand_meek_cgroup(snapshot, vm);
	const struct vcpu_gang gang = company_gang(vm);
	double gang_duty = 0, gang_weight = 0;
	int err = 0;

	if (meek)
		return snapshot_runs_scx(snapshot) ? 0 : add_meek_vm(model, vm);
	array_for_each(thread, vm->threads, vm->nr_threads) {
		const cpu_set_t cpus = snapshot_cpus_of(snapshot, &thread->cpus);
		const double weight = is_vcpu(vm, thread) && !vm_is_spare(vm) ? thread->demand : 0;
		const double duty = presence_of(model, vm, thread, &cpus);

		if (gang.nr && company_is_kept_by(thread)) {
			gang_duty += duty;
			gang_weight += weight;
		} else {
			err = err ?: add_measured(model, duty, weight);
		}
		count(&model->all, weight, thread->figures[FIGURE_WAIT].value);
		if (cpus_contain(&cpus, &model->cpus))
			count(&model->floating, weight, thread->figures[FIGURE_WAIT].value);
	}
	return err || !gang.nr ? err : add_gang(model, gang, gang_duty, gang_weight);
}

static int add_host(struct model *model, const struct snapshot *snapshot, double others)
{
	const int nr_others = (int)ceil(others / BURSTY_DUTY);
	int err = 0;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		err = err ?: add_vm(model, snapshot, vm);
	for (int i = 0; i < nr_others; i++)
		err = err ?: add_measured(model, others / nr_others, 0);
	return err;
}

/* The threads ran at the speed that gives their measured demand, which a few rounds find. */
static int calibrate(struct model *model, const struct snapshot *snapshot, double others)
{
	const struct model blank = *model;
	const int nr_rounds = model->processors.nr_cores < model->processors.nr_cpus ? 3 : 1;
	struct queue_outcome outcome = { .speed = 1 };
	double modelled;

	for (int round = 0; round < nr_rounds; round++) {
		int err;

		model_free(model);
		*model = blank;
		model->speed = outcome.speed;
		err = add_host(model, snapshot, others);
		if (err)
			return err;
		outcome = queue_solve(&model->queue, &model->processors, made_up[LIKELY]);
	}
	for (int outlook = 0; outlook < NR_OUTLOOKS; outlook++)
		model->waiting[outlook] =
			queue_solve(&model->queue, &model->processors, made_up[outlook]).waiting;
	modelled = steal_of((struct tally){ model->all.weight, outcome.waiting });
	model->correction =
		(steal_of(model->floating) + TELLING_STEAL) / (modelled + TELLING_STEAL);
	model->correction = fmin(fmax(model->correction, 1 / MOST_CORRECTION), MOST_CORRECTION);
	return 0;
}

static double forecast_steal(const struct model *model, enum outlook outlook)
{
	const double growth =
		queue_solve(&model->queue, &model->processors, made_up[outlook]).waiting -
		model->waiting[outlook];

	return fmin(steal_of((struct tally){ model->all.weight,
					     model->all.waiting +
						     model->correction * fmax(growth, 0) }),
		    1);
}

static bool has_cpus(const struct model *model)
{
	return model->need <= model->processors.nr_cpus + SLACK;
}

static bool is_calm(const struct model *model)
{
	return has_cpus(model) && forecast_steal(model, WORST) <= MOST_STEAL;
}

static int add_vcpu(struct model *model, double duty)
{
	model->all.weight += duty;
	return add_thread(model, duty, duty);
}

static int copy_model(const struct model *model, struct model *ret)
{
	*ret = *model;
	return queue_copy(&model->queue, &ret->queue);
}

static bool has_vm_called(const struct snapshot *snapshot, const char *name)
{
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		if (strcmp(vm->identity.name, name) == 0)
			return true;
	return false;
}

static int add_latecomers(struct model *model, const struct snapshot *then,
			  const struct snapshot *now)
{
	int err = 0;

	array_for_each(vm, now->vms, then == now ? 0 : now->nr_vms) {
		if (has_vm_called(then, vm->identity.name) || demand_gives_way(now, vm))
			continue;
		array_for_each(thread, vm->threads, vm->nr_threads)
			err = err ?: add_vcpu(model, thread->demand);
	}
	return err;
}

/* Its owners may take it at any time. The host's services count as one owner. */
static double idle_reserve_of(const struct snapshot *now, const cpu_set_t *cpus, double others)
{
	double services = 0, vms = 0;

	array_for_each(service, now->sched.services, now->sched.nr_services)
		services += (double)service->granted / RESERVE_CPU;
	array_for_each(vm, now->vms, now->nr_vms) {
		const cpu_set_t mask = vm_cpus(vm), own = snapshot_cpus_of(now, &mask);

		if (vm->sched && cpus_intersect(&own, cpus))
			vms += fmax((double)vm->sched->terms.reserve / RESERVE_CPU - demand_of(vm),
				    0);
	}
	return vms + fmax(services - others, 0);
}

/* Lowers *amount to the most that fits in vCPUs of one duty. */
static int limit_amount(const struct model *model, double duty, double *amount)
{
	double least = 0, most = *amount;

	for (double tried = most; most - least > ROOM_STEP; tried = (least + most) / 2) {
		AUTO(model_free) struct model fuller;
		int err = copy_model(model, &fuller);

		for (int i = 0; i < (int)ceil(tried / duty); i++)
			err = err ?: add_vcpu(&fuller, fmin(duty, tried - i * duty));
		if (err)
			return err;
		if (is_calm(&fuller))
			least = tried;
		else
			most = tried;
	}
	*amount = least;
	return 0;
}

/* It adds the newcomers to the model. */
static int try_newcomers(struct model *model, const struct newcomer *newcomers, size_t nr,
			 struct forecast *ret)
{
	const bool was_calm = forecast_steal(model, LIKELY) <= MOST_STEAL;
	int err = 0;

	array_for_each(newcomer, newcomers, nr)
		for (unsigned int i = 0; i < newcomer->nr_vcpus; i++)
			err = err ?: add_vcpu(model, newcomer->duty);
	ret->steal = forecast_steal(model, LIKELY);
	ret->range = (struct range){ fmin(forecast_steal(model, BEST), ret->steal),
				     fmax(forecast_steal(model, WORST), ret->steal) };
	ret->has_cpus = has_cpus(model);
	/* A newcomer that waits less than the others lowers the mean, but helps nobody. */
	ret->fits = was_calm && ret->has_cpus && ret->range.most <= MOST_STEAL;
	return err;
}

static size_t count_vcpus(const struct snapshot *snapshot, const cpu_set_t *cpus)
{
	size_t nr = 0;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		const cpu_set_t mask = vm_cpus(vm), own = snapshot_cpus_of(snapshot, &mask);

		nr += cpus_intersect(&own, cpus) ? vm->nr_vcpus : 0;
	}
	return nr;
}

int room_measure(const struct snapshot *then, const struct snapshot *now,
		 const struct newcomer *newcomers, size_t nr_newcomers, struct room *ret)
{
	AUTO(model_free) struct model model = { .cpus = cpus_for_vms(now) };
	struct pool pool;
	int err;

	*ret = (struct room){ .cpus = model.cpus,
			      .nr_cores = count_cores(now, &model.cpus),
			      .nr_vcpus = count_vcpus(now, &model.cpus) };
	if (!ret->nr_cores)
		return 0;
	model.processors = (struct processors){
		.nr_cpus = CPU_COUNT(&model.cpus),
		.nr_cores = ret->nr_cores,
		.imbalance = snapshot_runs_scx(now) ? OWN_IMBALANCE : DEFAULT_IMBALANCE,
		.favours_busy = !snapshot_runs_scx(now),
	};
	err = capacity_measure_pool(then, &model.cpus, &pool)
		      ?: calibrate(&model, then, pool.others);
	if (err)
		return err;
	ret->steal = steal_of(model.all);
	ret->idle_reserve = idle_reserve_of(now, &model.cpus, pool.others);
	model.need += ret->idle_reserve;
	err = add_latecomers(&model, then, now);
	if (fmax(ret->steal, forecast_steal(&model, LIKELY)) <= MOST_STEAL)
		ret->amount = fmax(model.processors.nr_cpus - model.need, 0);
	err = err ?: limit_amount(&model, BURSTY_DUTY, &ret->amount);
	err = err ?: limit_amount(&model, LIGHT_DUTY, &ret->amount);
	err = err ?: limit_amount(&model, 1, &ret->amount);
	return err ?: try_newcomers(&model, newcomers, nr_newcomers, &ret->with_newcomers);
}
