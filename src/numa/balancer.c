// SPDX-License-Identifier: GPL-2.0-only
#include "numa/balancer.h"

#include <fcntl.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/cpus.h"
#include "base/file.h"
#include "base/text.h"
#include "sched/memory_key.h"

#define MAX_SAMPLE_AGE_MS 30000
#define FIRST_REVIEW_MS 3000 /* by when its load is known */
#define RETRY_MS 30000
#define REVIEW_MS 300000
#define REBALANCE_MS 60000 /* between two processes that leave nodes that suit them */
#define CHECK_MS 5000
#define STEP_MS 1000
/* Of a stuck process, before others get their turn. */
#define STEP_PATIENCE_MS 30000

#define for_each_group(group, process) \
	array_for_each(group, (process)->groups, (process)->nr_groups)

/* A virtual node that the guest has not touched yet has no remote pages. */
static double remote_part(const struct numa_group *group)
{
	return group->memory.pages_in_all ? 1 - memory_part_on(&group->memory, group->preferred)
					  : 0;
}

/* The threads outside any virtual node may serve each of them. */
static void tell(struct numa_balancer *balancer, struct numa_process *process,
		 struct numa_group *group, uint64_t nodes)
{
	bool all_have_nodes = nodes;
	uint64_t all = nodes;
	int err = 0;

	for_each_group(other, process) {
		all_have_nodes &= other == group || other->told;
		all |= other == group ? 0 : other->told;
	}
	for (unsigned int vcpu = 0; vcpu < process->nr_told_vcpus; vcpu++)
		if (CPU_ISSET(vcpu, &group->vcpus))
			err = balancer->set_nodes(balancer->context, process->pid, (int)vcpu, nodes)
				      ?: err;
	err = balancer->set_nodes(balancer->context, process->pid, WHOLE_PROCESS,
				  all_have_nodes ? all : 0)
		      ?: err;
	if (err)
		log_warning("cannot tell the scheduler the nodes of pid %d: %s", process->pid,
			    strerror(-err));
	group->told = nodes;
}

static void tell_if_changed(struct numa_balancer *balancer, struct numa_process *process,
			    struct numa_group *group, uint64_t nodes)
{
	if (nodes != group->told)
		tell(balancer, process, group, nodes);
}

/* The pages stay, and the threads go to the node that has most of them. */
static void follow_memory(struct numa_balancer *balancer, struct numa_process *process,
			  struct numa_group *group, const char *why_not)
{
	uint64_t node = memory_main_node(&group->memory, group->told);

	if (node && !process->is_vm &&
	    process->demand.load > CPU_COUNT(&balancer->host.cpus[lowest_bit(node)]))
		node = 0;
	group->why_not = why_not;
	group->is_placed = group->awaits_move = false;
	group->preferred = node;
	tell_if_changed(balancer, process, group, node);
}

static void place(struct numa_balancer *balancer, struct numa_process *process,
		  struct numa_group *group, uint64_t nodes)
{
	group->preferred = nodes;
	group->why_not = NULL;
	group->is_placed = true;
	group->awaits_move = remote_part(group) > 1 - LOCAL_ENOUGH;
	if (!group->awaits_move)
		tell_if_changed(balancer, process, group, nodes);
}

const char *balancer_why_not(struct numa_balancer *balancer)
{
	if (!balancer->is_on)
		return "the numa mechanism is off";
	if (!balancer->checked_ms || !clock_ms_until(balancer->checked_ms + CHECK_MS)) {
		balancer->why_not = nodes_why_not_balance("/");
		balancer->checked_ms = clock_now_ms();
	}
	return balancer->why_not;
}

static const char *why_not_move(struct numa_balancer *balancer, const struct numa_process *process)
{
	return balancer->is_on && process->is_left_out ? "it is left out of the mechanisms"
						       : balancer_why_not(balancer);
}

/* Counts a group's load on its nodes, and the pages that are on their way there. */
static void count_group(struct numa_host *host, const struct numa_process *process,
			const struct numa_group *group)
{
	const double nr_groups = (double)process->nr_groups;
	const double due_bytes = remote_part(group) * (double)process->demand.bytes / nr_groups;

	preferred_add_load(host, group->preferred, process->demand.load / nr_groups);
	for (uint64_t left = group->awaits_move ? group->preferred : 0; left; left &= left - 1) {
		uint64_t *room = &host->memory[lowest_bit(left)].room_bytes;

		*room = excess(*room, (uint64_t)due_bytes / count_bits(group->preferred));
	}
}

/* Reads the host as it would be without @process. */
static int read_host(struct numa_balancer *balancer, const struct numa_process *process)
{
	int err = nodes_read_memory("/", balancer->host.memory);

	memset(balancer->host.load, 0, sizeof(balancer->host.load));
	for_each_process(other, balancer)
		if (other != process)
			for_each_group(group, other)
				count_group(&balancer->host, other, group);
	return err;
}

static void place_virtual_nodes(struct numa_balancer *balancer, struct numa_process *process,
				uint64_t nodes)
{
	struct numa_share shares[MAX_VIRTUAL_NODES] = { 0 };
	struct numa_group *groups = process->groups;

	for (size_t i = 0; i < process->nr_groups; i++)
		shares[i] = (struct numa_share){ groups[i].allowed_nodes, groups[i].memory, 0 };
	preferred_deal(nodes, shares, process->nr_groups);
	for (size_t i = 0; i < process->nr_groups; i++) {
		if (shares[i].nodes)
			place(balancer, process, &groups[i], shares[i].nodes);
		else
			follow_memory(balancer, process, &groups[i],
				      "a virtual node has no vCPU where its cpuset allows memory");
	}
}

static void review(struct numa_balancer *balancer, struct numa_process *process,
		   const struct sched_vm *known)
{
	const char *why_not = process_examine(process, known, &balancer->host);
	struct numa_demand *demand = &process->demand;
	bool is_placed = false;
	uint64_t nodes = 0;

	for_each_group(group, process)
		is_placed |= group->is_placed;
	if (!why_not && read_host(balancer, process))
		why_not = "the nodes' free memory is unknown";
	if (!why_not)
		nodes = preferred_choose(&balancer->host, demand,
					 !is_placed || !clock_ms_until(balancer->rebalance_ms),
					 &why_not);
	process->review_ms = clock_now_ms() + (nodes ? REVIEW_MS : RETRY_MS);
	if (nodes && nodes != demand->preferred && is_placed)
		balancer->rebalance_ms = clock_now_ms() + REBALANCE_MS;
	demand->preferred = nodes;
	if (!nodes) {
		log_debug("the pages of pid %d stay: %s", process->pid, why_not);
		for_each_group(group, process)
			follow_memory(balancer, process, group, why_not);
	} else if (process->nr_groups > 1) {
		place_virtual_nodes(balancer, process, nodes);
	} else {
		place(balancer, process, process->groups, nodes);
	}
}

static void drop_groups(struct numa_balancer *balancer, struct numa_process *process)
{
	for_each_group(group, process)
		tell_if_changed(balancer, process, group, 0);
	if (balancer->moving == process)
		balancer->moving = NULL;
	free(TAKE(process->groups));
	process->nr_groups = 0;
}

/* For a first sample, or one that shows another process or other virtual nodes. */
static int start_anew(struct numa_balancer *balancer, struct numa_process *process,
		      const struct numa_sample *sample)
{
	drop_groups(balancer, process);
	process->groups = calloc(sample->layout.nr, sizeof(*process->groups));
	if (!process->groups)
		return -ENOMEM;
	process->nr_groups = sample->layout.nr;
	for (size_t i = 0; i < process->nr_groups; i++) {
		process->groups[i].vcpus = sample->layout.vcpus[i];
		process->groups[i].range = sample->layout.ranges[i];
	}
	process->demand = (struct numa_demand){ 0 };
	process->start_ticks = sample->start_ticks;
	process->sampled_ms = 0;
	process->first_sampled_ms = clock_now_ms();
	process->review_ms = process->first_sampled_ms + FIRST_REVIEW_MS;
	return 0;
}

/* vCPUs may be plugged in at any time. */
static void note_vcpus(struct numa_balancer *balancer, struct numa_process *process,
		       const struct sched_vm *known)
{
	const unsigned int nr = known->nr_vcpus ? known->vcpus[known->nr_vcpus - 1].index + 1 : 0;

	if (nr <= process->nr_told_vcpus)
		return;
	process->nr_told_vcpus = nr;
	for_each_group(group, process)
		if (group->told)
			tell(balancer, process, group, group->told);
}

/* A young process is sampled more often, since it still grows. */
bool balancer_is_due(const struct numa_process *process)
{
	const int64_t age_ms = process->sampled_ms - process->first_sampled_ms;

	return !process->nr_groups || process->is_late ||
	       !clock_ms_until(process->sampled_ms +
			       (int64_t)lesser(age_ms / 2, MAX_SAMPLE_AGE_MS));
}

static int measure(struct numa_balancer *balancer, struct numa_process *process)
{
	struct numa_sample sample;
	int err = process_sample(process->pid, &sample);

	process->is_late = err == -EAGAIN;
	if (!err && !process_matches(process, &sample))
		err = start_anew(balancer, process, &sample);
	if (!err)
		process_note(process, &sample, clock_now_ms());
	else if (err != -EAGAIN && !file_is_gone(err))
		log_debug("cannot find the memory of pid %d: %s", process->pid, strerror(-err));
	return err;
}

int balancer_look(struct numa_balancer *balancer, struct numa_process *process,
		  const struct sched_vm *known)
{
	bool has_strayed = false;
	const char *why_not;
	int err;

	if (known)
		note_vcpus(balancer, process, known);
	if (!balancer_is_due(process))
		return 0;
	err = measure(balancer, process);
	if (err)
		return err;
	for_each_group(group, process) {
		if (group->awaits_move)
			return 0;
		/* A process that grows may do so on any node. */
		has_strayed |= group->is_placed && !group->why_not &&
			       remote_part(group) > 2 * (1 - LOCAL_ENOUGH);
	}
	why_not = why_not_move(balancer, process);
	if (!why_not && (has_strayed || !clock_ms_until(process->review_ms))) {
		review(balancer, process, known);
		return 0;
	}
	for_each_group(group, process)
		if (why_not || !group->is_placed)
			follow_memory(balancer, process, group, why_not ?: group->why_not);
	return 0;
}

/* VMs come first. Among the rest, as among them, the busiest gains most. */
static bool moves_before(const struct numa_process *a, const struct numa_process *b)
{
	return a->is_vm != b->is_vm ? a->is_vm : a->demand.load > b->demand.load;
}

static void begin_move(struct numa_balancer *balancer)
{
	balancer->moving = NULL;
	for_each_process(process, balancer) {
		for_each_group(group, process) {
			if (!group->awaits_move ||
			    (balancer->moving && !moves_before(process, balancer->moving)))
				continue;
			balancer->moving = process;
			balancer->moving_group = group;
		}
	}
	if (balancer->moving)
		balancer->move = (struct move){ .nodes = balancer->moving_group->preferred,
						.range = balancer->moving_group->range };
}

static void end_move(struct numa_balancer *balancer, const char *why_not)
{
	struct numa_process *process = TAKE(balancer->moving);
	struct numa_group *group = balancer->moving_group;
	const cpu_set_t nodes = cpus_from_word(group->preferred);
	struct numa_sample sample;

	group->awaits_move = false;
	if (!process_sample(process->pid, &sample) && process_matches(process, &sample))
		group->memory = sample.memory[group - process->groups];
	else if (!why_not)
		return; /* The next look judges it. */
	log_info("pid %d has %.0f%% of %s on node %s%s%s", process->pid,
		 100 - 100 * remote_part(group),
		 process->nr_groups > 1 ? "a virtual node's memory" : "its memory",
		 cpus_format(&nodes).text, why_not ? ": " : "", why_not ?: "");
	group->why_not = remote_part(group) > 1 - LOCAL_ENOUGH
				 ? why_not ?: "the rest of its pages cannot move"
				 : NULL;
	if (remote_part(group) >= 0.5 || balancer->move.is_futile)
		follow_memory(balancer, process, group, group->why_not);
}

/* Begins a step, or asks for its result. */
static int step(struct numa_balancer *balancer)
{
	AUTO_CLOSE int proc_fd = file_open_dir(AT_FDCWD, "/proc");
	struct move move = balancer->move;
	int err = process_is_alive(balancer->moving)
			  ? mover_step(proc_fd, balancer->moving->pid, &move)
			  : -ESRCH;

	if (err)
		return err;
	/* The result may be that of an earlier move, for which we have given up waiting. */
	if (move.nodes != balancer->move.nodes || move.range.start != balancer->move.range.start)
		return -EAGAIN;
	balancer->move = move;
	return 0;
}

static void take_result(struct numa_balancer *balancer)
{
	const struct move *move = &balancer->move;
	int err = step(balancer);

	if (err == -EAGAIN && clock_ms_until(balancer->step_ms + STEP_PATIENCE_MS))
		return;
	balancer->is_stepping = false;
	balancer->moving->moved_bytes += err ? 0 : move->moved_bytes;
	if (!err && !move->is_futile)
		tell_if_changed(balancer, balancer->moving, balancer->moving_group, move->nodes);
	if (file_is_gone(err))
		drop_groups(balancer, balancer->moving);
	else if (err || move->has_ended)
		end_move(balancer, err ? "the kernel would not move its pages" : move->why_not);
}

void balancer_move(struct numa_balancer *balancer)
{
	const char *why_not;

	if (balancer->moving && balancer->is_stepping)
		take_result(balancer);
	if (!balancer->moving) {
		balancer->is_stepping = false;
		begin_move(balancer);
	}
	if (!balancer->moving || balancer->is_stepping ||
	    clock_ms_until(balancer->step_ms + STEP_MS))
		return;
	why_not = why_not_move(balancer, balancer->moving);
	if (why_not) {
		follow_memory(balancer, TAKE(balancer->moving), balancer->moving_group, why_not);
		return;
	}
	balancer->is_stepping = true;
	balancer->step_ms = clock_now_ms();
	take_result(balancer);
}

struct numa_process *balancer_find(const struct numa_balancer *balancer, pid_t pid)
{
	for_each_process(process, balancer)
		if (process->pid == pid)
			return process;
	return NULL;
}

struct numa_process *balancer_add(struct numa_balancer *balancer, pid_t pid, bool is_vm)
{
	struct numa_process *process = balancer_find(balancer, pid);

	if (process)
		balancer_remove(balancer, process);
	process = calloc(1, sizeof(*process));
	if (!process)
		return NULL;
	process->pid = pid;
	process->is_vm = is_vm;
	LIST_INSERT_HEAD(&balancer->processes, process, link);
	return process;
}

void balancer_remove(struct numa_balancer *balancer, struct numa_process *process)
{
	drop_groups(balancer, process);
	LIST_REMOVE(process, link);
	free(process);
}

struct sched_numa balancer_describe(const struct numa_process *process)
{
	struct sched_numa numa = { .is_known = process->nr_groups,
				   .moved_bytes = process->moved_bytes };

	for_each_group(group, process) {
		numa.is_moving |= group->awaits_move;
		numa.nodes |= group->preferred;
		if (group->why_not)
			text_copy(numa.why_not, sizeof(numa.why_not), group->why_not);
	}
	return numa;
}

bool balancer_open(struct numa_balancer *balancer)
{
	nodes_read_distances("/", balancer->host.distances);
	return has_several(nodes_read_cpus("/", balancer->host.cpus));
}

void balancer_close(struct numa_balancer *balancer)
{
	for_each_process(process, balancer) {
		free(process->groups);
		free(process);
	}
	*balancer = (struct numa_balancer){ 0 };
}
