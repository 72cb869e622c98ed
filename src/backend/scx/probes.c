/* SPDX-License-Identifier: GPL-2.0-only */
#include "backend/scx/probes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "backend/scx/complaints.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "sched/mechanism.h"

#include "probes.skel.h"

/* They stay for this many times what they took to load, so VMs that come and go cost little. */
#define STAY_FACTOR 100
#define STAY_MAX_NS (45 * SECOND)
/*
 * They rest after this long without a shortage of CPUs. To attach or detach one interrupts every
 * CPU, so the time doubles whenever a rest turns out shorter than REST_MIN_NS.
 */
#define CALM_MIN_NS (10 * SECOND)
#define CALM_MAX_NS (600 * SECOND)
#define REST_MIN_NS (60 * SECOND)

enum shift {
	ALWAYS,
	AWAKE,
	AT_REST,
};

#define FOR_IPIS .needs = MECHANISM_BIT(MECHANISM_IPI), .needs_apic = true

static const struct {
	const char *name; /* of the BPF program too */
	const char *hook;
	enum shift shift;
	unsigned int needs;
	const char *parameter; /* of a module, without which the hook is not in use */
	bool needs_apic;
} catalogue[NR_PROBE_PROGRAMS] = {
	[PROBE_SPIN] = { "spin", "kvm_vcpu_on_spin", .shift = ALWAYS },
	[PROBE_IPI] = { "ipi", "kvm_apic_accept_irq", AWAKE, FOR_IPIS },
	[PROBE_AVIC] = { "avic", "kvm_apicv_accept_irq", AWAKE, FOR_IPIS },
	[PROBE_HALT] = { "halt", HALT_HOOK, .shift = AWAKE },
	[PROBE_TDX] = { "tdx", "kvm_emulate_halt_noskip", AWAKE,
			.parameter = "/sys/module/kvm_intel/parameters/tdx" },
	{ "tally_apic", "kvm_apic_ipi", AT_REST, FOR_IPIS },
	{ "tally_hypercall", "kvm_hypercall", AT_REST, FOR_IPIS },
	{ "tally_hyperv", "kvm_hv_send_ipi", AT_REST, FOR_IPIS },
	{ "tally_hyperv_wide", "kvm_hv_send_ipi_ex", AT_REST, FOR_IPIS },
};

static bool applies(int probe)
{
	char value[4];

	if (catalogue[probe].needs_apic)
		return HAS_APIC;
	return !catalogue[probe].parameter ||
	       (!file_read_value(AT_FDCWD, catalogue[probe].parameter, value, sizeof(value)) &&
		value[0] == 'Y');
}

static bool is_switched_on(const struct sched_bpf *sched, int probe)
{
	return !(catalogue[probe].needs & ~sched->rodata->settings.mechanisms);
}

static int share_maps(struct probes_bpf *skel, const struct sched_bpf *sched)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, skel->obj) {
		const struct bpf_map *own =
			bpf_object__find_map_by_name(sched->obj, bpf_map__name(map));
		int err;

		if (bpf_map__is_internal(map))
			continue;
		/* The scheduler goes without the maps of mechanisms that are off. */
		err = bpf_map__autocreate(own) ? bpf_map__reuse_fd(map, bpf_map__fd(own))
					       : bpf_map__set_autocreate(map, false);
		if (err)
			return err;
	}
	return bpf_map__reuse_fd(skel->maps.bss, bpf_map__fd(sched->maps.bss));
}

static struct bpf_program *program_in(const struct probes_bpf *skel, int program)
{
	return bpf_object__find_program_by_name(skel->obj, catalogue[program].name);
}

/* Loads a set of programs together. */
static int load_set(struct scx_probes *probes, const struct sched_bpf *sched, unsigned int set)
{
	struct probes_bpf *skel = probes_bpf__open();
	int err = skel ? 0 : -errno;

	scx_forget_refusal();
	if (skel) {
		skel->rodata->settings = sched->rodata->settings;
		for (int i = 0; i < NR_PROBE_PROGRAMS; i++)
			bpf_program__set_autoload(program_in(skel, i), set >> i & 1);
		err = share_maps(skel, sched) ?: probes_bpf__load(skel);
	}
	for (int i = 0; i < NR_PROBE_PROGRAMS; i++) {
		if (!(set >> i & 1))
			continue;
		probes->programs[i].skel = err ? NULL : skel;
		probes->programs[i].error = err;
	}
	if (err)
		probes_bpf__destroy(skel);
	else
		scx_log_verified(skel->obj);
	return err;
}

static void complain_of(const struct scx_probes *probes, int program)
{
	if (probes->programs[program].error)
		log_warning("going on without the %s probe: cannot attach to %s: %s",
			    catalogue[program].name, catalogue[program].hook,
			    scx_refusal(probes->programs[program].error));
}

/* Attaches those of a shift that are not attached. It complains of each only once. */
static void attach_shift(struct scx_probes *probes, enum shift shift)
{
	for (int i = 0; i < NR_PROBE_PROGRAMS; i++) {
		typeof(*probes->programs) *program = &probes->programs[i];
		const bool has_failed = program->error;

		if (catalogue[i].shift != shift || !program->skel || program->link)
			continue;
		program->link = bpf_program__attach(program_in(program->skel, i));
		program->error = program->link ? 0 : -errno;
		if (!has_failed)
			complain_of(probes, i);
	}
}

static void detach_shift(struct scx_probes *probes, enum shift shift)
{
	for (int i = 0; i < NR_PROBE_PROGRAMS; i++) {
		if (catalogue[i].shift != shift)
			continue;
		bpf_link__destroy(probes->programs[i].link);
		probes->programs[i].link = NULL;
	}
}

/* Without all tallies, a VM's count of IPIs would be wrong. */
static bool may_rest(const struct scx_probes *probes)
{
	for (int i = NR_PROBES; i < NR_PROBE_PROGRAMS; i++)
		if (probes->programs[i].error)
			return false;
	return true;
}

/* The new shift comes before the old one goes, so that each IPI is counted. */
static void set_rest(struct scx_probes *probes, const struct sched_bpf *sched, bool rest)
{
	attach_shift(probes, rest ? AT_REST : AWAKE);
	rest = rest && may_rest(probes);
	sched->bss->hot.host.probes_rest = probes->rest = rest;
	detach_shift(probes, rest ? AWAKE : AT_REST);
	probes->calm_since_ns = clock_now_ns();
}

static void attach_all(struct scx_probes *probes, const struct sched_bpf *sched)
{
	unsigned int set = 0;
	bool together;

	for (int i = 0; i < NR_PROBE_PROGRAMS; i++)
		set |= (is_switched_on(sched, i) && applies(i)) << i;
	together = load_set(probes, sched, set) == 0;
	for (int i = 0; !together && i < NR_PROBE_PROGRAMS; i++) {
		if (set >> i & 1 && load_set(probes, sched, 1U << i))
			complain_of(probes, i);
	}
	attach_shift(probes, ALWAYS);
	set_rest(probes, sched, false);
	probes->calm_ns = CALM_MIN_NS;
}

void scx_probes_detach(struct scx_probes *probes)
{
	for (int i = 0; i < NR_PROBE_PROGRAMS; i++)
		bpf_link__destroy(probes->programs[i].link);
	for (int i = 0; i < NR_PROBE_PROGRAMS; i++) {
		struct probes_bpf *skel = probes->programs[i].skel;

		for (int sharer = i; sharer < NR_PROBE_PROGRAMS; sharer++)
			if (probes->programs[sharer].skel == skel)
				probes->programs[sharer].skel = NULL;
		probes_bpf__destroy(skel);
	}
	*probes = (struct scx_probes){ 0 };
}

/* The scheduler wakes the daemon as it finds a shortage, so it is set looking only now and then. */
static void follow_load(struct scx_probes *probes, const struct sched_bpf *sched)
{
	const int64_t now_ns = clock_now_ns();
	const uint64_t calm_ns = now_ns - probes->calm_since_ns;
	const bool is_short = sched->bss->hot.host.nr_refusals >= SHORTAGE;

	if (probes->rest && is_short) {
		probes->calm_ns = calm_ns < REST_MIN_NS ? lesser(2 * probes->calm_ns, CALM_MAX_NS)
							: CALM_MIN_NS;
		set_rest(probes, sched, false);
	} else if (is_short) {
		probes->calm_since_ns = now_ns;
	} else if (!probes->rest && calm_ns >= probes->calm_ns && may_rest(probes)) {
		set_rest(probes, sched, true);
	}
	if (now_ns >= probes->counts_until_ns) {
		sched->bss->hot.host.nr_refusals = 0;
		if (is_short)
			attach_shift(probes, AWAKE); /* A lack of memory, say, may have passed. */
		probes->counts_until_ns = now_ns + (int64_t)(2 * SECOND);
	}
}

void scx_probes_want(struct scx_probes *probes, const struct sched_bpf *sched, bool wanted)
{
	if (wanted && !probes->stay_until_ns) {
		const int64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		int64_t cost_ns;

		attach_all(probes, sched);
		cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
		probes->stay_until_ns = clock_now_ns() + lesser(STAY_FACTOR * cost_ns, STAY_MAX_NS);
	} else if (wanted) {
		follow_load(probes, sched);
	} else if (clock_now_ns() >= probes->stay_until_ns) {
		scx_probes_detach(probes);
	}
}

void scx_probes_report(const struct scx_probes *probes, const struct sched_bpf *sched,
		       struct sched_report *report)
{
	for (int i = 0; i < NR_PROBES; i++) {
		const int error = probes->programs[i].error;
		struct sched_probe *probe;

		if (!probes->programs[i].skel && !error && (catalogue[i].parameter || !applies(i)))
			continue;
		probe = &report->probes[report->nr_probes++];
		snprintf(probe->name, sizeof(probe->name), "%s", catalogue[i].name);
		probe->live = probes->programs[i].skel && !error;
		probe->rests = probe->live && !probes->programs[i].link;
		for (__u32 cpu = 0; cpu < sched->rodata->settings.layout.nr_cpu_ids; cpu++)
			probe->runs += sched->bss->hot.cpus[cpu].own.probe_runs[i];
		if (error)
			snprintf(probe->why_not, sizeof(probe->why_not), "cannot attach to %s: %s",
				 catalogue[i].hook, strerror(-error));
		else if (!probe->live)
			snprintf(probe->why_not, sizeof(probe->why_not), "%s",
				 is_switched_on(sched, i) ? "no VM is running" : "switched off");
	}
}
