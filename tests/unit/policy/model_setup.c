// SPDX-License-Identifier: GPL-2.0-only
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "backend/places.h"
#include "model.h"

struct model *model_new(unsigned int nr_cpus, __u64 seed)
{
	struct topology_cpu cpus[MAX_CPUS];
	struct model *model = calloc(1, sizeof(*model));
	int err;

	assert(model);
	for (unsigned int rank = 0; rank < nr_cpus; rank++)
		cpus[rank] = (struct topology_cpu){ rank + rank / 3, rank, rank / 8, rank / 32 };
	err = places_from_topology(&(struct topology){ cpus, nr_cpus }, &model->settings);
	assert(!err);
	model->settings.mechanisms = ALL_MECHANISMS;
	model->random = seed * 0x9e3779b97f4a7c15 + 1;
	model->now = 1000 * SECOND + model_random(model, 1000) * MODEL_TICK_NS;
	model->nr_groups = model->nr_vms = 1;
	return model;
}

unsigned int model_random(struct model *model, unsigned int below)
{
	model->random = model->random * 6364136223846793005 + 1442695040888963407;
	return (model->random >> 33) % below;
}

unsigned int model_add_group(struct model *model, unsigned int parent, __u64 weight,
			     double quota_cpus)
{
	struct model_group *group = &model->groups[model->nr_groups];

	assert(model->nr_groups < MODEL_MAX_GROUPS);
	*group = (struct model_group){ .parent = parent,
				       .weight = weight,
				       .quota_cpus = quota_cpus };
	if (quota_cpus)
		bucket_configure(&group->bucket,
				 &(struct quota){ (__u64)(quota_cpus * 100 * MSEC), 100 * MSEC, 0 },
				 model->now);
	return model->nr_groups++;
}

struct model_task *model_add_task(struct model *model, unsigned int group, unsigned int vm)
{
	struct model_task *task = &model->tasks[model->nr_tasks++];
	struct claim *claim = &task->self.claim;

	assert(model->nr_tasks <= MODEL_MAX_TASKS);
	*claim = (struct claim){ .vm = vm, .weight = WEIGHT_DEFAULT, .tid = model->nr_tasks };
	for (; group != ROOT_GROUP; group = model->groups[group].parent) {
		memmove(claim->path + 1, claim->path, sizeof(claim->path) - sizeof(*claim->path));
		claim->path[0] = group;
		task->self.background |= weight_is_background(model->groups[group].weight);
	}
	task->allowed = (struct range){ 0, model->settings.nr_cpus };
	task->rank = model_random(model, model->settings.nr_cpus);
	task->wakes_at = model->now + model_random(model, 20) * MODEL_STEP_NS;
	return task;
}

struct model_task *model_add_vm(struct model *model, unsigned int group, unsigned int nr_vcpus)
{
	struct model_task *first = &model->tasks[model->nr_tasks];

	assert(model->nr_vms < MODEL_MAX_GROUPS);
	for (unsigned int i = 0; i < nr_vcpus; i++)
		model_add_task(model, group, model->nr_vms);
	model->nr_vms++;
	return first;
}

double model_cpus_used(const struct model *model, __u64 ran_ns)
{
	return (double)ran_ns / (double)model->measured_ns;
}
