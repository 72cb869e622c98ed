/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The sched_ext callbacks. They gather facts, ask src/policy, and act.
 *
 * A waking task goes to an idle CPU, or else queues where it has the fewest siblings. Whenever a
 * turn ends or another CPU asks, a CPU holds a contest between its task and the head of its queue,
 * and once a turn against one other queue. docs/design.md gives the reasons.
 */
#include "bpf/balance.h"
#include "bpf/boost.h"
#include "bpf/hint.h"
#include "bpf/relay.h"
#include "bpf/solo.h"
#include "bpf/speed.h"
#include "policy/io.h"

char LICENSE[] SEC("license") = "GPL";

INLINE __u32 task_cpu(const struct task_struct *p)
{
	return p->thread_info.cpu;
}

INLINE void note_wakeup(struct task *t, __u64 now)
{
	t->self.waiting_since = now;
	t->self.just_woken = true;
	t->off_cpu_since = now;
	if (enabled(t, MECHANISM_IO))
		t->self.prompt_until = io_prompt_until(&t->self.claim, now);
	t->self.prompt_until = terms_prompt_until(t->class, t->self.prompt_until, now);
	cosched_look(t, now);
}

/* A new process starts level with its peers, or a stream of them would shut out older ones. */
INLINE void level_newcomer(struct task *t, const struct cpu *c)
{
	const struct claim *peer = &c->current.claim;

	if (peer->tid && !t->self.claim.vm && parting_level(&t->self.claim, peer) == MAX_DEPTH)
		t->self.claim.usage = peer->usage;
}

SEC("struct_ops")
__s32 BPF_PROG(kvmsched_select_cpu, struct task_struct *p, __s32 prev_cpu, __u64 wake_flags)
{
	__u64 now = bpf_ktime_get_ns();
	struct task *t = task_of(p);
	__u32 cpu;

	if (!t)
		return prev_cpu;
	task_refresh(p, t, now);
	note_wakeup(t, now);
	if (parks_until(t, now)) /* It is placed when it may run. */
		return prev_cpu;
	cpu = claim_idle_cpu(p, t, prev_cpu, wake_flags, now);
	if (cpu != NO_CPU) {
		t->state = TASK_CHOSEN;
		scx_bpf_dsq_insert(p, DSQ_LOCAL, TURN_NS, ENQ_OR_HAND_BACK);
	} else if (relay_join(p, t, wake_flags, now)) {
		cpu = bpf_get_smp_processor_id();
	} else {
		cpu = place_among_busy(p, t, search_origin(p, t, prev_cpu, now), now);
	}
	/* At once, so that siblings which wake together see each other. */
	seat_take(t, cpu);
	return (__s32)cpu;
}

/* Whether a task that has woken takes the CPU, and on what terms. */
INLINE bool preempts(struct task *t, const struct cpu *c, __u64 now)
{
	if (!t->kvm_vcpu && enabled(t, MECHANISM_IO) && c->current.claim.tid &&
	    io_worker_waits(&t->self.claim, &c->current, now))
		return false;
	if (beats_current(&t->self, c, now))
		return true;
	if (!c->current.claim.tid || c->current.out_of_turn ||
	    is_left_to_finish(&c->current, &t->self.claim, now) ||
	    !need_of(&t->self, 0, relief_is_available(c->relief_spent_until, now), now))
		return false;
	t->grant = GRANT_RELIEF;
	return true;
}

/* A per-CPU kernel thread will be done before the task that it preempts could have moved. */
INLINE bool is_interlude(const struct task_struct *p, const struct task *t, __u64 now)
{
	return p->flags & PF_KTHREAD && p->nr_cpus_allowed == 1 &&
	       usage_is_light(t->self.claim.usage, now);
}

SEC("struct_ops")
void BPF_PROG(kvmsched_enqueue, struct task_struct *p, __u64 enq_flags)
{
	__u64 now = bpf_ktime_get_ns(), until;
	bool woken = enq_flags & ENQ(WAKEUP);
	struct task *t = task_of(p);
	__u32 cpu = task_cpu(p);
	struct cpu *c = cpu_of(cpu);
	bool preempted, follows, placed = false;

	if (!t || !c) {
		scx_bpf_dsq_insert(p, DSQ_LOCAL, TURN_NS, 0);
		return;
	}
	preempted = t->preempted;
	follows = t->follows_waker;
	t->preempted = false;
	t->follows_waker = false;
	if (enq_flags & ENQ(REENQ))
		t->grant = GRANT_TURN;
	task_refresh(p, t, now);
	seat_take(t, cpu);
	if (woken && !t->self.just_woken) /* A pinned task skips select_cpu. */
		note_wakeup(t, now);
	else if (!woken && !t->self.claim.usage)
		level_newcomer(t, c);

	until = parks_until(t, now);
	if (until) {
		park(t, cpu, until, now);
		hint_tell(t, now);
		alarm_by(cpu, until, now);
		scx_bpf_dsq_insert_vtime(p, parked_queue(cpu), TURN_NS, until, 0);
		return;
	}
	task_set_state(t, TASK_WAITING, now);
	hint_tell(t, now);
	solo_end(c, cpu, now);

	if (woken && !follows && preempts(t, c, now)) {
		/* The short way skips the queue's contest, so not for long, and one at a time. */
		if (c->current.turn_end && excess(now, c->picked_at) < 2 * TURN_NS) {
			c->current = t->self;
			c->interlude = is_interlude(p, t, now);
			scx_bpf_dsq_insert(p, DSQ_LOCAL, TURN_NS, ENQ(PREEMPT) | ENQ_OR_HAND_BACK);
			return;
		}
		t->grant = GRANT_TURN;
		reconsider(cpu);
	} else if (preempted) {
		placed = c->interlude || (c->steps_aside && step_aside(p, t, cpu, now));
		if (!placed && enq_flags & ENQ(LAST))
			scx_bpf_kick_cpu((__s32)cpu, KICK(IDLE));
	} else if (!woken && !c->current.claim.tid) {
		scx_bpf_kick_cpu((__s32)cpu, KICK(IDLE));
	}
	set_crowded(cpu, true);
	scx_bpf_dsq_insert_vtime(p, run_queue(cpu), TURN_NS, queue_key(t, cpu, now), 0);
	if (!placed)
		offer(p, t, cpu, follows || (preempted && balance_may_wait_for(&c->current, now)),
		      now);
}

/* The bounds on waiting come before other CPUs' requests. */
INLINE bool serves_overdue(const struct pick *pick, const struct task *holder, __u64 now)
{
	return pick->need > NEED_RELIEF || (holder && holder->grant != GRANT_RELIEF &&
					    contender_is_protected(&holder->self, now));
}

/* Moves the next task to the local queue. Returns false if the holder, if any, is to go on. */
SUBPROG bool choose(__u32 cpu, struct task *holder, bool survey, __u64 now)
{
	struct cpu *c = cpu_of(cpu);
	struct pick *pick;

	if (!c)
		return false;
	pick = &c->pick;
	pick_reset(pick, nr_waiting_on(cpu));
	if (holder)
		pick->best = holder->self;
	if (pick->nr_waiting)
		pick_from_own(cpu, now);
	else
		set_crowded(cpu, false);

	if (c->invitation.tid && !serves_overdue(pick, holder, now) && accept_invitation(cpu, now))
		return true;
	if (!pick->best.claim.tid)
		return pull_for_idle(cpu, now);
	if (pick->need && pick->neediest.claim.tid != pick->best.claim.tid &&
	    !contender_is_protected(&pick->best, now)) {
		if (holder && pick->need == NEED_SUDDEN && now >= holder->self.turn_end)
			credit_forfeit(holder, &pick->neediest.claim, now);
		return fetch(cpu, cpu, pick->neediest.claim.tid, (enum grant)pick->need);
	}
	if (survey && pull_for_fairness(cpu, now))
		return true;
	if (holder && pick->best.claim.tid == holder->self.claim.tid)
		return false;
	if (pick->best.claim.tid == pick->head_tid && pick->nr_waiting == 1 &&
	    scx_bpf_dsq_move_to_local(run_queue(cpu)))
		return true;
	return fetch(cpu, cpu, pick->best.claim.tid, GRANT_TURN);
}

SEC("struct_ops")
void BPF_PROG(kvmsched_dispatch, __s32 cpu, struct task_struct *prev)
{
	struct task *holder = prev && prev->scx.flags & TASK_QUEUED ? task_of(prev) : NULL;
	__u64 now = bpf_ktime_get_ns();
	struct cpu *c = cpu_of(cpu);
	bool survey, unparked, replaced;

	if (!c)
		return;
	c->picked_at = now;
	c->called_by = 0;
	survey = excess(now, c->surveyed_at) >= SURVEY_EVERY_NS;
	if (holder) {
		turn_settle(holder, cpu, prev->se.sum_exec_runtime, now);
		task_refresh(prev, holder, now);
		vcpu_recognise(prev, holder, now);
		survey &= now >= holder->self.turn_end;
		if (now >= holder->self.turn_end)
			cosched_look(holder, now);
		if (parks_until(holder, now))
			holder = NULL;
	}
	if (survey)
		c->surveyed_at = now;
	unparked = c->unpark_at && now >= c->unpark_at;
	if (unparked)
		unpark(cpu, false, now);
	if (c->unparks_for)
		unpark_for_other(c, now);

	replaced = choose(cpu, holder, survey, now);
	c->interlude = false;
	c->steps_aside = holder && !replaced && survey && !c->pick.nr_waiting &&
			 should_step_aside(prev, holder, cpu, now);
	if (holder && !replaced && !c->steps_aside) {
		/* The vCPU stops polling as soon as it sees a second task here. */
		if (c->polling && !c->pick.nr_waiting)
			pull_for_idle(cpu, now);
		if (now >= holder->self.turn_end)
			holder->grant = GRANT_TURN;
		set_slice(prev, solo_begin(holder, c, turn_run(holder, cpu, now), now));
		hint_tell(holder, now);
	}
	if (settings.sets_speed)
		speed_update(cpu, !replaced && (!holder || c->steps_aside), now);
	c->polling = false;
	if ((survey || unparked) && c->pick.nr_waiting > replaced)
		offer_waiting(cpu, now);
	if (c->unpark_at)
		alarm_by(cpu, c->unpark_at, now);
}

SEC("struct_ops")
void BPF_PROG(kvmsched_running, struct task_struct *p)
{
	__u64 now = bpf_ktime_get_ns(), slice_ns;
	struct task *t = task_of(p);
	__u32 cpu = task_cpu(p);
	bool chosen;

	if (!t)
		return;
	chosen = t->state != TASK_ASLEEP;
	task_set_state(t, TASK_RUNNING, now);
	t->preempted = false;
	t->exec_mark = p->se.sum_exec_runtime;
	task_refresh(p, t, now);
	seat_take(t, cpu);
	vcpu_recognise(p, t, now);
	slice_ns = turn_run(t, cpu, now);
	/* A change of affinity or priority stops and starts a task. That is no new turn. */
	set_slice(p, chosen ? slice_ns : lesser(slice_ns, p->scx.slice));
	hint_tell(t, now);
}

SEC("struct_ops")
void BPF_PROG(kvmsched_stopping, struct task_struct *p, bool runnable)
{
	__u64 now = bpf_ktime_get_ns();
	struct task *t = task_of(p);

	if (!t)
		return;
	turn_settle(t, task_cpu(p), p->se.sum_exec_runtime, now);
	vcpu_recognise(p, t, now);
	turn_leave(t, task_cpu(p), now);
	t->preempted = runnable;
	/* With slice left, it would wait out a real-time task where no other CPU can reach it. */
	if (runnable && p->scx.slice)
		set_slice(p, 0);
}

SEC("struct_ops")
void BPF_PROG(kvmsched_quiescent, struct task_struct *p, __u64 deq_flags)
{
	struct task *t = task_of(p);

	if (!t)
		return;
	if (t->state == TASK_RUNNING)
		t->state = TASK_ASLEEP;
	else
		task_set_state(t, TASK_ASLEEP, bpf_ktime_get_ns());
	t->grant = GRANT_TURN;
	seat_take(t, NO_CPU);
	hint_tell_asleep(p, t, task_cpu(p));
}

SEC("struct_ops")
bool BPF_PROG(kvmsched_yield, struct task_struct *from, struct task_struct *to)
{
	struct task *t = task_of(from);

	if (t && to) {
		enum boost_result result = boost_on_yield(t, to, bpf_ktime_get_ns());

		if (result == BOOST_INSTEAD)
			set_slice(from, 0);
		return result;
	}
	if (t)
		t->self.yielded = true;
	set_slice(from, 0);
	return false;
}

SEC("struct_ops")
__s32 BPF_PROG(kvmsched_init_task, struct task_struct *p, struct scx_init_task_args *args)
{
	struct task *t = bpf_task_storage_get(&tasks, p, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	__u64 now = bpf_ktime_get_ns();

	if (!t)
		return -ENOMEM;
	t->seat = NO_CPU;
	t->self.claim.tid = p->pid;
	t->self.waiting_since = now;
	t->off_cpu_since = now;
	/* A vCPU that halted before we loaded may not run for a long time. */
	vcpu_recognise(p, t, now);
	return 0;
}

SEC("struct_ops")
void BPF_PROG(kvmsched_exit_task, struct task_struct *p, struct scx_exit_task_args *args)
{
	struct task *t = task_of(p);

	if (!t)
		return;
	bill(t, bpf_ktime_get_ns());
	vm_leave(t);
}

SEC("struct_ops.s")
__s32 BPF_PROG(kvmsched_init)
{
	__u32 cpu;

	knows_kvm = kvm_is_known();
	/* A task may still name a CPU that has gone offline. */
	bpf_for(cpu, 0, lesser(scx_bpf_nr_cpu_ids(), MAX_CPUS)) {
		int err = scx_bpf_create_dsq(run_queue(cpu), -1) ?:
				  scx_bpf_create_dsq(parked_queue(cpu), -1) ?: alarm_init(cpu);

		if (err)
			return err;
	}
	return 0;
}

SEC("struct_ops")
void BPF_PROG(kvmsched_exit, struct scx_exit_info *info)
{
	notify_exit(info);
}

/* Without callbacks for CPU hotplug, the kernel asks the daemon to reload us. */
SEC(".struct_ops.link")
struct sched_ext_ops kvmsched = {
	.select_cpu = (void *)kvmsched_select_cpu,
	.enqueue = (void *)kvmsched_enqueue,
	.dispatch = (void *)kvmsched_dispatch,
	.running = (void *)kvmsched_running,
	.stopping = (void *)kvmsched_stopping,
	.quiescent = (void *)kvmsched_quiescent,
	.yield = (void *)kvmsched_yield,
	.init_task = (void *)kvmsched_init_task,
	.exit_task = (void *)kvmsched_exit_task,
	.init = (void *)kvmsched_init,
	.exit = (void *)kvmsched_exit,
	.timeout_ms = 20000,
	.exit_dump_len = sizeof(exit_record.dump),
	.name = "kvmsched",
};
