// SPDX-License-Identifier: GPL-2.0-only
/* How much work a CPU's time yields: less after a switch or a move, and beside a busy sibling. */
#include "parts.h"

#define PERMILLE 1000

#define for_each_other_thread(other, cpu) \
	for (unsigned int other = (cpu); (other = place_of(other)->next_thread) != (cpu);)

static unsigned int speed_of(unsigned int cpu)
{
	for_each_other_thread(other, cpu)
		if (sim->cpus[other].current)
			return sim->model.smt_permille;
	return PERMILLE;
}

static void note_siblings(struct sim_thread *thread, __u64 ns)
{
	const struct task *t = &thread->task;

	for_each_other_thread(other, thread->cpu) {
		const struct task *beside = (struct task *)sim->cpus[other].current;

		if (!beside)
			continue;
		thread->beside_any_ns += ns;
		thread->beside_kin_ns += beside->facts.vm == t->facts.vm ? ns : 0;
		if (beside->facts.cookie != t->facts.cookie ||
		    (t->facts.whole_cores && beside->facts.vm && beside->facts.vm != t->facts.vm))
			sim->clash_ns += ns;
	}
}

static void work_for(struct sim_thread *thread, __u64 ns)
{
	const __u64 stalled_ns = lesser(ns, thread->stall_ns);
	const __u64 useful_ns = (ns - stalled_ns) * speed_of(thread->cpu) / PERMILLE;
	const __u64 lost_ns = move_loss_in_run(thread->debt_ns, useful_ns);

	thread->stall_ns -= stalled_ns;
	thread->debt_ns -= lost_ns;
	sim->counts.lost_to_moves_ns += lost_ns;
	guest_advance(thread, useful_ns - lost_ns);
}

/* The inverse of work_for(). */
static __u64 time_for(const struct sim_thread *thread, __u64 work_ns)
{
	const __u64 useful_ns = work_ns + move_loss_in_work(thread->debt_ns, work_ns);
	const unsigned int speed = speed_of(thread->cpu);

	return thread->stall_ns + (useful_ns * PERMILLE + speed - 1) / speed;
}

void hardware_catch_up(unsigned int cpu)
{
	struct sim_cpu *c = &sim->cpus[cpu];
	struct sim_thread *thread = c->current;
	const __u64 from = c->accounted_until, ns = excess(clock_of_cpu(cpu), from);

	if (!ns)
		return;
	c->accounted_until += ns;
	if (!thread) {
		sim->idle_ns += excess(c->accounted_until, greater(from, c->taken_until));
		return;
	}
	thread->exec_ns += ns;
	thread->ran_ns += ns;
	for (unsigned int id = thread->group; id; id = sim->groups[id].parent)
		sim->groups[id].ran_ns += ns;
	if (thread->slice_ns != NEVER)
		thread->slice_ns = excess(thread->slice_ns, ns);
	note_siblings(thread, ns);
	work_for(thread, ns);
}

void hardware_look_ahead(unsigned int cpu)
{
	struct sim_cpu *c = &sim->cpus[cpu];
	const struct sim_thread *thread = c->current;
	const __u64 from = c->accounted_until, tick_ns = kernel_tick_ns(c);
	__u64 work_ns, at;

	if (!thread) {
		calendar_cancel(&sim->calendar, &c->work);
		return;
	}
	work_ns = guest_work_left(thread);
	c->acts_at = work_ns == NEVER ? greater(kvm_exit_at(thread), from + thread->stall_ns + 1)
				      : from + time_for(thread, greater(work_ns, 1));
	at = thread->task.quota.must_stop ? from + 1
					  : lesser(c->acts_at, (from / tick_ns + 1) * tick_ns);
	/* The step that ends then, or next. */
	clock_set(&c->work, at - sim->model.step_ns);
}

static enum move_distance distance_moved(const struct sim_thread *vcpu, const struct sim_cpu *to)
{
	const struct sim_cpu *from = vcpu->last_cpu == NO_CPU ? to : &sim->cpus[vcpu->last_cpu];

	if (from->place.node != to->place.node)
		return MOVE_OTHER_NODE;
	if (from->place.cache != to->place.cache)
		return MOVE_OTHER_CACHE;
	if (from->place.core != to->place.core)
		return MOVE_SAME_CACHE;
	return from == to && to->last_vcpu == vcpu ? MOVE_NONE : MOVE_SAME_CORE;
}

static void cool_down(struct sim_thread *vcpu, struct sim_cpu *c)
{
	const enum move_distance distance = distance_moved(vcpu, c);

	sim->counts.moves[distance]++;
	vcpu->debt_ns = move_debt_ns(vcpu->debt_ns, distance, sim->model.move_permille);
	vcpu->last_cpu = c->place.cpu;
	c->last_vcpu = vcpu;
}

void hardware_switch(unsigned int cpu, struct sim_thread *thread)
{
	hardware_catch_up(cpu);
	for_each_other_thread(other, cpu)
		hardware_catch_up(other);
	sim->cpus[cpu].current = thread;
	if (thread)
		thread->stall_ns = sim->model.switch_ns;
	if (thread && thread->vm)
		cool_down(thread, &sim->cpus[cpu]);
	if (sim->model.smt_permille != PERMILLE)
		for_each_other_thread(other, cpu)
			hardware_look_ahead(other);
}
