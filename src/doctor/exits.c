// SPDX-License-Identifier: GPL-2.0-only
/* CPU time that goes to spinning and polling instead of the guest's work. */
#include "base/array.h"
#include "base/cpus.h"
#include "doctor/remedy.h"

/* Idle guests make a few exits a second. KVM spaces out those of a long spin to about 2 ms. */
#define SPINS_THRESHOLD 200
#define POLL_THRESHOLD_CPUS 0.10
#define POLL_THRESHOLD_OF_RUN 0.25

bool check_spinning(struct exam *exam)
{
	const struct snapshot_thread *waiter = exam_worst(exam, true, FIGURE_WAIT);
	struct neighbour neighbour;

	if (exam_figure(exam, FIGURE_SPINS) < SPINS_THRESHOLD || exam->vm->nr_vcpus < 2 ||
	    exam_figure(exam, FIGURE_WORST_WAIT) < WAIT_THRESHOLD)
		return false;
	exam->finding.loss = exam_figure(exam, FIGURE_WORST_WAIT);
	fprintf(exam->evidence, "its vCPUs made %.0f pause exits a second while ",
		exam_figure(exam, FIGURE_SPINS));
	exam_name_thread(exam, exam->vm, waiter);
	fprintf(exam->evidence, " waited for a CPU %.0f%% of the time", 100 * exam->finding.loss);
	neighbour = neighbour_of(exam, waiter);
	neighbour_blame(exam, &neighbour);

	if (exam->could_schedule && !neighbour.realtime_tid) {
		exam->finding.advice =
			"kvmsched gives a spinning vCPU's time to the sibling that it waits for.";
		fputs("kvmsched run", exam->command);
	} else if (neighbour.culprit.kind) {
		remedy_outweigh(exam, &neighbour);
	} else {
		exam->finding.advice = "Give each vCPU a CPU of its own.";
		remedy_spread(exam);
	}
	return true;
}

static bool has_dedicated_cpus(const struct exam *exam)
{
	array_for_each(thread, exam->vm->threads, exam->vm->nr_threads) {
		int pin = exam_pin_of(exam, thread);

		if (thread->kind == THREAD_VCPU && (pin < 0 || exam->nr_pinned[pin] > 1))
			return false;
	}
	return !exam->vm->nr_unknown_vcpus && exam_figure(exam, FIGURE_WORST_WAIT) < WAIT_THRESHOLD;
}

bool check_pause_exits(struct exam *exam)
{
	const cpu_set_t cpus = vm_cpus(exam->vm);

	if (exam_figure(exam, FIGURE_SPINS) < SPINS_THRESHOLD || !has_dedicated_cpus(exam))
		return false;
	fprintf(exam->evidence,
		"its vCPUs have CPUs of their own (%s), so their %.0f pause exits a second find "
		"nobody to yield to",
		cpus_format(&cpus).text, exam_figure(exam, FIGURE_SPINS));
	exam->finding.culprit = culprit_setting("KVM's pause-loop exiting");
	exam->finding.advice =
		"Turn the exits off from its next start. Halts then stay in the guest too, "
		"so its CPUs will always look busy.";
	remedy_end_pause_exits(exam);
	return true;
}

bool check_halt_polling(struct exam *exam)
{
	const double poll = exam_figure(exam, FIGURE_POLL), run = exam_figure(exam, FIGURE_RUN);
	const double poll_cpus = poll * exam->vm->nr_vcpus;

	if (poll_cpus < POLL_THRESHOLD_CPUS || poll < POLL_THRESHOLD_OF_RUN * run)
		return false;
	fprintf(exam->evidence,
		"KVM spent %.0f%% of a CPU polling for its halted vCPUs, which is %.0f%% of their "
		"run time",
		100 * poll_cpus, run > poll ? 100 * poll / run : 100);
	exam->finding.culprit = culprit_setting("kvm.halt_poll_ns");
	exam->finding.advice =
		"Polling buys quick wake-ups with idle CPU time. If power or quota matters "
		"more, shorten it or turn it off; that affects every VM.";
	fputs("echo 0 >/sys/module/kvm/parameters/halt_poll_ns", exam->command);
	return true;
}
