// SPDX-License-Identifier: GPL-2.0-only
#include "backend/affinity/crew.h"

#include <stdio.h>
#include <string.h>

#include "backend/affinity/masks.h"
#include "backend/affinity/partition.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/file.h"
#include "base/log.h"
#include "host/cpuset.h"

/* Long enough for whoever lifted a mask to see that it stays lifted. */
#define CEDED_NS (300 * SECOND)

_Static_assert(sizeof(cpu_set_t) == sizeof(((struct member *)0)->allowed), "copied to and fro");

static int gather_from(struct crew *crew, struct roster_vm *vm, bool busy)
{
	int err = 0;

	array_for_each(thread, vm->threads, vm->nr_threads)
		if (!err && thread->busy == busy)
			err = ARRAY_APPEND(crew->threads, crew->nr_threads, thread);
	return err;
}

int crew_gather(struct crew *crew, struct steering *steering, struct roster_vm *vm)
{
	int err;

	*crew = (struct crew){
		.steering = steering,
		.vm = vm,
		.career = &vm->career,
		.team = { .sites = steering->gauge.sites, .nr_sites = steering->gauge.nr_sites },
	};
	err = gather_from(crew, vm, true);
	crew->team.nr_members = crew->nr_threads;
	return err ?: gather_from(crew, vm, false);
}

void crew_free(struct crew *crew)
{
	free(crew->threads);
	free(crew->team.members);
}

/* Empty if the thread has exited. */
static cpu_set_t own_mask(const struct steering *steering, const struct watched *thread)
{
	const struct hold *hold = holds_find(&steering->holds, thread->tid);
	cpu_set_t mask = { 0 };

	if (hold)
		return hold_allowed(hold);
	masks_get(thread->tid, &mask);
	return mask;
}

static struct member member_of(const struct steering *steering, const struct watched *thread)
{
	const struct hold *hold = holds_find(&steering->holds, thread->tid);
	const struct gauge *gauge = &steering->gauge;
	cpu_set_t allowed = own_mask(steering, thread), isolated;
	struct member member = {
		.site = gauge->site_of[thread->cpu],
		.demand = demand_total(thread->demand),
		.wait = thread->demand.wait,
		.fixed = thread->exempt || thread->realtime ||
			 steering->now_ns < thread->ceded_until_ns ||
			 CPU_ISSET(thread->cpu, &gauge->isolated),
	};

	/* The kernel moves nothing to an isolated CPU, so neither do we. */
	CPU_AND(&isolated, &allowed, &gauge->isolated);
	CPU_XOR(&allowed, &allowed, &isolated);
	member.fixed |= CPU_COUNT(&allowed) < 2;
	memcpy(member.allowed, &allowed, sizeof(allowed));
	if (hold)
		memcpy(member.given, &hold->given, sizeof(hold->given));
	return member;
}

int crew_make_team(struct crew *crew)
{
	struct team *team = &crew->team;

	team->members = calloc(team->nr_members + 1, sizeof(*team->members));
	if (!team->members)
		return -ENOMEM;
	for (size_t i = 0; i < team->nr_members; i++)
		team->members[i] = member_of(crew->steering, crew->threads[i]);
	team_locate(team);
	return 0;
}

static struct crew_label label_thread(const struct steering *steering, const struct watched *thread)
{
	const char *name = roster_find(&steering->roster, thread->pid)->name;
	struct crew_label label;

	snprintf(label.text, sizeof(label.text), "vCPU %u of %s (thread %d)", thread->vcpu, name,
		 thread->tid);
	return label;
}

struct crew_label crew_label(const struct crew *crew)
{
	struct crew_label label;

	snprintf(label.text, sizeof(label.text), "the busy vCPUs of %s (pid %d)", crew->vm->name,
		 crew->vm->pid);
	return label;
}

static bool is_intact(const struct steering *steering, struct watched *thread,
		      const struct hold *hold, bool check_cpuset)
{
	cpu_set_t mask, cpuset = hold->cpuset;
	const bool same_mask = !masks_get(hold->tid, &mask) && CPU_EQUAL(&mask, &hold->given);
	enum custody custody;

	if (!same_mask || check_cpuset)
		cpuset_of_thread(steering->root_fd, hold->pid, hold->tid, &cpuset);
	if (same_mask)
		return CPU_EQUAL(&cpuset, &hold->cpuset);

	/* A mask that was lifted as its cpuset changed was lifted by the kernel. */
	custody = masks_custody(steering->root_fd, hold);
	if (custody == CUSTODY_THEIRS ||
	    (custody == CUSTODY_LIFTED && CPU_EQUAL(&cpuset, &hold->cpuset))) {
		thread->ceded_until_ns = steering->now_ns + CEDED_NS;
		log_info("leaving %s alone: it has CPUs %.200s, which is not our doing",
			 label_thread(steering, thread).text, cpus_format(&mask).text);
	}
	return false;
}

bool crew_is_intact(struct crew *crew, bool check_cpusets)
{
	bool intact = true;

	for (size_t i = 0; i < crew->nr_threads; i++) {
		struct watched *thread = crew->threads[i];
		const struct hold *hold = holds_find(&crew->steering->holds, thread->tid);

		if (hold && (!is_intact(crew->steering, thread, hold, check_cpusets) ||
			     thread->exempt || thread->realtime))
			intact = false;
	}
	return intact;
}

static void release(struct holds *holds, pid_t tid)
{
	struct hold *hold = holds_find(holds, tid);

	if (hold)
		hold->state = HOLD_LEAVING;
}

void crew_release(struct crew *crew)
{
	for (size_t i = 0; i < crew->nr_threads; i++)
		release(&crew->steering->holds, crew->threads[i]->tid);
}

static int send_to(struct steering *steering, const struct watched *thread, unsigned int cpu)
{
	const cpu_set_t allowed = own_mask(steering, thread);
	struct hold there = { .tid = thread->tid };

	CPU_SET(cpu, &there.given);
	if (!holds_find(&steering->holds, thread->tid) || !cpus_contain(&allowed, &there.given))
		return 0;
	return holds_stage(&steering->holds, &there);
}

int crew_retreat(struct crew *crew)
{
	int err = 0;

	for (size_t i = 0; !err && i < crew->nr_threads; i++)
		err = send_to(crew->steering, crew->threads[i], crew->threads[i]->origin);
	return err ?: holds_commit(&crew->steering->holds);
}

int crew_give_way(struct crew *crew)
{
	const struct team *team = &crew->team;

	for (size_t i = 0; i < team->nr_members; i++) {
		const struct member *member = &team->members[i];

		if (member_plight(team, member) == PLIGHT_CROWDED)
			return send_to(crew->steering, crew->threads[i],
				       member_way_out(team, member))
				       ?: holds_commit(&crew->steering->holds);
	}
	return 0;
}

/* The kernel shows a pin without the CPUs that are offline or outside the cpuset. */
static bool shows_whole_pins(const struct steering *steering, const cpu_set_t *cpuset)
{
	char list[4096];
	cpu_set_t present;

	if (file_read_value(steering->root_fd, "sys/devices/system/cpu/present", list,
			    sizeof(list)))
		return false;
	present = cpus_parse(list);
	return cpus_contain(cpuset, &present) && cpus_contain(&steering->gauge.online, &present);
}

/* Returns false if it cannot be told whether the thread has a pin, or which. */
static bool draft_hold(const struct steering *steering, const struct watched *thread,
		       struct hold *hold)
{
	const struct hold *held = holds_find(&steering->holds, thread->tid);

	if (held) {
		*hold = *held;
		return true;
	}
	*hold = (struct hold){ .tid = thread->tid,
			       .pid = thread->pid,
			       .start_ticks = thread->start_ticks };
	if (masks_get(thread->tid, &hold->pin))
		return false;
	if (cpus_contain(&hold->pin, &steering->gauge.online))
		hold->cpuset = hold->pin;
	else if (cpuset_of_thread(steering->root_fd, thread->pid, thread->tid, &hold->cpuset))
		return false;
	if (CPU_EQUAL(&hold->pin, &hold->cpuset))
		CPU_ZERO(&hold->pin);
	return !CPU_COUNT(&hold->pin) || shows_whole_pins(steering, &hold->cpuset);
}

/* A pin that members share is a fence, inside which they may be parted. Any other is a place. */
static bool is_fence(const struct team *team, const struct member *member)
{
	array_for_each(other, team->members, team->nr_members)
		if (other != member && !memcmp(other->allowed, member->allowed, sizeof(cpu_set_t)))
			return true;
	return false;
}

static bool may_narrow(const struct crew *crew, size_t index, struct hold *hold)
{
	const struct member *member = &crew->team.members[index];
	struct watched *thread = crew->threads[index];
	cpu_set_t planned_with, allowed;

	if (member->fixed || !draft_hold(crew->steering, thread, hold))
		return false;
	/* Its mask was read twice, and may have changed in between. */
	memcpy(&planned_with, member->allowed, sizeof(planned_with));
	allowed = hold_allowed(hold);
	if (!cpus_contain(&allowed, &planned_with))
		return false;
	if (!CPU_COUNT(&hold->pin))
		thread->ceded_until_ns = 0;
	return !thread->ceded_until_ns && (!CPU_COUNT(&hold->pin) || is_fence(&crew->team, member));
}

static int stage(const struct crew *crew, size_t index, struct hold *hold)
{
	const struct member *member = &crew->team.members[index];
	const struct watched *thread = crew->threads[index];
	struct steering *steering = crew->steering;

	memcpy(&hold->given, member->given, sizeof(hold->given));
	if (CPU_COUNT(&hold->given) > 1 && !CPU_ISSET(thread->cpu, &hold->given))
		CPU_SET(crew->team.sites[member->seat].cpu, &hold->seat);
	if (steering->settings.dry_run) {
		if (!crew->career->announced)
			log_info("dry run: would give CPUs %.600s to %s, which waits %u%% of the "
				 "time",
				 cpus_format(&hold->given).text,
				 label_thread(steering, thread).text, 100 * member->wait / WHOLE);
		return 0;
	}
	log_debug("CPUs %.600s go to %s", cpus_format(&hold->given).text,
		  label_thread(steering, thread).text);
	return holds_stage(&steering->holds, hold);
}

int crew_narrow(struct crew *crew)
{
	struct team *team = &crew->team;
	AUTO_FREE struct hold *drafts = calloc(team->nr_members, sizeof(*drafts));
	int err = 0;

	if (!drafts) {
		log_error("out of memory");
		return -ENOMEM;
	}
	for (size_t i = 0; i < team->nr_members; i++)
		team->members[i].fixed = !may_narrow(crew, i, &drafts[i]);
	if (!(crew->career->tenure.holding || team_is_stacked(team)) || !partition(team))
		return 0;
	partition_book(team);

	for (size_t i = 0; !err && i < crew->nr_threads; i++) {
		crew->threads[i]->planned = i < team->nr_members;
		crew->threads[i]->origin = crew->threads[i]->cpu;
		if (i < team->nr_members && !team->members[i].fixed)
			err = stage(crew, i, &drafts[i]);
		else
			release(&crew->steering->holds, crew->threads[i]->tid);
	}
	return err ?: 1;
}
