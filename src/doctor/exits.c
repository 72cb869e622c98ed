// SPDX-License-Identifier: GPL-2.0-only
/* CPU time that goes to emulation, spinning and polling instead of the guest's work. */
#include "base/array.h"
#include "base/cpus.h"
#include "doctor/checks.h"
#include "doctor/remedy.h"

/* Idle guests make a few exits a second. KVM spaces out those of a long spin to about 2 ms. */
#define SPINS_THRESHOLD 200
#define POLL_THRESHOLD_CPUS 0.10
#define POLL_THRESHOLD_OF_RUN 0.25

bool check_emulated(struct exam *exam)
{
	if (!exam->vm->emulated || !exam->vm->identity.asked_for_kvm)
		return false;
	fputs("it asked for KVM, but QEMU has fallen back to emulation, which is many times slower",
	      exam->evidence);
	exam->finding.severity = SEVERITY_CRITICAL;
	exam->finding.culprit = culprit_setting("/dev/kvm");
	fputs(exam->snapshot->has_kvm ? "The host has KVM, so QEMU probably could not open "
					"/dev/kvm: its user needs the group kvm, and a container "
					"needs the device. Then restart the VM. "
				      : "The host has no KVM. Switch virtualisation on in the "
					"firmware, load kvm_intel or kvm_amd, and restart the VM. ",
	      exam->draft.advice);
	return true;
}

bool check_spinning(struct exam *exam)
{
	const struct snapshot_thread *waiter = exam_worst_vcpu(exam, FIGURE_WAIT);

	if (!waiter || exam_figure(exam, FIGURE_SPINS) < SPINS_THRESHOLD ||
	    exam->vm->nr_vcpus < 2 || exam_worst_wait(exam) < WAIT_THRESHOLD)
		return false;
	exam->finding.loss = exam_worst_wait(exam);
	fprintf(exam->evidence, "its vCPUs made %.0f pause exits a second while ",
		exam_figure(exam, FIGURE_SPINS));
	exam_name_thread(exam->evidence, exam->vm, waiter, false);
	fprintf(exam->evidence, " waited for a CPU %.0f%% of the time", 100 * exam->finding.loss);
	exam_blame_rival(exam, waiter);
	return true;
}

static bool has_dedicated_cpus(const struct exam *exam)
{
	array_for_each(thread, exam->vm->threads, exam->vm->nr_threads) {
		if (thread->kind == THREAD_VCPU &&
		    (exam_pin_of(exam, thread) < 0 ||
		     exam_pinned_with(exam->model, model_find(exam->model, thread))))
			return false;
	}
	return !exam->vm->nr_unknown_vcpus && exam_worst_wait(exam) < WAIT_THRESHOLD;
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
	fputs("Restart it with QEMU's -overcommit cpu-pm=on, which turns the exits off. Halts then "
	      "stay in the guest too, so its CPUs will always look busy. ",
	      exam->draft.advice);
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
	fputs("Polling buys quick wake-ups with idle CPU time. If power or quota matters more, "
	      "shorten it or turn it off; that affects every VM. ",
	      exam->draft.advice);
	remedy_plain(exam->draft.command, "echo 0 >/sys/module/kvm/parameters/halt_poll_ns");
	return true;
}
