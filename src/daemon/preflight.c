// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/preflight.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "host/kernel.h"
#include "stats/snapshot.h"

#define UNLOAD_PATIENCE_MS 3000
#define UNLOAD_POLL_US 20000

/* After a quick restart, the kernel may still be unloading our predecessor. */
static struct sched_ext_state settled_sched_ext(const char *root)
{
	int64_t deadline_ms = clock_now_ms() + UNLOAD_PATIENCE_MS;

	for (;;) {
		struct sched_ext_state scx = kernel_sched_ext(root);

		if (strcmp(scx.state, "disabling") != 0 || !clock_ms_until(deadline_ms))
			return scx;
		usleep(UNLOAD_POLL_US);
	}
}

static bool check_sched_ext(const char *root)
{
	struct sched_ext_state scx = settled_sched_ext(root);

	if (strcmp(scx.state, "disabled") == 0)
		return true;

	if (strcmp(scx.state, SCHED_EXT_UNAVAILABLE) == 0)
		log_error("this kernel has no sched_ext: /sys/kernel/sched_ext is missing. "
			  "Boot one built with CONFIG_SCHED_CLASS_EXT=y; on Debian, "
			  "take it from trixie-backports.");
	else if (strcmp(scx.scheduler, SCHEDULER_NAME) == 0)
		log_error("another scheduler is loaded: kvmsched is already running. "
			  "Stop it first; 'kvmsched status' gives its pid.");
	else
		log_error("another scheduler is loaded: %s. Stop it first; the kernel runs only "
			  "one at a time.",
			  scx.scheduler[0] ? scx.scheduler : "its name is not known yet");
	return false;
}

static bool check_btf(const char *root)
{
	if (kernel_has_btf(root))
		return true;
	log_error("this kernel has no BTF: /sys/kernel/btf/vmlinux is missing. "
		  "Boot one built with CONFIG_DEBUG_INFO_BTF=y.");
	return false;
}

static bool check_privilege(const char *root)
{
	if (kernel_permits_bpf(root))
		return true;
	log_error("no privilege to load a scheduler, which takes CAP_BPF and CAP_PERFMON. "
		  "Run as root.");
	return false;
}

static bool check_isolation(const char *root)
{
	char cpus[256];

	if (!kernel_isolates_cpus(root, cpus, sizeof(cpus)))
		return true;
	log_error("isolcpus= isolates CPUs %s, and the kernel then refuses sched_ext. "
		  "Boot without it, and set CPUs aside with cpusets instead.",
		  cpus);
	return false;
}

static bool check_core_sched(const char *root)
{
	if (!kernel_smt_is_active(root) || !kernel_has_core_sched(root))
		return true;
	log_error("SMT is active and the kernel has core scheduling (CONFIG_SCHED_CORE), which "
		  "together with sched_ext has hung hosts. Turn SMT off, boot a kernel without "
		  "that option, or accept the risk with --allow-core-sched.");
	return false;
}

bool preflight_passes(const char *root, bool allow_core_sched)
{
	/* All of them, so that one reboot can put everything right. */
	bool passes = check_sched_ext(root);

	passes &= check_privilege(root);
	passes &= check_isolation(root);
	passes &= check_btf(root) && (allow_core_sched || check_core_sched(root));
	return passes;
}
