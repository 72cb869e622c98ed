/* SPDX-License-Identifier: GPL-2.0-only */
#include "backend/scx/load.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "backend/scx/complaints.h"
#include "backend/scx/guard.h"
#include "backend/scx/places.h"
#include "backend/scx/tracer.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/log.h"
#include "host/btf.h"

/* Have every task pass through ops.enqueue. Older kernels lack the last, and do so anyway. */
static const char *const ops_flags[] = {
	"SCX_OPS_ENQ_LAST",
	"SCX_OPS_ENQ_EXITING",
	"SCX_OPS_ENQ_MIGRATION_DISABLED",
};

struct features {
	__u64 ops_flags;
	bool pins_pages;
};

static int read_features(struct features *ret)
{
	struct btf *btf = btf__load_vmlinux_btf();

	if (!btf)
		return -errno;
	for (size_t i = 0; i < ARRAY_SIZE(ops_flags); i++)
		ret->ops_flags |= btf_enumerator(btf, "scx_ops_flags", ops_flags[i]);
	/* Before 7.1, a wake-up that is in flight at an unload makes the next scheduler warn. */
	if (btf_enumerator(btf, "scx_enq_flags", "SCX_ENQ_IMMED"))
		ret->ops_flags |=
			btf_enumerator(btf, "scx_ops_flags", "SCX_OPS_ALLOW_QUEUED_WAKEUP");
	ret->pins_pages = btf_enumerator(btf, "btf_field_type", "BPF_UPTR");
	btf__free(btf);
	return ret->ops_flags ? 0 : -EOPNOTSUPP;
}

/* Only newer bpftools give the skeleton a typed view of the ops. */
static int set_ops_member(struct sched_bpf *skel, const char *name, __u64 value)
{
	const int offset = btf_find_member(bpf_object__btf(skel->obj), "sched_ext_ops", name);
	size_t size;
	char *ops = (char *)bpf_map__initial_value(scx_ops_map(skel), &size);

	if (!ops || offset < 0)
		return -ENOENT;
	memcpy(ops + offset, &value, sizeof(value));
	return 0;
}

static int configure_ops(struct sched_bpf *skel, struct features *features)
{
	unsigned int hotplug_seq;
	int err;

	err = file_read_number(AT_FDCWD, "/sys/kernel/sched_ext/hotplug_seq", &hotplug_seq) ?:
		      read_features(features) ?:
		      set_ops_member(skel, "hotplug_seq", hotplug_seq) ?:
		      set_ops_member(skel, "flags", features->ops_flags);
	if (err)
		log_error("cannot learn this kernel's sched_ext interface: %s", strerror(-err));
	return err;
}

static int configure_hints(struct sched_bpf *skel, enum hint_role role, bool pins_pages)
{
	static const char lack[] =
		"BPF cannot pin a user's page in this kernel; it can from 6.13 on";

	if (role == HINT_READER && !pins_pages) {
		log_error("this kernel is too old to read hints: %s", lack);
		return -EOPNOTSUPP;
	}
	if (role == HINT_WRITER && !pins_pages) {
		log_warning("going on without the hint mechanism: %s", lack);
		role = HINT_NO_ROLE;
	}
	skel->rodata->settings.hint_role = role;
	return bpf_map__set_autocreate(skel->maps.hint_pages, role != HINT_NO_ROLE);
}

static int configure_host(struct settings *settings)
{
	AUTO(topology_free) struct topology topology = {};
	int err = topology_read("/", &topology);

	if (err) {
		log_error("cannot read the CPU topology: %s", strerror(-err));
		return err;
	}
	err = places_from_topology(&topology, &settings->layout);
	if (err) {
		log_error("this host is past a limit: it has CPUs numbered %d or higher, or more "
			  "than %d NUMA nodes, where each further 64 CPUs of a node count as one "
			  "more",
			  MAX_CPUS, MAX_DOMAINS);
		return err;
	}
	return 0;
}

/* A callback that is there costs a call at every tick. */
static int configure_tick(struct sched_bpf *skel)
{
	if (skel->rodata->settings.layout.has_nohz_full)
		return 0;
	return set_ops_member(skel, "tick", 0)
		       ?: bpf_program__set_autoload(skel->progs.kvmsched_tick, false);
}

static int configure_guard(struct sched_bpf *skel, enum guard guard)
{
	if (guard == GUARD_NEEDLESS)
		return 0;
	skel->rodata->settings.is_guarded = true;
	return bpf_map__reuse_fd(skel->maps.presence, scx_guard_presence_fd());
}

static int configure_nodes(struct sched_bpf *skel)
{
	return bpf_map__set_autocreate(skel->maps.memory_of_pid,
				       skel->rodata->settings.layout.has_nodes);
}

static int configure_trace(struct sched_bpf *skel)
{
	skel->rodata->settings.traces = scx_tracer_dir();
	return bpf_map__set_autocreate(skel->maps.trace_ring, skel->rodata->settings.traces);
}

void scx_log_verified(const struct bpf_object *object)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, object) {
		struct bpf_prog_info info = { 0 };
		__u32 size = sizeof(info);

		if (bpf_prog_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
			log_debug("verified %u instructions of %s", info.verified_insns,
				  bpf_program__name(program));
	}
}

int scx_load(const struct backend_settings *settings, enum hint_role role, struct sched_bpf **ret)
{
	struct features features = { 0 };
	struct sched_bpf *skel;
	int err;

	scx_forget_refusal();
	skel = sched_bpf__open();
	if (!skel) {
		err = -errno;
		log_error("cannot open the BPF scheduler: %s", scx_refusal(err));
		return err;
	}
	skel->rodata->settings.mechanisms = settings->mechanisms;
	skel->rodata->settings.terms = settings->terms;
	skel->rodata->settings.share_by = settings->share_by;
	skel->rodata->settings.hides_ipis = settings->hides_ipis;

	/* In this order, a CPU that comes or goes meanwhile makes the kernel ask for a reload. */
	err = configure_ops(skel, &features) ?: configure_host(&skel->rodata->settings) ?: configure_hints(skel, role, features.pins_pages);
	if (!err) {
		err = bpf_map__set_max_entries(skel->maps.plans,
					       skel->rodata->settings.layout.nr_domains)
			      ?: configure_tick(skel) ?: configure_nodes(skel) ?: configure_trace(skel) ?: configure_guard(skel, settings->guard) ?: sched_bpf__load(skel);
		if (err)
			log_error("the kernel refused the BPF scheduler: %s", scx_refusal(err));
	}
	if (err) {
		sched_bpf__destroy(skel);
		return err;
	}
	scx_log_verified(skel->obj);
	*ret = skel;
	return 0;
}
