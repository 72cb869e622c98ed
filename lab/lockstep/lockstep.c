// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs all emulated CPUs in lockstep on one thread. In each round every CPU gets the same number of
 * instructions, used or not, and the clock counts rounds. Time inside thus depends neither on this
 * machine's speed nor on how many CPUs are emulated.
 *
 * An instruction takes a nanosecond, so one unit serves for both.
 */
#include "qemu/osdep.h"

#include "accel/tcg/tcg-accel-ops.h"
#include "exec/cpu-common.h"
#include "exec/lockstep.h"
#include "exec/moves.h"
#include "hw/core/cpu.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "system/cpus.h"

#define QUANTUM 2000	  /* A CPU's turn in a round. */
#define LONGEST_BLOCK 512 /* A turn ends between blocks, and what is left is carried over. */
#define PAUSES_AT_ONCE 4  /* An emulated PAUSE counts as this many of the hardware's. */
#define PAUSE_NS (25 * PAUSES_AT_ONCE)
#define IDLE_SPEEDUP 4 /* Any faster, and time would race while a disk read is under way. */

/* In the VMCB's control area: AMD's manual, volume 2, appendix B. */
#define VMCB_PAUSE_THRESHOLD 0x3c
#define VMCB_PAUSE_COUNT 0x3e

/* KVM gives each vCPU a VMCB, by whose address the emulator knows it. */
struct vcpu {
	const struct lane *last_lane;
	uint64_t debt_ns; /* See moves.h. */
};

/* An emulated CPU. */
struct lane {
	CPUState *cpu;
	int64_t credit; /* What it may still run in this round. */
	int64_t stall;	/* Costs that it has yet to pay. */
	int64_t retired;
	uint64_t *burn_ns; /* Its RCX, while it burns. */
	struct vcpu *vcpu; /* The one that it runs, or NULL while it runs the host. */
	const struct vcpu *last_vcpu;
	int64_t settled; /* Of retired, how much has counted against a vCPU's debt. */
	int64_t last_pause;
	bool has_paused;
	int pauses_left, pause_count, pause_gap;
};

bool lockstep_enabled;
uint64_t lockstep_flushes[LOCKSTEP_MAX_CPUS];

static struct lane *lanes;    /* By cpu_index, in which the threads of a core are neighbours. */
static struct lane **present; /* The lanes that have a CPU. */
static int64_t nr_present = 1;
static GHashTable *vcpus;
static uint64_t move_loss_ns;
static int64_t exit_ns, refill_ns, move_permille, smt_quantum;
static int64_t threads, lanes_per_cache, lanes_per_node;

static int64_t slots;				/* A slot is one instruction of one CPU. */
static int64_t clock_ns, *shown_ns = &clock_ns; /* The driver maps the second. */
static __thread CPUState *running;
static int64_t running_budget;

static int64_t setting(const char *name)
{
	const char *text = getenv(name);

	g_assert(text);
	return g_ascii_strtoll(text, NULL, 10);
}

static int64_t used(const CPUState *cpu)
{
	return running_budget - cpu->neg.icount_decr.u16.low;
}

static void show(int64_t slot)
{
	qatomic_set(&clock_ns, MAX(clock_ns, slot / nr_present));
}

int64_t lockstep_now(void)
{
	if (running)
		show(slots + MIN(used(running), QUANTUM));
	return qatomic_read(&clock_ns);
}

static void charge(CPUState *cpu, int64_t ns)
{
	int64_t at_once = MIN(ns, cpu->neg.icount_decr.u16.low);

	cpu->neg.icount_decr.u16.low -= at_once;
	lanes[cpu->cpu_index].stall += ns - at_once;
}

void lockstep_pause(CPUState *cpu, uint64_t rax, uint64_t *rcx)
{
	struct lane *lane = &lanes[cpu->cpu_index];

	if (rax == BURN_MAGIC) {
		lane->burn_ns = rcx;
		cpu->exit_request = true;
	} else if (rax == MOVE_LOSS_MAGIC) {
		*rcx = move_loss_ns;
	} else {
		/* Nothing can change for the host's spin within a turn, and it counts no PAUSEs. */
		bool idles = !lane->vcpu && lane->has_paused;

		charge(cpu, idles ? MAX(cpu->neg.icount_decr.u16.low, PAUSE_NS) : PAUSE_NS);
		lane->has_paused = true;
		lane->last_pause = lane->retired + used(cpu);
	}
}

/* AMD's pause filter: a run of close PAUSEs exits, and a gap starts the count again. */
bool lockstep_pause_exits(CPUState *cpu, uint64_t rax)
{
	struct lane *lane = &lanes[cpu->cpu_index];

	if (rax == BURN_MAGIC)
		return false;
	if (lane->pause_gap && lane->retired + used(cpu) - lane->last_pause > lane->pause_gap)
		lane->pauses_left = lane->pause_count;
	lane->pauses_left -= PAUSES_AT_ONCE;
	return lane->pauses_left < 0;
}

static int read_u16(uint64_t address)
{
	uint16_t value;

	cpu_physical_memory_rw(address, &value, sizeof(value), false);
	return value;
}

static struct vcpu *find_vcpu(uint64_t vmcb, const struct lane *lane)
{
	void *key = GSIZE_TO_POINTER(vmcb);
	struct vcpu *vcpu = g_hash_table_lookup(vcpus, key);

	if (!vcpu) {
		vcpu = g_new0(struct vcpu, 1);
		vcpu->last_lane = lane;
		g_hash_table_insert(vcpus, key, vcpu);
	}
	return vcpu;
}

static enum move_distance distance_moved(const struct vcpu *vcpu, const struct lane *lane)
{
	const int64_t from = vcpu->last_lane - lanes, to = lane - lanes;

	if (from / lanes_per_node != to / lanes_per_node)
		return MOVE_OTHER_NODE;
	if (from / lanes_per_cache != to / lanes_per_cache)
		return MOVE_OTHER_CACHE;
	if (from / threads != to / threads)
		return MOVE_SAME_CACHE;
	return from == to && lane->last_vcpu == vcpu ? MOVE_NONE : MOVE_SAME_CORE;
}

static void repay(struct vcpu *vcpu, uint64_t ns)
{
	vcpu->debt_ns -= ns;
	move_loss_ns += ns;
}

/* Returns what the lane's vCPU has lost to its debt in the instructions since the last call. */
static int64_t settle(struct lane *lane, int64_t retired)
{
	uint64_t lost = move_loss_in_work(lane->vcpu->debt_ns, MAX(retired - lane->settled, 0));

	repay(lane->vcpu, lost);
	lane->settled = retired;
	return (int64_t)lost;
}

void lockstep_guest_entered(CPUState *cpu, uint64_t vmcb)
{
	struct lane *lane = &lanes[cpu->cpu_index];
	struct vcpu *vcpu = find_vcpu(vmcb, lane);

	lane->pauses_left = lane->pause_count = read_u16(vmcb + VMCB_PAUSE_COUNT);
	lane->pause_gap = read_u16(vmcb + VMCB_PAUSE_THRESHOLD);
	charge(cpu, exit_ns / 2 + (vcpu != lane->last_vcpu ? refill_ns : 0));
	vcpu->debt_ns = move_debt_ns(vcpu->debt_ns, distance_moved(vcpu, lane), move_permille);
	vcpu->last_lane = lane;
	lane->last_vcpu = lane->vcpu = vcpu;
	lane->settled = lane->retired + used(cpu);
}

void lockstep_guest_left(CPUState *cpu)
{
	struct lane *lane = &lanes[cpu->cpu_index];

	charge(cpu, exit_ns / 2 + (lane->vcpu ? settle(lane, lane->retired + used(cpu)) : 0));
	lane->vcpu = NULL;
}

static bool sleeps(const struct lane *lane)
{
	return !lane->cpu || (lane->cpu->halted && !lane->cpu->interrupt_request);
}

/* A round's worth for a CPU that is awake. */
static int64_t ration(const struct lane *lane)
{
	const struct lane *first;

	if (threads == 1)
		return QUANTUM;
	first = lane - (lane - lanes) % threads;
	for (const struct lane *sibling = first; sibling < first + threads; sibling++)
		if (sibling != lane && !sleeps(sibling))
			return smt_quantum;
	return QUANTUM;
}

/* The credit that the rest of a lane's burn takes. */
static uint64_t burn_cost(const struct lane *lane)
{
	const uint64_t work_ns = MIN(*lane->burn_ns, INT64_MAX);

	return work_ns + (lane->vcpu ? move_loss_in_work(lane->vcpu->debt_ns, work_ns) : 0);
}

/* Takes at most burn_cost(). */
static void burn(struct lane *lane, uint64_t credit)
{
	if (lane->vcpu) {
		const uint64_t lost = move_loss_in_run(lane->vcpu->debt_ns, credit);

		repay(lane->vcpu, lost);
		credit -= lost;
	}
	*lane->burn_ns -= credit;
}

/* Spends credit on stalls and burns, which need no emulation. */
static void pay(struct lane *lane)
{
	int64_t part = MIN(lane->stall, lane->credit);

	lane->stall -= part;
	lane->credit -= part;
	if (!lane->burn_ns)
		return;
	if (!lane->cpu->interrupt_request) {
		part = (int64_t)MIN(burn_cost(lane), (uint64_t)lane->credit);
		burn(lane, part);
		lane->credit -= part;
	}
	if (lane->cpu->interrupt_request || !*lane->burn_ns)
		lane->burn_ns = NULL;
}

static void emulate(struct lane *lane)
{
	CPUState *cpu = lane->cpu;

	show(slots);
	current_cpu = running = cpu;
	cpu->exit_request = false;
	running_budget = lane->credit;
	cpu->neg.icount_decr.u16.low = (uint16_t)running_budget;
	bql_unlock();
	tcg_cpu_exec(cpu);
	bql_lock();
	running = NULL;
	lane->retired += used(cpu);
	lane->credit -= used(cpu);
	if (lane->vcpu)
		lane->stall += settle(lane, lane->retired);
}

static void take_turn(struct lane *lane)
{
	if (!sleeps(lane)) {
		lane->credit += ration(lane);
		lane->has_paused = false;
		for (pay(lane); lane->credit > 0; pay(lane)) {
			emulate(lane);
			if (!lane->burn_ns)
				break;
		}
		lane->credit = sleeps(lane) ? 0 : MIN(lane->credit, QUANTUM + LONGEST_BLOCK);
	}
	slots += QUANTUM;
}

/* While every CPU sleeps or burns, goes straight to the next event. */
static void skip_ahead(int64_t deadline_ns)
{
	int64_t rounds = (deadline_ns < 0 ? SCALE_MS : MIN(deadline_ns, SCALE_MS)) / QUANTUM;
	bool all_sleep = true;

	for (int i = 0; i < nr_present && rounds; i++) {
		const struct lane *lane = present[i];

		if (sleeps(lane))
			continue;
		if (!lane->burn_ns || lane->cpu->interrupt_request)
			return;
		all_sleep = false;
		rounds = (int64_t)MIN((uint64_t)rounds, burn_cost(lane) / ration(lane));
	}
	if (!rounds)
		return;
	for (int i = 0; i < nr_present; i++)
		if (!sleeps(present[i]))
			burn(present[i], rounds * ration(present[i]));
	slots += rounds * QUANTUM * nr_present;
	show(slots);
	bql_unlock();
	if (all_sleep)
		g_usleep(rounds * QUANTUM / SCALE_US / IDLE_SPEEDUP);
	bql_lock();
}

static void set_up(void)
{
	CPUState *cpu;
	int64_t count = 0, last = 0;

	exit_ns = setting("LOCKSTEP_EXIT_NS");
	refill_ns = setting("LOCKSTEP_REFILL_NS");
	move_permille = setting("LOCKSTEP_MOVE_PERMILLE");
	threads = setting("LOCKSTEP_THREADS");
	lanes_per_cache = setting("LOCKSTEP_LANES_PER_CACHE");
	lanes_per_node = setting("LOCKSTEP_LANES_PER_NODE");
	smt_quantum = setting("LOCKSTEP_SMT_PERMILLE") * QUANTUM / 1000;
	shown_ns = mmap(NULL, sizeof(*shown_ns), PROT_WRITE, MAP_SHARED,
			(int)setting("LOCKSTEP_CLOCK_FD"), 0);
	g_assert(shown_ns != MAP_FAILED);

	CPU_FOREACH(cpu)
	last = MAX(last, cpu->cpu_index);
	lanes = g_new0(struct lane, last + threads);
	present = g_new0(struct lane *, last + 1);
	vcpus = g_hash_table_new(NULL, NULL);
	CPU_FOREACH(cpu)
	{
		present[count] = &lanes[cpu->cpu_index];
		present[count++]->cpu = cpu;
	}
	g_assert(count);
	nr_present = count;
}

/* Returns whether every CPU could take its turn. */
static bool run_round(void)
{
	bool all_ran = true;

	for (int i = 0; i < nr_present; i++) {
		CPUState *cpu = present[i]->cpu;

		if (cpu->stop || !QSIMPLEQ_EMPTY(&cpu->work_list)) {
			current_cpu = cpu;
			qemu_wait_io_event_common(cpu);
		}
		if (cpu->stopped)
			all_ran = false;
		else
			take_turn(present[i]);
	}
	show(slots);
	qatomic_set(shown_ns, clock_ns);
	return all_ran;
}

void lockstep_run(void)
{
	set_up();
	for (;;) {
		int64_t deadline_ns =
			qemu_clock_deadline_ns_all(QEMU_CLOCK_VIRTUAL, QEMU_TIMER_ATTR_ALL);

		if (deadline_ns)
			skip_ahead(deadline_ns);
		else
			qemu_clock_run_timers(QEMU_CLOCK_VIRTUAL);
		if (!run_round())
			qemu_cond_timedwait_bql(first_cpu->halt_cond, 1);
	}
}
