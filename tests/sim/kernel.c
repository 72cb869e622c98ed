// SPDX-License-Identifier: GPL-2.0-only
/* What the kernel and sched_ext do around the scheduler's callbacks. */
#include "base/array.h"
#include "parts.h"

#define TICK_NS (4 * MSEC)
#define WATCHDOG_NS (20 * SECOND)
#define LATE_KICKS 0.1
#define LOST_TIMERS 0.2
/* It shares no factor with a slot's steps, so the looks fall on every part of a slot. */
#define WATCH_EVERY_NS (11 * STEP_NS)

static void set_idle(unsigned int cpu, bool idle)
{
	if (env_is_idling(cpu) == idle)
		return;
	sim->idle.words[cpu / 64] ^= bitmap_bit(cpu);
	ops_update_idle(cpu, idle);
}

void env_wake(__u32 cpu)
{
	struct sim_cpu *c = &sim->cpus[cpu];

	if (!sim->held_up && sim->context.lock != NO_CPU)
		c->kicked_in = sim->section;
	if (!c->kick_at) {
		c->kick_at = sim->now + (sim_random() < LATE_KICKS) * STEP_NS;
		clock_attend(cpu);
	}
	sim_point();
}

void env_preempt(__u32 cpu)
{
	sim->cpus[cpu].preempts = true;
	env_wake(cpu);
}

static bool loses_timer(void)
{
	return sim->loses_timers && sim_random() < LOST_TIMERS;
}

void env_start_timer(__u32 number, __u64 at)
{
	struct sim_timer *timer = &sim->timers[number];

	timer->cpu = sim->context.cpu;
	if (loses_timer())
		calendar_cancel(&sim->calendar, &timer->event);
	else
		clock_set(&timer->event, at);
}

void env_start_alarm(__u32 cpu, __u64 at)
{
	sim->cpus[cpu].alarm_at = loses_timer() ? 0 : at;
	clock_attend(cpu);
}

/* A vCPU polls only for as long as it is alone. */
void kernel_change_nr_running(unsigned int cpu, int change)
{
	struct sim_cpu *c = &sim->cpus[cpu];

	c->nr_running += change;
	if (c->current && c->current->halted_at) {
		hardware_catch_up(cpu);
		hardware_look_ahead(cpu);
	}
}

static void insert_local(struct sim_thread *thread)
{
	thread->may_hand_back = true;
	thread->next = sim->cpus[thread->cpu].local;
	sim->cpus[thread->cpu].local = thread;
}

void kernel_insert_preempting(struct sim_thread *thread)
{
	insert_local(thread);
	env_preempt(thread->cpu);
}

void kernel_arrive(struct sim_thread *thread)
{
	const struct sim_cpu *c = &sim->cpus[thread->cpu];

	sim->context.tried = thread->tried;
	kernel_change_nr_running(thread->cpu, 1);
	if (thread->goes_direct && !c->local && !c->current) {
		insert_local(thread);
		env_wake(thread->cpu);
	} else if (thread->goes_direct && !c->local && sim->host.has_spare) {
		kernel_insert_preempting(thread);
	} else {
		ops_enqueue(thread, !thread->goes_direct, false);
	}
	tally_add(&sim->counts.tried, cpu_set_count(&sim->context.tried));
}

void kernel_wake(struct sim_thread *thread, const struct sim_thread *waker)
{
	const bool is_hidden = settings.hides_ipis && waker && waker->vm;

	if (thread->runnable)
		return;
	/* It may still be on its way off that CPU. */
	if (clock_finds_locked(thread->cpu)) {
		clock_set(&thread->timer, sim->now);
		return;
	}
	thread->has_posted_interrupt |= is_hidden;
	thread->runnable = true;
	thread->waiting_since = sim->now;
	thread->waker_cpu = waker && !is_hidden ? waker->cpu : thread->cpu;
	sim->context.tried = (struct cpu_set){};
	thread->goes_direct = false;
	if (thread->nr_allowed > 1 || !sim->model.skips_select)
		thread->cpu = ops_select_cpu(thread, thread->waker_cpu, waker && !waker->vm);
	sim_assert(cpu_set_has(&thread->task.facts.cpus, thread->cpu));
	thread->tried = sim->context.tried;
	if (sim->model.interleaves)
		clock_set(&thread->arrival, sim->now + 1);
	else
		kernel_arrive(thread);
}

static void set_next(struct sim_thread *thread)
{
	struct sim_cpu *c = &sim->cpus[thread->cpu];

	thread->slice_ns = ops_running(thread);
	c->is_tickless = thread->slice_ns == NEVER;
}

static void start(unsigned int cpu, struct sim_thread *thread)
{
	const __u64 waited_ns = sim->now - thread->waiting_since;

	sim_assert(thread->cpu == cpu && cpu_set_has(&thread->task.facts.cpus, cpu));
	sim->nr_switches++;
	thread->waited_ns += sim->now - greater(thread->waiting_since, sim->measured_from);
	thread->longest_wait_ns = greater(thread->longest_wait_ns, waited_ns);
	thread->nr_long_waits += waited_ns > sim->long_wait_ns;
	thread->nr_waits++;
	histogram_add(thread->waits, waited_ns);
	thread->has_posted_interrupt = false;
	hardware_switch(cpu, thread);
	guest_resume(thread);
	set_next(thread);
}

static struct sim_thread *stop(unsigned int cpu)
{
	struct sim_thread *thread = sim->cpus[cpu].current;

	hardware_switch(cpu, NULL);
	thread->waiting_since = sim->now;
	ops_stopping(thread, sim->now);
	return thread;
}

/* What cannot run at once is enqueued anew, unless it was to stay and the CPU is still ours. */
static void hand_back(struct sim_cpu *c, bool all)
{
	for (struct sim_thread **link = &c->local, *thread; (thread = *link);) {
		if (all || thread->may_hand_back) {
			*link = thread->next;
			ops_enqueue(thread, false, false);
		} else {
			link = &thread->next;
		}
	}
}

static void schedule(unsigned int cpu)
{
	struct sim_cpu *c = &sim->cpus[cpu];
	struct sim_thread *prev = c->current, *next;
	const struct cpu *core = &sim->core_cpus[cpu];
	/* A review walks a whole queue, and is bounded by how seldom it comes. */
	const bool reviews = core->orders.must_review && core->own.slot != core->orders.slot;

	hardware_catch_up(cpu);
	sim->context.nr_walked = 0;
	if (!c->local) {
		const __u64 slice_ns = ops_dispatch(cpu, prev);

		if (slice_ns) {
			prev->slice_ns = slice_ns;
			return;
		}
	}
	next = c->local;
	if (next)
		c->local = next->next;
	else if (!reviews)
		tally_add(&sim->counts.walked, sim->context.nr_walked);
	if (prev)
		ops_enqueue(stop(cpu), false, !next);
	set_idle(cpu, !next);
	if (next)
		start(cpu, next);
	hand_back(c, false);
}

/* By a real-time task. */
static void take(unsigned int cpu)
{
	struct sim_cpu *c = &sim->cpus[cpu];

	set_idle(cpu, false);
	c->kick_at = c->taken_until;
	if (c->current)
		ops_enqueue(stop(cpu), false, false);
	hand_back(c, true);
}

void kernel_answer_kick(unsigned int cpu)
{
	struct sim_cpu *c = &sim->cpus[cpu];

	if (c->alarm_at && sim->now >= c->alarm_at) {
		c->alarm_at = 0;
		sim->nr_timers++;
		ops_alarm(cpu);
	}
	if (sim->now < c->taken_until) {
		take(cpu);
	} else if (c->kick_at && sim->now >= c->kick_at) {
		c->kick_at = 0;
		if (c->preempts || !c->current) {
			c->preempts = false;
			schedule(cpu);
		}
	}
	hardware_catch_up(cpu);
	hardware_look_ahead(cpu);
	clock_attend(cpu);
}

__u64 kernel_tick_ns(const struct sim_cpu *c)
{
	return c->is_tickless ? SECOND : TICK_NS;
}

static bool tick_preempts(const struct sim_cpu *c)
{
	sim->nr_ticks += !c->is_tickless;
	return c->current->slice_ns == NEVER ? ops_tick(c->current) : !c->current->slice_ns;
}

static void fall_asleep(unsigned int cpu)
{
	struct sim_thread *thread = sim->cpus[cpu].current;
	const __u64 now = clock_of_cpu(cpu);

	thread->runnable = false;
	hardware_switch(cpu, NULL);
	kernel_change_nr_running(cpu, -1);
	ops_stopping(thread, now);
	ops_quiescent(thread, true, now);
	if (thread->ended)
		ops_exit_task(thread);
	env_wake(cpu);
}

void kernel_work(unsigned int cpu)
{
	struct sim_cpu *c = &sim->cpus[cpu];
	const bool ticks = clock_of_cpu(cpu) % kernel_tick_ns(c) == 0;
	bool sleeps;

	if (!c->current)
		return;
	hardware_catch_up(cpu);
	sim->context.lock = NO_CPU;
	sleeps = c->accounted_until >= c->acts_at && !guest_act(c->current);
	sim->context.lock = cpu;
	if (sleeps)
		fall_asleep(cpu);
	else if (c->current->task.quota.must_stop || (ticks && tick_preempts(c)))
		env_preempt(cpu);
	hardware_catch_up(cpu);
	hardware_look_ahead(cpu);
}

/* Takes a thread that waits off whichever queue it is in, or off its way to one. */
static void dequeue(struct sim_thread *thread)
{
	struct sim_thread **link = &sim->cpus[thread->cpu].local;

	if (thread->arrival.place) {
		calendar_cancel(&sim->calendar, &thread->arrival);
		kernel_arrive(thread);
	}
	if (thread->ticket) {
		queue_remove(thread);
		return;
	}
	while (*link != thread)
		link = &(*link)->next;
	*link = thread->next;
}

static unsigned int any_cpu_of(const struct sim_thread *thread)
{
	unsigned int nr_to_pass = (unsigned int)(sim_random() * thread->nr_allowed), cpu = 0;

	while (!cpu_set_has(&thread->task.facts.cpus, cpu) || nr_to_pass--)
		cpu++;
	return cpu;
}

/* The kernel takes a runnable thread off its queue for the change, and then puts it back. */
static void change_affinity_of_runnable(struct sim_thread *thread, const struct cpu_set *cpus)
{
	const unsigned int cpu = thread->cpu;
	const bool goes_on = is_running(thread) && cpu_set_has(cpus, cpu);

	sim->context.cpu = sim->context.lock = cpu;
	if (goes_on)
		ops_stopping(thread, sim->now);
	else if (is_running(thread))
		stop(cpu);
	else
		dequeue(thread);
	ops_quiescent(thread, false, sim->now);
	ops_set_cpumask(thread, cpus);
	if (goes_on) {
		set_next(thread);
		return;
	}
	if (!cpu_set_has(cpus, cpu)) {
		thread->cpu = any_cpu_of(thread);
		kernel_change_nr_running(cpu, -1);
		kernel_change_nr_running(thread->cpu, 1);
	}
	ops_enqueue(thread, false, false);
	env_wake(cpu);
}

void sim_set_affinity(struct sim_thread *thread, const struct cpu_set *cpus)
{
	thread->nr_allowed = cpu_set_count(cpus);
	sim_assert(thread->nr_allowed);
	if (thread->runnable) {
		change_affinity_of_runnable(thread, cpus);
		return;
	}
	ops_set_cpumask(thread, cpus);
	if (thread->last_cpu == NO_CPU || !cpu_set_has(cpus, thread->cpu))
		thread->cpu = any_cpu_of(thread);
}

/* Each waiting task that may run on one of @idle takes one. Returns how many are taken. */
static unsigned int match_waiting(struct cpu_set *idle, unsigned int nr_idle)
{
	unsigned int nr_taken = 0;

	array_for_each(queue, sim->queues, LAYOUT.nr_cpus) {
		for (const struct sim_thread *thread = queue->head; thread && nr_taken < nr_idle;
		     thread = thread->next) {
			for (unsigned int word = 0; word < nr_cpu_words(); word++) {
				const __u64 usable =
					idle->words[word] & thread->task.facts.cpus.words[word];

				idle->words[word] &= ~(usable & -usable);
				nr_taken += usable != 0;
				if (usable)
					break;
			}
		}
	}
	return nr_taken;
}

static void look_for_wasted_cpus(void)
{
	struct cpu_set idle = sim->idle;
	const unsigned int nr_idle = sim->nr_queued ? cpu_set_count(&idle) : 0;

	if (nr_idle)
		sim->counts.idle_beside_work_ns += match_waiting(&idle, nr_idle) * WATCH_EVERY_NS;
}

void kernel_watch(void)
{
	clock_set(&sim->watch, sim->now + WATCH_EVERY_NS);
	look_for_wasted_cpus();
	if (sim->now % SECOND >= WATCH_EVERY_NS)
		return;
	array_for_each(thread, sim->threads, sim->nr_threads)
		if (thread->runnable && !is_running(thread) &&
		    sim->now - thread->waiting_since > WATCHDOG_NS)
			sim_fail("thread %u has stalled", thread->task.tid);
}
