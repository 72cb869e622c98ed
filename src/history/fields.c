// SPDX-License-Identifier: GPL-2.0-only
#include "history/fields.h"

#include "stats/snapshot.h"

#define FIELD_OF_KIND(owner, name, type, member, kind) \
	{ name,                                        \
	  FIELD_##type,                                \
	  offsetof(struct owner, member),              \
	  sizeof(((struct owner *)0)->member),         \
	  0,                                           \
	  NULL,                                        \
	  REDACT_##kind }
#define FIELD(owner, name, type, member) FIELD_OF_KIND(owner, name, type, member, TEXT)
#define LIST(owner, member, fields)             \
	{ #member,                              \
	  FIELD_LIST,                           \
	  offsetof(struct owner, member),       \
	  sizeof(*((struct owner *)0)->member), \
	  offsetof(struct owner, nr_##member),  \
	  fields,                               \
	  REDACT_NEVER }

static const struct field thread_fields[] = {
	FIELD(snapshot_thread, "tid", NUMBER, tid),
	FIELD(snapshot_thread, "pid", NUMBER, pid),
	FIELD_OF_KIND(snapshot_thread, "name", TEXT, name, TASK),
	FIELD(snapshot_thread, "kind", NUMBER, kind),
	FIELD(snapshot_thread, "vcpu", NUMBER, vcpu),
	FIELD(snapshot_thread, "cgroup", NUMBER, cgroup),
	FIELD(snapshot_thread, "cpus", CPUS, cpus),
	FIELD(snapshot_thread, "cpuset", CPUS, cpuset),
	FIELD(snapshot_thread, "cpu", NUMBER, look.cpu),
	FIELD(snapshot_thread, "nice", NUMBER, look.nice),
	FIELD(snapshot_thread, "runnable", NUMBER, look.runnable),
	FIELD(snapshot_thread, "realtime", NUMBER, look.realtime),
	FIELD(snapshot_thread, "moved", NUMBER, has_moved),
	FIELD(snapshot_thread, "demand", REAL, demand),
	FIELD(snapshot_thread, "withheld", REAL, withheld),
	FIELD(snapshot_thread, "company", REAL, company),
	FIELD(snapshot_thread, "figures", FIGURES, figures),
	{ 0 },
};

static const struct field vcpu_fields[] = {
	FIELD(snapshot_vcpu, "index", NUMBER, index),
	FIELD(snapshot_vcpu, "tid", NUMBER, tid),
	{ 0 },
};

static const struct field cgroup_fields[] = {
	FIELD_OF_KIND(snapshot_cgroup, "path", STRING, path, CGROUP),
	FIELD(snapshot_cgroup, "parent", NUMBER, parent),
	FIELD(snapshot_cgroup, "weight", NUMBER, weight),
	FIELD(snapshot_cgroup, "quota_us", NUMBER, quota_us),
	FIELD(snapshot_cgroup, "period_us", NUMBER, period_us),
	FIELD(snapshot_cgroup, "idle", NUMBER, is_idle),
	FIELD(snapshot_cgroup, "throttled", REAL, throttled),
	{ 0 },
};

static const struct field vm_fields[] = {
	FIELD(snapshot_vm, "pid", NUMBER, pid),
	FIELD_OF_KIND(snapshot_vm, "name", TEXT, identity.name, VM),
	FIELD_OF_KIND(snapshot_vm, "vmm", TEXT, identity.vmm, TASK),
	FIELD_OF_KIND(snapshot_vm, "id", TEXT, identity.id, ID),
	FIELD_OF_KIND(snapshot_vm, "uuid", TEXT, identity.uuid, ID),
	FIELD(snapshot_vm, "title", TEXT, identity.title),
	FIELD(snapshot_vm, "tags", TAGS, tags),
	FIELD(snapshot_vm, "manager", NUMBER, identity.manager),
	FIELD(snapshot_vm, "asked_for_kvm", NUMBER, identity.asked_for_kvm),
	FIELD(snapshot_vm, "halts_in_guest", NUMBER, identity.halts_in_guest),
	FIELD(snapshot_vm, "emulated", NUMBER, emulated),
	FIELD(snapshot_vm, "passthrough", NUMBER, has_device),
	FIELD(snapshot_vm, "memory_bytes", NUMBER, memory_bytes),
	FIELD(snapshot_vm, "faults", REAL, paging.faults),
	FIELD(snapshot_vm, "has_faults", NUMBER, paging.has_faults),
	FIELD_OF_KIND(snapshot_vm, "memory_cgroup", TEXT, paging.limit_cgroup, CGROUP),
	FIELD_OF_KIND(snapshot_vm, "memory_file", TEXT, paging.limit_file, NEVER),
	FIELD(snapshot_vm, "memory_limit", NUMBER, paging.limit_bytes),
	FIELD(snapshot_vm, "cgroup_v1", NUMBER, cgroup_v1),
	FIELD(snapshot_vm, "cgroups_unreadable", NUMBER, cgroups_unreadable),
	FIELD(snapshot_vm, "unknown_vcpus", NUMBER, nr_unknown_vcpus),
	FIELD(snapshot_vm, "figures", FIGURES, figures),
	LIST(snapshot_vm, vcpus, vcpu_fields),
	LIST(snapshot_vm, threads, thread_fields),
	LIST(snapshot_vm, cgroups, cgroup_fields),
	{ 0 },
};

static const struct field cpu_fields[] = {
	FIELD(snapshot_cpu, "id", NUMBER, id),
	FIELD(snapshot_cpu, "busy", REAL, busy),
	FIELD(snapshot_cpu, "core", NUMBER, core),
	FIELD(snapshot_cpu, "slow", NUMBER, is_slow),
	FIELD(snapshot_cpu, "has_shares", NUMBER, has_shares),
	FIELD(snapshot_cpu, "irq", REAL, irq),
	FIELD(snapshot_cpu, "softirq", REAL, softirq),
	FIELD(snapshot_cpu, "steal", REAL, steal),
	FIELD(snapshot_cpu, "khz", NUMBER, clock.recent_khz),
	FIELD(snapshot_cpu, "base_khz", NUMBER, clock.base_khz),
	FIELD(snapshot_cpu, "top_khz", NUMBER, clock.top_khz),
	FIELD(snapshot_cpu, "hold", NUMBER, clock.hold),
	FIELD_OF_KIND(snapshot_cpu, "governor", TEXT, clock.governor, NEVER),
	{ 0 },
};

static const struct field node_fields[] = {
	FIELD(snapshot_node, "id", NUMBER, id),
	FIELD(snapshot_node, "cpus", CPUS, cpus),
	{ 0 },
};

static const struct field task_fields[] = {
	FIELD(snapshot_task, "tid", NUMBER, tid),
	FIELD(snapshot_task, "pid", NUMBER, pid),
	FIELD_OF_KIND(snapshot_task, "name", TEXT, name, TASK),
	FIELD_OF_KIND(snapshot_task, "process", TEXT, process, TASK),
	FIELD_OF_KIND(snapshot_task, "cgroup", STRING, cgroup, CGROUP),
	FIELD(snapshot_task, "cpus", CPUS, cpus),
	FIELD(snapshot_task, "cpuset", CPUS, cpuset),
	FIELD(snapshot_task, "cpu", NUMBER, cpu),
	FIELD(snapshot_task, "nice", NUMBER, nice),
	FIELD(snapshot_task, "kernel", NUMBER, kernel),
	FIELD(snapshot_task, "realtime", NUMBER, realtime),
	FIELD(snapshot_task, "in_autogroup", NUMBER, in_autogroup),
	FIELD(snapshot_task, "moved", NUMBER, has_moved),
	FIELD(snapshot_task, "run", REAL, run),
	FIELD(snapshot_task, "demand", REAL, demand),
	{ 0 },
};

static const struct field group_fields[] = {
	FIELD_OF_KIND(snapshot_group, "path", STRING, path, CGROUP),
	FIELD(snapshot_group, "weight", NUMBER, weight),
	FIELD(snapshot_group, "unseen_run", REAL, unseen_run),
	FIELD(snapshot_group, "runnable", NUMBER, nr_runnable),
	FIELD(snapshot_group, "cpus", CPUS, cpus),
	{ 0 },
};

const struct field snapshot_fields[] = {
	FIELD_OF_KIND(snapshot, "sched_ext", TEXT, sched_ext, NEVER),
	FIELD_OF_KIND(snapshot, "scheduler", TEXT, scheduler, NEVER),
	FIELD(snapshot, "online", CPUS, online),
	FIELD(snapshot, "isolated", CPUS, isolated),
	FIELD(snapshot, "vm_cpuset", CPUS, vm_cpuset),
	FIELD(snapshot, "seconds", REAL, seconds),
	FIELD(snapshot, "denied", NUMBER, nr_denied),
	FIELD(snapshot, "strays", NUMBER, nr_strays),
	FIELD(snapshot, "cgroup_v1", NUMBER, cgroup_v1),
	FIELD(snapshot, "swap_ins", REAL, swap_ins_per_s),
	FIELD(snapshot, "has_kvm", NUMBER, has_kvm),
	FIELD(snapshot, "share_by", NUMBER, kernel_share_by),
	LIST(snapshot, vms, vm_fields),
	LIST(snapshot, cpus, cpu_fields),
	LIST(snapshot, nodes, node_fields),
	LIST(snapshot, tasks, task_fields),
	LIST(snapshot, groups, group_fields),
	{ 0 },
};
