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

static const struct {
	const char *name; /* of the BPF program too */
	const char *hook;
	unsigned int needs;
	const char *parameter; /* of a module, without which the hook is not in use */
	bool needs_apic;
} catalogue[NR_PROBES] = {
	[PROBE_SPIN] = { "spin", "kvm_vcpu_on_spin", .needs = 0 },
	[PROBE_IPI] = { "ipi", "kvm_apic_accept_irq", MECHANISM_BIT(MECHANISM_IPI),
			.needs_apic = true },
	[PROBE_AVIC] = { "avic", "kvm_apicv_accept_irq", MECHANISM_BIT(MECHANISM_IPI),
			 .needs_apic = true },
	[PROBE_HALT] = { "halt", HALT_HOOK, .needs = 0 },
	[PROBE_TDX] = { "tdx", "kvm_emulate_halt_noskip",
			.parameter = "/sys/module/kvm_intel/parameters/tdx" },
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

/* Loads a set of probes together. A link keeps its program loaded. */
static int attach_set(struct scx_probes *probes, const struct sched_bpf *sched, unsigned int set)
{
	struct probes_bpf *skel = probes_bpf__open();
	struct bpf_program *programs[NR_PROBES] = {};
	int err = skel ? 0 : -errno;

	scx_forget_refusal();
	if (skel)
		skel->rodata->settings = sched->rodata->settings;
	for (int i = 0; skel && i < NR_PROBES; i++) {
		programs[i] = bpf_object__find_program_by_name(skel->obj, catalogue[i].name);
		bpf_program__set_autoload(programs[i], set >> i & 1);
	}
	if (skel)
		err = share_maps(skel, sched) ?: probes_bpf__load(skel);
	for (int i = 0; i < NR_PROBES; i++) {
		if (!(set >> i & 1))
			continue;
		probes->links[i] = err ? NULL : bpf_program__attach(programs[i]);
		probes->errors[i] = probes->links[i] ? 0 : err ?: -errno;
	}
	if (!err)
		scx_log_verified(skel->obj);
	probes_bpf__destroy(skel);
	return err;
}

static void attach_all(struct scx_probes *probes, const struct sched_bpf *sched)
{
	unsigned int set = 0;
	bool together;

	for (int i = 0; i < NR_PROBES; i++)
		set |= (is_switched_on(sched, i) && applies(i)) << i;
	together = attach_set(probes, sched, set) == 0;
	for (int i = 0; i < NR_PROBES; i++) {
		if (!together && set >> i & 1)
			attach_set(probes, sched, 1U << i);
		if (probes->errors[i])
			log_warning("going on without the %s probe: cannot attach to %s: %s",
				    catalogue[i].name, catalogue[i].hook,
				    scx_refusal(probes->errors[i]));
	}
}

void scx_probes_detach(struct scx_probes *probes)
{
	for (int i = 0; i < NR_PROBES; i++)
		bpf_link__destroy(probes->links[i]);
	*probes = (struct scx_probes){ 0 };
}

void scx_probes_want(struct scx_probes *probes, const struct sched_bpf *sched, bool wanted)
{
	if (wanted && !probes->stay_until_ns) {
		const int64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		int64_t cost_ns;

		attach_all(probes, sched);
		cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
		probes->stay_until_ns = clock_now_ns() + lesser(STAY_FACTOR * cost_ns, STAY_MAX_NS);
	} else if (!wanted && clock_now_ns() >= probes->stay_until_ns) {
		scx_probes_detach(probes);
	}
}

void scx_probes_report(const struct scx_probes *probes, const struct sched_bpf *sched,
		       struct sched_report *report)
{
	for (int i = 0; i < NR_PROBES; i++) {
		struct sched_probe *probe;

		if (!probes->links[i] && !probes->errors[i] &&
		    (catalogue[i].parameter || !applies(i)))
			continue;
		probe = &report->probes[report->nr_probes++];
		snprintf(probe->name, sizeof(probe->name), "%s", catalogue[i].name);
		probe->live = probes->links[i];
		for (__u32 cpu = 0; cpu < sched->rodata->settings.layout.nr_cpu_ids; cpu++)
			probe->runs += sched->bss->hot.cpus[cpu].own.probe_runs[i];
		if (probes->errors[i])
			snprintf(probe->why_not, sizeof(probe->why_not), "cannot attach to %s: %s",
				 catalogue[i].hook, strerror(-probes->errors[i]));
		else if (!probe->live)
			snprintf(probe->why_not, sizeof(probe->why_not), "%s",
				 is_switched_on(sched, i) ? "no VM is running" : "switched off");
	}
}
