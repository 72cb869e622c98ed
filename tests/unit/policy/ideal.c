// SPDX-License-Identifier: GPL-2.0-only
#include "ideal.h"

static double smaller(double a, double b)
{
	return a < b ? a : b;
}

/* Finds by bisection the level at which a group's children use up its share. */
static void fill(const struct model *model, unsigned int parent, const double *demands,
		 double *shares)
{
	double low = 0, high = MAX_CPUS;

	for (int round = 0; round < 60; round++) {
		double level = (low + high) / 2, used = 0;

		for (unsigned int id = 1; id < model->nr_groups; id++) {
			if (model->groups[id].parent != parent)
				continue;
			shares[id] = smaller(demands[id], level * (double)model->groups[id].weight);
			used += shares[id];
		}
		*(used < shares[parent] ? &low : &high) = level;
	}
}

void ideal_shares(const struct model *model, double shares[MODEL_MAX_GROUPS])
{
	double demands[MODEL_MAX_GROUPS] = {};

	for (unsigned int i = 0; i < model->nr_tasks; i++) {
		const __u16 *path = model->tasks[i].self.claim.path;
		int depth = 1;

		while (path[depth])
			depth++;
		demands[path[depth - 1]]++;
	}
	/* Children come after their parents. */
	for (unsigned int id = model->nr_groups - 1; id > 0; id--) {
		if (model->groups[id].quota_cpus)
			demands[id] = smaller(demands[id], model->groups[id].quota_cpus);
		demands[model->groups[id].parent] += demands[id];
	}
	shares[ROOT_GROUP] = smaller(demands[ROOT_GROUP], model->settings.nr_cpus);
	for (unsigned int id = 0; id < model->nr_groups; id++)
		fill(model, id, demands, shares);
}
