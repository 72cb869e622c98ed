/* SPDX-License-Identifier: GPL-2.0-only */
#include "backend/scx_load.h"

#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "backend/places.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/log.h"

/* Have every task pass through ops.enqueue. Older kernels lack the last, and do so anyway. */
static const char *const ops_flags[] = {
	"SCX_OPS_ENQ_LAST",
	"SCX_OPS_ENQ_EXITING",
	"SCX_OPS_ENQ_MIGRATION_DISABLED",
};

static int relay_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0)));

static int relay_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
	AUTO_FREE char *text = NULL;
	char *rest;

	if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0)
		return 0;
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		log_warning("%s", line);
	return 0;
}

static int read_ops_flags(__u64 *ret)
{
	struct btf *btf = btf__load_vmlinux_btf();
	const struct btf_type *type;
	__u64 flags = 0;
	int id;

	if (!btf)
		return -errno;
	id = btf__find_by_name(btf, "scx_ops_flags");
	type = id > 0 ? btf__type_by_id(btf, id) : NULL;
	for (int i = 0; type && i < btf_vlen(type); i++) {
		bool wide = btf_is_enum64(type);
		const char *name = btf__name_by_offset(btf, wide ? btf_enum64(type)[i].name_off
								 : btf_enum(type)[i].name_off);

		for (size_t j = 0; j < ARRAY_SIZE(ops_flags); j++) {
			if (strcmp(name, ops_flags[j]) == 0)
				flags |= wide ? btf_enum64_value(&btf_enum64(type)[i])
					      : (__u32)btf_enum(type)[i].val;
		}
	}
	btf__free(btf);
	if (!flags)
		return -EOPNOTSUPP;
	*ret = flags;
	return 0;
}

/* Only newer bpftools give the skeleton a typed view of the ops. */
static int set_ops_member(struct sched_bpf *skel, const char *name, __u64 value)
{
	const struct btf *btf = bpf_object__btf(skel->obj);
	const struct btf_type *type =
		btf__type_by_id(btf, btf__find_by_name_kind(btf, "sched_ext_ops", BTF_KIND_STRUCT));
	size_t size;
	char *ops = (char *)bpf_map__initial_value(scx_ops_map(skel), &size);

	for (int i = 0; ops && type && i < btf_vlen(type); i++) {
		if (strcmp(btf__name_by_offset(btf, btf_members(type)[i].name_off), name) == 0) {
			memcpy(ops + btf_member_bit_offset(type, i) / 8, &value, sizeof(value));
			return 0;
		}
	}
	return -ENOENT;
}

static int configure_ops(struct sched_bpf *skel)
{
	unsigned int hotplug_seq;
	__u64 flags = 0;
	int err;

	err = file_read_number(AT_FDCWD, "/sys/kernel/sched_ext/hotplug_seq", &hotplug_seq) ?:
		      read_ops_flags(&flags) ?:
		      set_ops_member(skel, "hotplug_seq", hotplug_seq) ?:
		      set_ops_member(skel, "flags", flags);
	if (err)
		log_error("cannot learn this kernel's sched_ext interface: %s", strerror(-err));
	return err;
}

static int configure_host(struct settings *settings)
{
	AUTO(topology_free) struct topology topology = {};
	struct timespec tick;
	int err = topology_read("/", &topology);

	if (err) {
		log_error("cannot read the CPU topology: %s", strerror(-err));
		return err;
	}
	err = places_from_topology(&topology, settings);
	if (err) {
		log_error("this host has CPUs numbered %d or higher, which is past the limit",
			  MAX_CPUS);
		return err;
	}
	/* The coarse clock moves once a tick. */
	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	settings->tick_ns = tick.tv_nsec;
	return 0;
}

int scx_load(const struct backend_settings *settings, struct sched_bpf **ret)
{
	struct sched_bpf *skel;
	int err;

	libbpf_set_print(relay_libbpf);
	skel = sched_bpf__open();
	if (!skel) {
		err = -errno;
		log_error("cannot open the BPF scheduler: %s", strerror(-err));
		return err;
	}
	skel->rodata->settings.mechanisms = settings->mechanisms;
	skel->rodata->settings.terms = settings->terms;

	/* In this order, a CPU that comes or goes meanwhile makes the kernel ask for a reload. */
	err = configure_ops(skel) ?: configure_host(&skel->rodata->settings);
	if (!err) {
		err = sched_bpf__load(skel);
		if (err)
			log_error("the kernel refused the BPF scheduler: %s", strerror(-err));
	}
	if (err) {
		sched_bpf__destroy(skel);
		return err;
	}
	*ret = skel;
	return 0;
}
