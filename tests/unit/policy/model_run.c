// SPDX-License-Identifier: GPL-2.0-only
/* The model's clock, its workloads and its figures. */
#include <string.h>

#include "model.h"
#include "policy/deficit.h"

/* CPUs whose turns end at one tick choose in no particular order. */
static void dispatch_all(struct model *model)
{
	unsigned int nr_cpus = model->settings.nr_cpus, start = model_random(model, nr_cpus);
	bool again = true;

	for (int pass = 0; again && pass < 8; pass++) {
		again = false;
		for (unsigned int i = 0; i < nr_cpus; i++) {
			unsigned int rank = (start + i) % nr_cpus;
			const struct model_task *task = model->cpus[rank].current;

			if (model->cpus[rank].kicked ||
			    (task && (model->now >= model->cpus[rank].part_end ||
				      model_parks_until(model, task)))) {
				model_dispatch(model, rank);
				again = true;
			}
		}
	}
}

static __u64 around(struct model *model, __u64 mean_ns)
{
	return (1 + model_random(model, 2 * mean_ns / MODEL_STEP_NS - 1)) * MODEL_STEP_NS;
}

static void stir(struct model *model, struct model_task *task)
{
	struct model_cpu *cpu = &model->cpus[task->rank];

	if (task->state == MODEL_ASLEEP && model->now >= task->wakes_at) {
		task->burst_left_ns = task->burst_ns ? around(model, task->burst_ns) : ~0ULL;
		model_wake(model, task);
	} else if (task->state == MODEL_PARKED && model->now >= task->key) {
		model_wake(model, task);
	} else if (task->state == MODEL_RUNNING && !task->burst_left_ns) {
		task->wakes_at = model->now + around(model, task->sleep_ns);
		model_sleep(model, task);
	} else if (task->state == MODEL_WAITING && task->cheats) {
		task->self.prompt_until = model->now + PROMPT_NS;
		cpu->kicked = true;
	}
}

static void update_deficit(struct model *model, struct model_task *task)
{
	const struct claim *claim = &task->self.claim;

	task->self.deficit = 0;
	for (int level = 0; level < MAX_DEPTH && claim->path[level]; level++) {
		const struct model_group *group = &model->groups[claim_group_at(claim, level + 1)];
		__u64 own = claim->vm ? model->vms[claim->vm].usage : claim->usage;
		struct standing child = { usage_value(own, model->now), claim->weight };

		if (group != &model->groups[ROOT_GROUP])
			child = (struct standing){ usage_value(group->usage, model->now),
						   group->weight };
		task->self.deficit =
			greater(task->self.deficit,
				deficit_update(&model->groups[claim->path[level]].high_mark, child,
					       model->now));
	}
}

static void size_turn(struct model *model, struct model_task *task)
{
	struct model_vm *vm = &model->vms[task->self.claim.vm];

	if (task->ran_ns % task->ipi_every_ns == 0)
		contact_note(&task->contact, model->now);
	vm->contact = usage_add(vm->contact, task->contact.unbilled_ns, model->now);
	task->contact.unbilled_ns = 0;
	task->self.turn_us =
		cosched_turn_us(vm->contact, vm->usage, task->self.claim.usage, model->now);
}

static void charge(struct model *model, struct model_task *task)
{
	struct model_vm *vm = &model->vms[task->self.claim.vm];
	struct model_cpu *cpu = &model->cpus[task->rank];
	struct claim *claim = &task->self.claim;

	for (int level = 0; level < MAX_DEPTH && claim->path[level]; level++) {
		struct model_group *group = &model->groups[claim->path[level]];

		group->usage = usage_add(group->usage, MODEL_STEP_NS, model->now);
		group->ran_ns += MODEL_STEP_NS;
		group->bucket.nr_running++;
	}
	vm->usage = usage_add(vm->usage, MODEL_STEP_NS, model->now);
	vm->ran_ns += MODEL_STEP_NS;
	claim->usage = usage_add(claim->usage, MODEL_STEP_NS, model->now);
	task->ran_ns += MODEL_STEP_NS;
	task->burst_left_ns -= MODEL_STEP_NS;
	update_deficit(model, task);
	if (task->ipi_every_ns)
		size_turn(model, task);
	if (task->on_relief)
		cpu->relief_spent_until =
			relief_spend(cpu->relief_spent_until, MODEL_STEP_NS, model->now);
}

static void judge_waiting(struct model *model, const struct model_task *task)
{
	unsigned int nr_siblings = model_siblings(model, task, task->rank);
	bool stacked = false, needless = false;

	for (unsigned int i = 0; i < task->allowed.count; i++) {
		unsigned int rank = task->allowed.first + i;

		needless |= !model->cpus[rank].current;
		stacked |= nr_siblings && model_siblings(model, task, rank) < nr_siblings;
	}
	model->nr_stacked += stacked;
	model->nr_needless += needless;
}

/* Looking at every CPU for every task is slow, so only now and then. */
static void sample(struct model *model)
{
	bool has_waiting[MODEL_MAX_GROUPS] = {};

	for (struct model_task *task = model->tasks; task < model->tasks + model->nr_tasks;
	     task++) {
		if (task->state == MODEL_WAITING && !model_parks_until(model, task)) {
			has_waiting[task->self.claim.vm] = true;
			judge_waiting(model, task);
		}
	}
	for (struct model_task *task = model->tasks; task < model->tasks + model->nr_tasks;
	     task++) {
		if (task->self.claim.vm == NO_VM || task->state == MODEL_ASLEEP)
			continue;
		model->nr_vcpu_samples++;
		model->nr_running += task->state == MODEL_RUNNING;
		model->nr_running_alone +=
			task->state == MODEL_RUNNING && has_waiting[task->self.claim.vm];
	}
}

static void step(struct model *model)
{
	for (unsigned int i = 0; i < model->nr_tasks; i++)
		stir(model, &model->tasks[i]);
	dispatch_all(model);
	if (model->measured_ns && model_random(model, 64) == 0)
		sample(model);

	for (struct model_task *task = model->tasks; task < model->tasks + model->nr_tasks;
	     task++) {
		if (task->state == MODEL_RUNNING)
			charge(model, task);
		else if (task->state == MODEL_WAITING)
			task->longest_wait_ns =
				greater(task->longest_wait_ns,
					model->now + MODEL_STEP_NS - task->self.waiting_since);
	}
	model->now += MODEL_STEP_NS;
	for (unsigned int id = 1; id < model->nr_groups; id++) {
		if (model->groups[id].quota_cpus)
			bucket_advance(&model->groups[id].bucket, model->now);
		model->groups[id].bucket.nr_running = 0;
	}
}

void model_run(struct model *model, __u64 duration_ns)
{
	for (__u64 end = model->now + duration_ns; model->now < end;)
		step(model);
}

void model_measure(struct model *model, __u64 duration_ns)
{
	for (unsigned int i = 0; i < MODEL_MAX_GROUPS; i++)
		model->groups[i].ran_ns = model->vms[i].ran_ns = 0;
	for (unsigned int i = 0; i < model->nr_tasks; i++)
		model->tasks[i].ran_ns = model->tasks[i].longest_wait_ns = 0;
	model->nr_vcpu_samples = model->nr_stacked = model->nr_needless = 0;
	model->nr_running = model->nr_running_alone = 0;
	model->measured_ns = duration_ns;
	model_run(model, duration_ns);
}
