// SPDX-License-Identifier: GPL-2.0-only
/* vCPUs that have a CPU, and still get less work done than they want. */
#include <math.h>

#include "base/array.h"
#include "base/cpus.h"
#include "doctor/checks.h"
#include "doctor/loads.h"

/* Of a vCPU's time. One that hardly runs loses nothing to a poor CPU. */
#define LEAST_LOSS 0.05
/* Of the time. Any governor has raised the clock for a thread that runs so much. */
#define FLAT_OUT 0.9

#define NO_CPU_TIMES "the times of each CPU are unknown"

/* The CPUs on which a vCPU has run, as far as two looks tell. */
static cpu_set_t whereabouts(const struct exam *exam, const struct snapshot_thread *vcpu)
{
	cpu_set_t cpus = snapshot_cpus_of(exam->snapshot, &vcpu->cpus);

	if (!vcpu->has_moved && CPU_ISSET(vcpu->look.cpu, &cpus)) {
		CPU_ZERO(&cpus);
		CPU_SET(vcpu->look.cpu, &cpus);
	}
	return cpus;
}

/* What takes time from a vCPU on its CPUs. */
struct toll {
	const struct snapshot_thread *vcpu;
	const struct snapshot_cpu *worst;
	double part; /* of the speed that it would have without */
	double loss; /* of all its time */
};

/* Gives the part of a CPU's speed that a vCPU lacks there, or a negative number if unknown. */
typedef double toll_fn(const struct snapshot_cpu *cpu, const struct snapshot_thread *vcpu);

/* A vCPU that roams has been on each CPU in proportion to the time that threads ran there. */
static struct toll toll_of(struct exam *exam, const struct snapshot_thread *vcpu, toll_fn *take,
			   const char *why_not)
{
	const cpu_set_t cpus = whereabouts(exam, vcpu);
	struct toll toll = { .vcpu = vcpu };
	double weights = 0, most = 0;

	array_for_each(cpu, exam->snapshot->cpus, exam->snapshot->nr_cpus) {
		double weight, part;

		if (!CPU_ISSET(cpu->id, &cpus))
			continue;
		weight = fmax(cpu->busy - cpu->irq - cpu->softirq, 1e-3);
		part = take(cpu, vcpu);
		if (part < 0)
			continue;
		weights += weight;
		toll.part += weight * part;
		if (weight * part > most) {
			most = weight * part;
			toll.worst = cpu;
		}
	}
	if (weights > 0)
		toll.part /= weights;
	else
		exam->why_not = why_not;
	toll.loss = toll.part * vcpu->figures[FIGURE_RUN].value;
	return toll;
}

/* Makes the vCPU that loses most the finding's. Its `worst` is NULL if none loses enough. */
static struct toll find_toll(struct exam *exam, toll_fn *take, const char *why_not)
{
	struct finding *finding = &exam->finding;
	struct toll most = { 0 };

	array_for_each(thread, exam->vm->threads, exam->vm->nr_threads) {
		const struct toll toll = thread->kind == THREAD_VCPU
						 ? toll_of(exam, thread, take, why_not)
						 : (struct toll){ 0 };

		if (!toll.worst || toll.part < LEAST_HANDICAP || toll.loss < LEAST_LOSS)
			continue;
		CPU_SET(toll.worst->id, &finding->poor_cpus);
		most = toll.loss > most.loss ? toll : most;
	}
	if (!most.worst)
		return most;
	finding->slowed = most.vcpu;
	finding->loss = most.loss;
	exam_name_thread(exam->evidence, exam->vm, most.vcpu, false);
	fprintf(exam->evidence, " ran %.0f%% of the time, %s CPU %d, ",
		100 * most.vcpu->figures[FIGURE_RUN].value,
		most.vcpu->has_moved ? "partly on" : "on", most.worst->id);
	return most;
}

static double taken_by_interrupts(const struct snapshot_cpu *cpu,
				  const struct snapshot_thread *vcpu)
{
	return cpu->has_shares ? fmin(cpu->irq + cpu->softirq, 1) : -1;
}

bool check_interrupts(struct exam *exam)
{
	const struct snapshot_cpu *cpu = find_toll(exam, taken_by_interrupts, NO_CPU_TIMES).worst;

	if (!cpu)
		return false;
	fprintf(exam->evidence, "which spent %.0f%% of the time on softirqs and %.0f%% on hardirqs",
		100 * cpu->softirq, 100 * cpu->irq);
	exam_blame_setting(exam, "the interrupts on CPU %d", cpu->id);
	fprintf(exam->draft.advice,
		"Keep the vCPU and the interrupts on different CPUs. /proc/interrupts and "
		"/proc/softirqs show which come to CPU %d; /proc/irq/N/smp_affinity_list, "
		"irqbalance "
		"and a network queue's rps_cpus steer them. ",
		cpu->id);
	return true;
}

/* Only a CPU that has work can be stolen from. */
static double taken_by_hypervisor(const struct snapshot_cpu *cpu,
				  const struct snapshot_thread *vcpu)
{
	const double wanted = fmax(fmax(cpu->busy, cpu->steal), vcpu->figures[FIGURE_RUN].value);

	if (!cpu->has_shares)
		return -1;
	return wanted > 0 ? cpu->steal / wanted : 0;
}

bool check_host_steal(struct exam *exam)
{
	const struct toll toll = find_toll(exam, taken_by_hypervisor, NO_CPU_TIMES);

	if (!toll.worst)
		return false;
	/* Most kernels leave stolen time out of a thread's run time. */
	exam->finding.loss = fmin(toll.loss / fmax(1 - toll.part, 1e-3), toll.part);
	CPU_ZERO(&exam->finding.poor_cpus);
	fprintf(exam->evidence, "of whose time the hypervisor below this host stole %.0f%%",
		100 * toll.worst->steal);
	exam->finding.culprit = culprit_setting("the hypervisor below this host");
	fputs("This host is itself a VM, and waits for the CPUs of the machine that it runs on. "
	      "Nothing here ends that: look on that machine, or ask its owner for dedicated CPUs. ",
	      exam->draft.advice);
	return true;
}

/* Without a setting to explain it, a low clock is a fault only on a CPU that never rests. */
static double taken_by_clock(const struct snapshot_cpu *cpu, const struct snapshot_thread *vcpu)
{
	const double busy = cpu->has_shares ? cpu->busy : vcpu->figures[FIGURE_RUN].value;

	if (!cpu->clock.recent_khz)
		return -1;
	return cpu->clock.hold != CLOCK_FREE || busy >= FLAT_OUT ? loads_clock_deficit(cpu) : 0;
}

static void blame_clock(struct exam *exam, const struct cpu_clock *clock)
{
	FILE *advice = exam->draft.advice;

	if (clock->hold == CLOCK_BY_GOVERNOR) {
		exam_blame_setting(exam, "scaling_governor = %s", clock->governor);
		fprintf(advice,
			"With this driver, the governor '%s' never raises the clock. Choose "
			"another "
			"for all CPUs, as with 'cpupower frequency-set -g performance'. ",
			clock->governor);
	} else if (clock->hold == CLOCK_BY_MAXIMUM) {
		exam->finding.culprit = culprit_setting("scaling_max_freq");
		fprintf(advice,
			"Raise the CPUs' scaling_max_freq, as with 'cpupower frequency-set -u %u'. "
			"If it falls again, a thermal or power daemon is setting it. ",
			clock->top_khz);
	} else {
		exam->finding.culprit = culprit_setting(clock->hold == CLOCK_BY_FIRMWARE
								? "the firmware's bios_limit"
								: "a power or thermal limit");
		fputs("Check the cooling, the power supplies, the firmware's power profile and "
		      "energy_performance_preference. ",
		      advice);
	}
}

bool check_low_clock(struct exam *exam)
{
	const struct snapshot_cpu *cpu =
		find_toll(exam, taken_by_clock, "the CPUs' clocks are unknown without cpufreq")
			.worst;

	if (!cpu)
		return false;
	fprintf(exam->evidence, "whose clock stayed at %.1f of its %.1f GHz",
		cpu->clock.recent_khz / 1e6, (cpu->clock.base_khz ?: cpu->clock.top_khz) / 1e6);
	blame_clock(exam, &cpu->clock);
	return true;
}

bool check_saturated(struct exam *exam)
{
	const struct snapshot_vm *vm = exam->vm;
	const double run = exam_figure(exam, FIGURE_RUN);

	if (vm->identity.halts_in_guest) {
		exam->why_not = "with cpu-pm=on, an idle vCPU looks busy";
		return false;
	}
	if (exam->is_slowed || vm->nr_unknown_vcpus ||
	    run - exam_figure(exam, FIGURE_POLL) < FLAT_OUT)
		return false;
	exam->finding.is_meant = true;
	if (vm->nr_vcpus == 1)
		fprintf(exam->evidence, "its only vCPU ran %.0f%% of the time", 100 * run);
	else
		fprintf(exam->evidence, "its %zu vCPUs ran %.0f%% of the time", vm->nr_vcpus,
			100 * run);
	exam->finding.culprit = culprit_setting("its number of vCPUs");
	fputs("The guest uses all the vCPUs that it has. If it is slow, it needs more of them, or "
	      "less work; top inside the guest shows what runs. ",
	      exam->draft.advice);
	return true;
}
