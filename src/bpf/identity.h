/* SPDX-License-Identifier: GPL-2.0-only */
/* Learns from KVM which threads are vCPUs, and which other threads work for the same VM. */
#pragma once

#include "bpf/groups.h"
#include "bpf/memory.h"
#include "bpf/stop.h"
#include "sched/facts.h"

/* A vCPU's thread hardly ever changes its VM, so only one refresh in so many asks KVM again. */
#define READOPT_EVERY 32

MAP(vm_of_mm, HASH, __u64, __u64, MAX_VMS, BPF_F_NO_PREALLOC);
MAP(terms_of_pid, HASH, __u32, struct terms, MAX_VMS, BPF_F_NO_PREALLOC);

static const struct vm blank_vm;

/* What we need of a task_struct, which a global function cannot be given. */
struct traits {
	__u64 mm;
	__u32 pid;
	bool kernel;
	bool vhost;
};

INLINE struct traits traits_of(struct task_struct *p)
{
	char comm[sizeof("vhost-")] = {};

	__builtin_memcpy(comm, p->comm, sizeof(comm) - 1);
	return (struct traits){
		.mm = (__u64)BPF_CORE_READ(p, mm),
		.pid = p->tgid,
		.kernel = p->flags & PF_KTHREAD,
		.vhost = !bpf_strncmp(comm, sizeof(comm), "vhost-"),
	};
}

INLINE void vm_join(struct task *t, __u64 key, struct vm *vm, enum thread_role role)
{
	__u32 pid = vm->pid;
	const struct terms *own = bpf_map_lookup_elem(&terms_of_pid, &pid);
	struct terms terms = own ? *own : (struct terms){ .opted_out = settings.terms.opted_out };

	t->facts.vm = key;
	t->facts.vm_born_at = vm->born_at;
	t->facts.role = role;
	facts_take_terms(t, vm, &terms, memory_domains(pid, WHOLE_PROCESS));
	if (role == ROLE_VCPU)
		t->facts.hinted =
			settings.hint_role == HINT_WRITER && !terms.opted_out && env_hint_page(pid);
}

INLINE void vm_part(struct task *t)
{
	t->facts.vm = t->facts.mechanisms = t->facts.memory = t->facts.reserve = 0;
	t->facts.whole_cores = t->facts.limited = false;
}

INLINE void vm_forget(__u64 key, const struct vm *vm)
{
	__u64 mm = vm->mm, *owner = bpf_map_lookup_elem(&vm_of_mm, &mm);

	if (owner && *owner == key)
		bpf_map_delete_elem(&vm_of_mm, &mm);
	if (!bpf_map_delete_elem(&vms, &key))
		__sync_fetch_and_add(&nr_vms, -1);
	notify();
}

/* For a task that is not waiting. A VM lasts as long as one of its vCPU threads. */
SUBPROG int vm_leave(struct thread *thread NONNULL)
{
	struct task *t = &thread->task;
	struct vcpu_key key = { t->facts.vm, t->facts.vcpu_id };
	struct vcpu *vcpu = t->facts.is_vcpu ? bpf_map_lookup_elem(&vcpus, &key) : NULL;
	struct vm *vm = vm_of_vcpu(t);

	facts_detach(t);
	if (vcpu && vcpu->tid == t->tid) {
		bpf_map_delete_elem(&vcpus, &key);
		notify_quietly();
	}
	if (vm && __sync_fetch_and_add(&vm->nr_vcpus, -1) == 1)
		vm_forget(key.vm, vm);
	vm_part(t);
	thread->kvm_vcpu = t->facts.turn_us = t->facts.baseline = 0;
	t->facts.vm_class = CLASS_NORMAL;
	t->facts.is_vcpu = t->facts.hinted = false;
	return 0;
}

/* NULL while another CPU is still setting it up, or for want of memory: we will be back. */
INLINE struct vm *vm_find_or_add(__u64 key, const struct traits *traits, __u64 now)
{
	struct vm *vm = env_vm(key);
	long err;

	/* Threads can outlive their VM, and another process's VM can then get its address. */
	if (vm && vm->born_at && vm->pid != traits->pid && vm->mm != traits->mm)
		vm_forget(key, vm);
	else if (vm)
		return vm->born_at ? vm : NULL;
	err = bpf_map_update_elem(&vms, &key, &blank_vm, BPF_NOEXIST);
	if (err == -E2BIG)
		notify_overflow(OVERFLOW_VMS);
	vm = err ? NULL : env_vm(key);
	if (!vm)
		return NULL;
	vm->mm = traits->mm;
	vm->pid = traits->pid;
	__sync_lock_test_and_set(&vm->born_at, now);
	__sync_fetch_and_add(&nr_vms, 1);
	notify();
	return vm;
}

INLINE bool vcpu_register(struct task *t, struct kvm_vcpu *kvm_vcpu, const struct vcpu_key *key)
{
	struct vcpu vcpu = { .tid = t->tid, .index = BPF_CORE_READ(kvm_vcpu, vcpu_idx) };
	long err =
		key->id < MAX_VCPU_IDS ? bpf_map_update_elem(&vcpus, key, &vcpu, BPF_ANY) : -E2BIG;

	if (err == -E2BIG)
		notify_overflow(OVERFLOW_VCPUS);
	return !err;
}

/* For a task that is not waiting, with its notifier fresh. Returns false to be called again. */
SUBPROG bool vcpu_adopt(struct thread *thread NONNULL, const struct traits *traits NONNULL,
			__u64 now)
{
	struct kvm_vcpu *kvm_vcpu = kvm_vcpu_of_notifier(thread->notifier);
	struct vcpu_key key = { (__u64)BPF_CORE_READ(kvm_vcpu, kvm),
				(__u32)BPF_CORE_READ(kvm_vcpu, vcpu_id) };
	struct task *t = &thread->task;
	struct vm *vm = vm_of_vcpu(t);

	/* The VMM's other threads hold a vCPU too, to read or set its state. */
	if (!BPF_CORE_READ(kvm_vcpu, wants_to_run))
		return false;
	if (!vm || t->facts.vm != key.vm || t->facts.vcpu_id != key.id) {
		vm_leave(thread);
		if (!vcpu_register(t, kvm_vcpu, &key))
			return false;
		vm = vm_find_or_add(key.vm, traits, now);
		if (!vm) {
			bpf_map_delete_elem(&vcpus, &key);
			return false;
		}
		__sync_fetch_and_add(&vm->nr_vcpus, 1);
		notify_quietly();
	}
	if (vm->id_limit <= key.id)
		vm->id_limit = key.id + 1;
	if (!bpf_map_lookup_elem(&vm_of_mm, &vm->mm))
		bpf_map_update_elem(&vm_of_mm, &vm->mm, &key.vm, BPF_NOEXIST);
	thread->kvm_vcpu = (__u64)kvm_vcpu;
	t->facts.is_vcpu = true;
	t->facts.vcpu_id = key.id;
	t->facts.vcpu_index = BPF_CORE_READ(kvm_vcpu, vcpu_idx);
	vm_join(t, key.vm, vm, ROLE_VCPU);
	memory_refresh_vcpu(t, vm->pid);
	trace_thread(t);
	return true;
}

/* One load and one comparison, unless the thread has begun to run a vCPU. */
INLINE void vcpu_recognise(struct task_struct *p, struct thread *thread, __u64 now)
{
	struct traits traits;

	if (!kvm_is_known() || !p->preempt_notifiers.first ||
	    (__u64)p->preempt_notifiers.first == thread->notifier)
		return;
	thread->notifier = (__u64)p->preempt_notifiers.first;
	traits = traits_of(p);
	if (!vcpu_adopt(thread, &traits, now))
		thread->notifier = 0;
}

/* For a task that wakes. A vCPU's terms may have changed while it slept. */
INLINE void vcpu_catch_up(struct task_struct *p, struct thread *thread, __u64 now)
{
	if (!thread->notifier && thread->task.facts.is_vcpu &&
	    thread->task.place.state == TASK_ASLEEP)
		vcpu_recognise(p, thread, now);
}

/* A vhost worker has its owner's address space, even where it is a kernel thread. */
SUBPROG int helper_adopt(struct task *t NONNULL, const struct traits *traits NONNULL)
{
	__u64 mm = traits->mm, *found = bpf_map_lookup_elem(&vm_of_mm, &mm);
	__u64 key = found && (traits->vhost || !traits->kernel) ? *found : 0;
	struct vm *vm = env_vm(key);

	if (t->facts.vm && (!vm || vm->born_at != t->facts.vm_born_at)) {
		facts_detach(t);
		vm_part(t);
	}
	if (vm)
		vm_join(t, key, vm, traits->vhost ? ROLE_VHOST : ROLE_VMM);
	return 0;
}

/* Each level is worth a quarter more. The kernel's figure for sched_ext is too coarse at the end.
 */
SUBPROG __u32 weight_of_nice(int nice)
{
	__u64 weight = NICE_0_WEIGHT << 16;
	int level;

	bpf_for(level, 0, nice < 0 ? -nice : nice)
		weight = nice < 0 ? weight * 5 / 4 : weight * 4 / 5;
	return (weight + (1 << 15)) >> 16;
}

INLINE void read_cookie(const struct task_struct *p, struct task *t)
{
	if (LAYOUT.has_smt && bpf_core_field_exists(p->core_cookie) &&
	    t->facts.cookie != p->core_cookie) {
		t->facts.cookie = p->core_cookie;
		cores_note_seal(t);
	}
}

INLINE void trace_identity(const struct task_struct *p, const struct task *t)
{
	const __u64 *name = (const __u64 *)p->comm;

	trace_thread(t);
	trace(TRACE_THREAD_NAME, t->tid, 0, 0, name[0]);
	trace(TRACE_THREAD_NAME, t->tid, sizeof(*name), 0, name[1]);
}

/* Rereads what may have changed about a task. */
INLINE void task_refresh(struct task_struct *p, struct thread *thread, __u64 now)
{
	struct task *t = &thread->task;

	if (thread->task_group != (__u64)p->sched_task_group ||
	    facts_are_stale(&thread->read, now)) {
		const __u32 serial = READ_ONCE(terms_serial);
		struct traits traits;

		bill(t);
		thread->task_group = (__u64)BPF_CORE_READ(p, sched_task_group);
		thread->read.at = now;
		thread->read.exec_ns = t->fair.exec_mark;
		t->tid = p->pid; /* exec() may change it. */
		t->facts.batch = p->policy == SCHED_BATCH;
		t->facts.background = p->policy == SCHED_IDLE;
		t->facts.nice_weight = t->facts.background
					       ? IDLE_WEIGHT
					       : weight_of_nice(p->static_prio - NICE_0_PRIO);
		t->facts.weights = weights_of(p);
		groups_refresh(t, thread->task_group, p->nr_cpus_allowed);
		if (thread->read.terms_serial != serial ||
		    ++thread->nr_refreshes % READOPT_EVERY == 0)
			thread->notifier = 0;
		thread->read.terms_serial = serial;
		if (!t->facts.is_vcpu && (nr_vms || t->facts.vm)) {
			traits = traits_of(p);
			helper_adopt(t, &traits);
		}
		if (!t->facts.vm && (has_service_floors || t->facts.service))
			facts_take_service(
				t, find_service((__u64)BPF_CORE_READ(p, cgroups, dfl_cgrp)));
		memory_refresh_other(t, p->tgid);
		t->facts.is_kthread = p->flags & PF_KTHREAD && !t->facts.vm;
		trace_identity(p, t);
	}
	if (facts_may_hold_back(t))
		t->facts.exempt = is_dying(p) || t->facts.is_kthread;
	guess_stoppable(p, t);
	read_cookie(p, t);
}

INLINE void task_refresh_lazily(struct task_struct *p, struct thread *thread, __u64 now)
{
	if (thread->task_group != (__u64)p->sched_task_group ||
	    facts_may_matter(&thread->task, &thread->read, READ_ONCE(terms_serial)))
		task_refresh(p, thread, now);
	else
		read_cookie(p, &thread->task);
}
