// SPDX-License-Identifier: GPL-2.0-only
#include "stats/names.h"

#include <string.h>

const char *const mechanism_names[NR_MECHANISMS] = {
	[MECHANISM_SCATTER] = "scatter", [MECHANISM_BOOST] = "boost", [MECHANISM_IPI] = "ipi",
	[MECHANISM_COSCHED] = "cosched", [MECHANISM_IO] = "io",	      [MECHANISM_HINT] = "hint",
	[MECHANISM_NUMA] = "numa",
};

const char *const role_names[NR_ROLES] = {
	[ROLE_VCPU] = "vcpu",
	[ROLE_VHOST] = "vhost",
	[ROLE_VMM] = "vmm",
};

const char *const boost_reason_names[NR_BOOST_REASONS] = {
	[BOOST_YIELD] = "yield",
	[BOOST_IPI] = "ipi",
	[BOOST_INTERRUPT] = "interrupt",
	[BOOST_KERNEL] = "kernel",
};

const char *const distance_names[NR_DISTANCES] = {
	[DISTANCE_THREAD] = "same_core",
	[DISTANCE_CORE] = "same_cache",
	[DISTANCE_CACHE] = "other_cache",
	[DISTANCE_NODE] = "other_node",
};

const char *const share_by_names[NR_SHARE_RULES] = {
	[SHARE_BY_KERNEL] = "kernel",
	[SHARE_BY_VM] = "vm",
	[SHARE_BY_VCPU] = "vcpu",
};

const char *const awaited_names[NR_AWAITED] = {
	[AWAITS_NOTHING] = "",
	[AWAITS_BOOT] = "boot",
	[AWAITS_COOKIES] = "cookies",
};

const char *const finding_names[NR_FINDINGS] = {
	[FINDING_EMULATED] = "emulated",	   [FINDING_THROTTLED] = "throttled",
	[FINDING_ISOLCPUS] = "isolcpus",	   [FINDING_PIN_OVERLAP] = "pin-overlap",
	[FINDING_OVERSIZED] = "oversized-vm",	   [FINDING_RESERVE_SHORT] = "reserve-short",
	[FINDING_CONTENDED] = "contended",	   [FINDING_STACKED] = "stacked-vcpus",
	[FINDING_IO_STARVED] = "io-starved",	   [FINDING_SPINNING] = "spinning",
	[FINDING_REMOTE_MEMORY] = "remote-memory", [FINDING_ESCAPED_WORK] = "escaped-work",
	[FINDING_HALT_POLLING] = "halt-polling",   [FINDING_PAUSE_EXITS] = "needless-pause-exits",
	[FINDING_REALTIME] = "realtime-vcpu",
};

const char *const class_names[NR_CLASSES] = {
	[CLASS_NORMAL] = "normal",
	[CLASS_LATENCY] = "latency",
	[CLASS_THROUGHPUT] = "throughput",
	[CLASS_SPARE] = "spare",
};

const char *const manager_names[NR_MANAGERS] = {
	[MANAGER_NONE] = "",
	[MANAGER_LIBVIRT] = "libvirt",
	[MANAGER_PROXMOX] = "proxmox",
	[MANAGER_KUBEVIRT] = "kubevirt",
};

const char *const thread_kind_names[NR_THREAD_KINDS] = {
	[THREAD_OTHER] = "other", [THREAD_VCPU] = "vcpu",   [THREAD_MAIN] = "main",
	[THREAD_IO] = "io",	  [THREAD_VHOST] = "vhost", [THREAD_TIMER] = "timer",
};

const char *const figure_names[NR_FIGURES] = {
	[FIGURE_RUN] = "run",
	[FIGURE_WAIT] = "wait",
	[FIGURE_WORST_WAIT] = "worst_wait",
	[FIGURE_HELD] = "held",
	[FIGURE_POLL] = "poll",
	[FIGURE_STACKED] = "stacked",
	[FIGURE_SPINS] = "spins_per_s",
	[FIGURE_BOOSTS] = "boosts_per_s",
	[FIGURE_IO_RUN] = "io_run",
	[FIGURE_IO_WAIT] = "io_wait",
	[FIGURE_REMOTE] = "remote",
	[FIGURE_MEMORY_STALL] = "memory_stall",
};

struct mechanism_list mechanism_list(unsigned int mechanisms)
{
	struct mechanism_list list = { "none" };
	char *end = list.text;

	for (int i = 0; i < NR_MECHANISMS; i++) {
		if (!(mechanisms & MECHANISM_BIT(i)))
			continue;
		if (end != list.text)
			end = stpcpy(end, ", ");
		end = stpcpy(end, mechanism_names[i]);
	}
	return list;
}

unsigned int mechanism_from_name(const char *name)
{
	for (int i = 0; i < NR_MECHANISMS; i++)
		if (strcmp(name, mechanism_names[i]) == 0)
			return MECHANISM_BIT(i);
	return 0;
}

const char *overflow_name(enum overflow overflow)
{
	static const char *const names[NR_OVERFLOWS] = {
		[OVERFLOW_VMS] = "vms",
		[OVERFLOW_VCPUS] = "vcpus",
		[OVERFLOW_GROUPS] = "groups",
	};

	return names[overflow];
}
