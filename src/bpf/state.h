/* SPDX-License-Identifier: GPL-2.0-only */
/* The scheduler's maps. The probes share them. */
#pragma once

#include "bpf/compat.h"
#include "policy/boost.h"
#include "policy/cosched.h"
#include "policy/mechanism.h"
#include "policy/overdue.h"
#include "policy/records.h"

/* A global function is verified once, not once for each path that leads to it. */
#define SUBPROG __attribute__((noinline))
#define INLINE static __always_inline __attribute__((unused))

#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))

const volatile struct settings settings;

enum task_state {
	TASK_ASLEEP,
	TASK_CHOSEN, /* by an idle CPU */
	TASK_WAITING,
	TASK_PARKED, /* held by a quota */
	TASK_RUNNING,
};

/* On what terms a task was chosen. */
enum grant {
	GRANT_TURN,
	GRANT_RELIEF = NEED_RELIEF,
	GRANT_SUDDEN = NEED_SUDDEN,
	GRANT_STARVED = NEED_STARVED,
	GRANT_PASSAGE, /* only so that it moves to this CPU's queue */
};

#define NO_CPU 0xffff

struct task {
	struct contender self;
	__u64 state_since;
	__u64 off_cpu_since;
	__u64 exec_mark; /* the kernel's count of its run time, when we last looked */
	struct role_times unbilled;
	__u64 task_group;
	__u64 refreshed_at;
	__u16 capped;  /* a bit for each level of its path that has a quota */
	__u16 metered; /* those buckets that it is draining */
	__u16 seat;    /* the CPU that it is counted on */
	__u8 depth;
	__u8 state;
	__u8 grant;
	__u8 role;
	__u8 mechanisms;
	__u8 class;
	bool dying;
	bool preempted;
	bool cut_short; /* by a task of ours that woke */
	bool boosted;
	bool follows_waker;

	/* The rest is for the threads of VMs. */
	__u64 vm_born_at;
	__u64 notifier;
	__u64 kvm_vcpu; /* 0 unless it is a vCPU */
	__u64 last_ran_at;
	struct spin spin;
	struct contact contact;
	__u64 unbilled_spins;
	__u64 unbilled_ipis;
	struct backoff backoff;
	__u32 vcpu_id;
	__u32 last_receiver; /* of its IPIs */
	__u32 scan_cursor;
	__u32 terms_serial;
	struct range home;
	__u16 vcpu_index;
	__u8 nr_refreshes;
	bool hinted;
};

struct pick {
	struct contender best;
	struct contender neediest;
	__u32 need;
	__u32 nr_waiting;
	__u32 nr_seen;
	__u32 head_tid;
};

struct invitation {
	__u32 tid;
	__u32 from;
};

/* Written under the CPU's run queue lock, but for the requests; read by anyone, as a hint. */
struct cpu {
	struct contender current; /* tid 0 while the CPU runs no task of ours */
	__u64 settled_at;	  /* the current task is charged up to here */
	__u64 picked_at;
	__u64 woken_at; /* when the current task began to run, if it had slept */
	__u64 surveyed_at;
	__u64 edge_key; /* of the last task in the window */
	__u64 relief_spent_until;
	__u64 unpark_at;
	__u64 alarm_at;
	__u64 rang_for; /* the unpark_at of which it was last reminded */
	__u64 poll_checked_at;
	__u64 load_at;
	__u64 busy_ns; /* since then */
	bool solo;     /* its slice runs past the turn */
	__u32 load;
	__u32 nr_offered; /* On the stack, the verifier would follow it through every value. */
	/* Requests. */
	struct invitation invitation;
	__u64 called_by;   /* a VM whose window has opened */
	__u32 unparks_for; /* another CPU, plus one, whose parked tasks are overdue */
	bool has_boosted;  /* which may lie beyond the window */
	bool polling;
	/* For the enqueue of the task that is leaving. */
	bool steps_aside;
	bool interlude;

	struct pick pick;
	struct pick remote_pick;
} __attribute__((aligned(64)));

/* A cgroup of the CPU controller, at the index of its id in the kernel. */
struct group {
	__u64 usage;
	__u64 high_mark;
	__u64 weight;
	__u64 serial; /* ids are reused */
	__u64 closed_until;
	struct quota quota; /* all 0 for none */
} __attribute__((aligned(64)));

struct host {
	__u64 crowded[BITMAP_WORDS(MAX_CPUS)]; /* CPUs that may have tasks waiting */
};

#define MAP(name, kind, key_type, value_type, size, flags) \
	struct {                                           \
		__uint(type, BPF_MAP_TYPE_##kind);         \
		__type(key, key_type);                     \
		__type(value, value_type);                 \
		__uint(max_entries, size);                 \
		__uint(map_flags, flags);                  \
	} name SEC(".maps")

/* Only an array that can be mapped starts on a cache line. */
MAP(cpus, ARRAY, __u32, struct cpu, MAX_CPUS, BPF_F_MMAPABLE);
MAP(groups, ARRAY, __u32, struct group, MAX_GROUPS, BPF_F_MMAPABLE);
MAP(hosts, ARRAY, __u32, struct host, 1, BPF_F_MMAPABLE);
MAP(tasks, TASK_STORAGE, int, struct task, 0, BPF_F_NO_PREALLOC);
MAP(vms, HASH, __u64, struct vm, MAX_VMS, BPF_F_NO_PREALLOC);
MAP(vcpus, HASH, struct vcpu_key, struct vcpu, 64 * MAX_VMS, BPF_F_NO_PREALLOC);

INLINE struct cpu *cpu_of(__u32 cpu)
{
	return bpf_map_lookup_elem(&cpus, &cpu);
}

INLINE struct group *group_of(__u32 id)
{
	return bpf_map_lookup_elem(&groups, &id);
}

INLINE struct host *host_state(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&hosts, &zero);
}

INLINE struct task *task_of(struct task_struct *p)
{
	return bpf_task_storage_get(&tasks, p, NULL, 0);
}

INLINE struct vm *vm_at(__u64 key)
{
	return key ? bpf_map_lookup_elem(&vms, &key) : NULL;
}

INLINE struct vm *vm_of(const struct task *t)
{
	struct vm *vm = vm_at(t->self.claim.vm);

	return vm && vm->born_at == t->vm_born_at ? vm : NULL;
}

/* NULL for the other threads of a VM too. */
INLINE struct vm *vm_of_vcpu(const struct task *t)
{
	return t->kvm_vcpu ? vm_of(t) : NULL;
}

INLINE struct vcpu *vcpu_of(__u64 vm, __u32 id)
{
	struct vcpu_key key = { vm, id };

	return bpf_map_lookup_elem(&vcpus, &key);
}

INLINE bool enabled(const struct task *t, enum mechanism mechanism)
{
	return settings.mechanisms & t->mechanisms & MECHANISM_BIT(mechanism);
}

/* Keeps the compiler from moving a bound to where the verifier does not see it. */
INLINE __u64 bounded(__u64 index, __u64 power_of_two)
{
	barrier_var(index);
	return index & (power_of_two - 1);
}

INLINE struct place place_of(__u32 cpu)
{
	const volatile struct place *place = &settings.places[bounded(cpu, MAX_CPUS)];

	return (struct place){ { place->cache.first, place->cache.count },
			       { place->node.first, place->node.count },
			       place->rank,
			       place->nr_cpus,
			       place->thread };
}

/* The nth nearest CPU, for n below settings.nr_cpus. */
SUBPROG __u32 nearby_cpu(__u32 cpu, __u32 n)
{
	struct place place = place_of(cpu);

	return settings.cpu_of_rank[bounded(nearby_rank(&place, n), MAX_CPUS)];
}

INLINE __u32 cpu_words(void)
{
	return (settings.nr_cpu_ids + 63) / 64;
}
