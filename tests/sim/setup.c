// SPDX-License-Identifier: GPL-2.0-only
/* Building a simulated host, and reading its figures. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "backend/scx/places.h"
#include "base/array.h"
#include "parts.h"
#include "sched/cores.h"

const struct sim_model sim_plain = { .step_ns = STEP_NS,
				     .switch_ns = STEP_NS,
				     .smt_permille = 1000 };
/* The step, the switch and the sibling's price are those of the lab's lockstep. */
const struct sim_model sim_full = { .step_ns = 2 * USEC,
				    .switch_ns = 10 * USEC,
				    .halt_poll_ns = 200 * USEC,
				    .smt_permille = 600,
				    .move_permille = 1000,
				    .has_probes = true,
				    .skips_select = true,
				    .interleaves = true };

struct sim *sim;
struct settings settings;
const struct sim_model *sim_next_model = &sim_plain;

int sim_teardown(void **state)
{
	if (sim && sim->trace)
		fclose(sim->trace);
	if (sim)
		munmap(sim, sizeof(*sim));
	sim = NULL;
	return 0;
}

void sim_lay_out(void)
{
	static struct topology_cpu cpus[MAX_CPUS];
	const unsigned int nr_cpus = LAYOUT.nr_cpus;
	struct topology topology = { .cpus = cpus, .nr_cpus = nr_cpus };

	memcpy(topology.distances, sim->distances, sizeof(sim->distances));
	for (unsigned int cpu = 0; cpu < nr_cpus; cpu++)
		cpus[cpu] = sim->cpus[cpu].place;
	settings.layout = (struct layout){};
	if (places_from_topology(&topology, &settings.layout))
		sim_fail("the scheduler would refuse this machine");
	memset(sim->domains, 0, sizeof(sim->domains));
	memset(sim->idle_sets, 0, nr_cpus * sizeof(*sim->idle_sets));
	for (unsigned int cpu = 0; cpu < nr_cpus; cpu++) {
		cpu_set_add(&sim->idle, cpu);
		ops_update_idle(cpu, true);
	}
}

void sim_boot(unsigned int nr_cpus, unsigned int nr_caches, unsigned int seed)
{
	void *memory;

	sim_teardown(NULL);
	/* Most hosts touch little of it. */
	memory = mmap(NULL, sizeof(*sim), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		      0);
	sim_assert(memory != MAP_FAILED);
	sim = memory;
	sim->model = *sim_next_model;
	sim->now = 100 * SECOND;
	sim->nr_groups = 1;
	sim->seed[1] = seed >> 16;
	sim->seed[2] = seed;
	sim->trace = sim_open_trace();
	if (sim->trace)
		trace_file_begin(sim->trace, sim->now);
	settings = (struct settings){ .mechanisms = ALL_MECHANISMS,
				      .share_by = SHARE_BY_VCPU,
				      .traces = sim->trace,
				      .layout.nr_cpus = nr_cpus };
	for (unsigned int cpu = 0; cpu < nr_cpus; cpu++) {
		sim->cpus[cpu] = (struct sim_cpu){
			.place = { .cpu = cpu, .core = cpu, .cache = cpu * nr_caches / nr_cpus },
			.accounted_until = sim->now,
			.kick = { .kind = EVENT_KICK, .subject = cpu },
			.work = { .kind = EVENT_WORK, .subject = cpu },
		};
		ops_init_cpu(cpu);
	}
	for (unsigned int number = 0; number < MAX_TIMERS; number++)
		sim->timers[number].event = (struct event){ .kind = EVENT_SLOT, .subject = number };
	sim->watch.kind = EVENT_WATCH;
	clock_set(&sim->watch, sim->now);
	sim_lay_out();
}

void sim_divide(const unsigned int *sizes)
{
	struct sim_cpu *c = sim->cpus;

	for (unsigned int node = 0; sizes[node]; node++)
		for (const struct sim_cpu *end = c + sizes[node]; c < end; c++)
			c->place.cache = c->place.node = node;
	sim_assert(c == sim->cpus + LAYOUT.nr_cpus);
	sim_lay_out();
}

void sim_shape(unsigned int nr_threads, __u64 slow, __u64 nohz_full)
{
	for (unsigned int cpu = 0; cpu < LAYOUT.nr_cpus; cpu++) {
		struct topology_cpu *place = &sim->cpus[cpu].place;

		place->core = cpu / nr_threads;
		place->slow = slow & bitmap_bit(cpu);
		place->nohz_full = nohz_full & bitmap_bit(cpu);
	}
	sim_lay_out();
}

void sim_set_terms(struct sim_vm *vm, struct terms terms, __u64 memory)
{
	vm->terms = terms;
	vm->memory = memory;
	vm->terms_serial = ++sim->terms_serial;
}

void sim_reserve(struct sim_vm *vm, double cpus)
{
	vm->vm.floor.reserve = (__u32)(cpus * RESERVE_CPU);
	vm->vm.floor.width = vm->nr_vcpus;
	for (unsigned int i = 0; i < vm->nr_vcpus; i++)
		vm->vcpus[i].task.facts.reserve = vm->vm.floor.reserve;
}

void sim_seal(struct sim_vm *vm, __u64 cookie, bool whole_cores)
{
	for (unsigned int i = 0; i < vm->nr_vcpus; i++) {
		vm->vcpus[i].task.facts.cookie = cookie;
		vm->vcpus[i].task.facts.whole_cores = whole_cores;
		cores_note_seal(&vm->vcpus[i].task);
	}
}

double sim_random(void)
{
	return erand48(sim->seed);
}

unsigned int sim_add_group(unsigned int parent, unsigned int weight)
{
	sim_assert(sim->nr_groups < SIM_MAX_GROUPS);
	sim->groups[sim->nr_groups] =
		(struct sim_group){ .parent = parent, .weight = weight, .nr_cpus = LAYOUT.nr_cpus };
	return sim->nr_groups++;
}

void sim_set_quota(unsigned int group, double cpus, double burst_cpus)
{
	sim->groups[group].quota_cpus = cpus;
	sim->groups[group].burst_cpus = burst_cpus;
}

void sim_pin(struct sim_thread *thread, unsigned int first, unsigned int count)
{
	struct cpu_set cpus = {};

	for (unsigned int cpu = first; cpu < first + count; cpu++)
		cpu_set_add(&cpus, cpu);
	sim_set_affinity(thread, &cpus);
}

struct sim_thread *sim_add_thread(unsigned int group, enum behaviour behaviour)
{
	const unsigned int index = sim->nr_threads;
	struct sim_thread *thread = &sim->threads[index];

	sim_assert(index < SIM_MAX_THREADS);
	*thread = (struct sim_thread){
		.task.tid = ++sim->nr_threads,
		.group = group,
		.behaviour = behaviour,
		.work_ns = 500 * USEC,
		.seed = { sim->seed[0], sim->seed[2], sim->seed[1] },
		.wake_at = sim->now,
		.timer = { .kind = EVENT_TIMER, .subject = index },
		.arrival = { .kind = EVENT_ARRIVAL, .subject = index },
		.nr_allowed = LAYOUT.nr_cpus,
		.last_cpu = NO_CPU,
	};
	clock_set(&thread->timer, sim->now);
	ops_init_task(thread);
	sim_pin(thread, 0, LAYOUT.nr_cpus);
	return thread;
}

struct sim_vm *sim_add_vm(unsigned int group, unsigned int nr_vcpus, enum behaviour behaviour)
{
	struct sim_thread *vcpus = &sim->threads[sim->nr_threads];
	struct sim_vm *vm = &sim->vms[sim->nr_vms];

	sim_assert(sim->nr_vms++ < SIM_MAX_VMS);
	*vm = (struct sim_vm){
		.vm = { .pid = sim->nr_threads + 1, .nr_vcpus = nr_vcpus, .id_limit = nr_vcpus },
		.vcpus = vcpus,
		.team = { .first = vcpus, .size = nr_vcpus },
		.group = group,
		.nr_vcpus = nr_vcpus
	};
	for (unsigned int i = 0; i < nr_vcpus; i++) {
		struct sim_thread *vcpu = sim_add_thread(sim_add_group(group, 100), behaviour);

		vcpu->vm = vm;
		vcpu->team = &vm->team;
		vcpu->tokens = i % 2 == 0;
		vcpu->task.facts.vm = sim->nr_vms;
		vcpu->task.facts.is_vcpu = true;
		vcpu->task.facts.vcpu_id = vcpu->task.facts.vcpu_index = i;
		vcpu->task.facts.mechanisms = ALL_MECHANISMS;
		env_vcpu(sim->nr_vms, i)->tid = vcpu->task.tid;
	}
	return vm;
}

void sim_set_pace(struct sim_vm *vm, __u64 work_ns, __u64 rest_ns)
{
	for (unsigned int i = 0; i < vm->nr_vcpus; i++) {
		vm->vcpus[i].work_ns = work_ns;
		vm->vcpus[i].rest_ns = rest_ns;
	}
}

void tally_add(struct sim_tally *tally, __u64 value)
{
	tally->count++;
	tally->sum += value;
	tally->most = greater(tally->most, value);
}

void histogram_add(struct histogram *histogram, __u64 ns)
{
	if (histogram)
		histogram_note(histogram, ns);
}

void sim_measure(__u64 ns)
{
	array_for_each(thread, sim->threads, sim->nr_threads) {
		thread->ran_ns = thread->worked_ns = thread->waited_ns = thread->longest_wait_ns =
			0;
		thread->beside_kin_ns = thread->beside_any_ns = 0;
		thread->nr_waits = thread->nr_long_waits = thread->nr_steps = 0;
	}
	array_for_each(group, sim->groups, sim->nr_groups)
		group->ran_ns = 0;
	array_for_each(vm, sim->vms, sim->nr_vms)
		vm->nr_steps = 0;
	sim->idle_ns = sim->clash_ns = sim->nr_ticks = sim->nr_switches = sim->nr_timers =
		sim->nr_shared_writes = 0;
	sim->counts = (struct sim_counts){};
	array_for_each(c, sim->core_cpus, LAYOUT.nr_cpus)
		c->own.decisions = (struct decisions){};
	array_for_each(d, sim->domains, LAYOUT.nr_domains)
		d->decisions = (struct decisions){};
	sim->measured_from = sim->now;
	sim_run(ns);
}

struct decisions sim_decisions(void)
{
	struct decisions sum = {};

	array_for_each(c, sim->core_cpus, LAYOUT.nr_cpus)
		decisions_add(&sum, &c->own.decisions);
	array_for_each(d, sim->domains, LAYOUT.nr_domains)
		decisions_add(&sum, &d->decisions);
	return sum;
}

double sim_cpus(__u64 ran_ns)
{
	return (double)ran_ns / (double)(sim->now - sim->measured_from);
}
