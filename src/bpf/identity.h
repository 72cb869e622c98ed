/* SPDX-License-Identifier: GPL-2.0-only */
/* Learns from KVM which threads are vCPUs, and which other threads work for the same VM. */
#pragma once

#include "bpf/groups.h"
#include "bpf/hint_page.h"
#include "bpf/kvm.h"
#include "bpf/scatter.h"

/* How stale a running task's weights, quotas and VM may be. */
#define REFRESH_NS (32 * MSEC)
/* A vCPU's thread hardly ever changes its VM, so only one refresh in so many asks KVM again. */
#define READOPT_EVERY 32

/* The daemon raises it after it has changed any VM's terms, home or hint page. */
__u32 terms_serial;

MAP(vm_of_mm, HASH, __u64, __u64, MAX_VMS, BPF_F_NO_PREALLOC);
MAP(terms_of_pid, HASH, __u32, struct terms, MAX_VMS, BPF_F_NO_PREALLOC);

static const struct vm blank_vm;

/* What we need of a task_struct, which a global function cannot be given. */
struct thread {
	__u64 mm;
	__u32 pid;
	bool kernel;
	bool vhost;
};

INLINE struct thread thread_of(struct task_struct *p)
{
	char comm[sizeof("vhost-")] = {};

	__builtin_memcpy(comm, p->comm, sizeof(comm) - 1);
	return (struct thread){
		.mm = (__u64)BPF_CORE_READ(p, mm),
		.pid = p->tgid,
		.kernel = p->flags & PF_KTHREAD,
		.vhost = !bpf_strncmp(comm, sizeof(comm), "vhost-"),
	};
}

INLINE void vm_join(struct task *t, __u64 key, const struct vm *vm, enum thread_role role)
{
	__u32 pid = vm->pid;
	const struct terms *own = bpf_map_lookup_elem(&terms_of_pid, &pid);
	struct terms terms = own ? *own : (struct terms){ .opted_out = settings.terms.opted_out };

	t->self.claim.vm = key;
	t->vm_born_at = vm->born_at;
	t->role = role;
	t->home = home_of(pid);
	t->mechanisms = terms.opted_out ? 0 : ALL_MECHANISMS;
	if (role == ROLE_VCPU) {
		t->class = terms.class;
		t->self.turn_us = terms_turn_us(terms, t->capped);
		t->hinted =
			settings.hint_role == HINT_WRITER && !terms.opted_out && hint_page_of(pid);
	}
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
SUBPROG int vm_leave(struct task *t __arg_nonnull)
{
	struct vcpu_key key = { t->self.claim.vm, t->vcpu_id };
	struct vcpu *vcpu = t->kvm_vcpu ? bpf_map_lookup_elem(&vcpus, &key) : NULL;
	struct vm *vm = vm_of_vcpu(t);

	seat_take(t, NO_CPU);
	if (vcpu && vcpu->tid == t->self.claim.tid)
		bpf_map_delete_elem(&vcpus, &key);
	if (vm && __sync_fetch_and_add(&vm->nr_vcpus, -1) == 1)
		vm_forget(key.vm, vm);
	t->self.claim.vm = 0;
	t->self.window = (struct window){};
	t->self.turn_us = 0;
	t->class = CLASS_NORMAL;
	t->kvm_vcpu = 0;
	t->mechanisms = 0;
	t->home.count = 0;
	t->hinted = false;
	return 0;
}

/* NULL while another CPU is still setting it up, or for want of memory: we will be back. */
INLINE struct vm *vm_find_or_add(__u64 key, const struct thread *thread, __u64 now)
{
	struct vm *vm = vm_at(key);
	long err;

	/* Threads can outlive their VM, and another process's VM can then get its address. */
	if (vm && vm->born_at && vm->pid != thread->pid && vm->mm != thread->mm)
		vm_forget(key, vm);
	else if (vm)
		return vm->born_at ? vm : NULL;
	err = bpf_map_update_elem(&vms, &key, &blank_vm, BPF_NOEXIST);
	if (err == -E2BIG)
		notify_overflow(OVERFLOW_VMS);
	vm = err ? NULL : vm_at(key);
	if (!vm)
		return NULL;
	vm->mm = thread->mm;
	vm->pid = thread->pid;
	__sync_lock_test_and_set(&vm->born_at, now);
	__sync_fetch_and_add(&nr_vms, 1);
	notify();
	return vm;
}

INLINE bool vcpu_register(struct task *t, struct kvm_vcpu *kvm_vcpu, const struct vcpu_key *key)
{
	struct vcpu vcpu = { .tid = t->self.claim.tid, .index = BPF_CORE_READ(kvm_vcpu, vcpu_idx) };
	long err =
		key->id < MAX_VCPU_IDS ? bpf_map_update_elem(&vcpus, key, &vcpu, BPF_ANY) : -E2BIG;

	if (err == -E2BIG)
		notify_overflow(OVERFLOW_VCPUS);
	return !err;
}

/* For a task that is not waiting, with t->notifier fresh. Returns false to be called again. */
SUBPROG bool vcpu_adopt(struct task *t __arg_nonnull, const struct thread *thread __arg_nonnull,
			__u64 now)
{
	struct kvm_vcpu *kvm_vcpu = kvm_vcpu_of_notifier(t->notifier);
	struct vcpu_key key = { (__u64)BPF_CORE_READ(kvm_vcpu, kvm),
				(__u32)BPF_CORE_READ(kvm_vcpu, vcpu_id) };
	__u32 seat = t->seat;
	struct vm *vm = vm_of_vcpu(t);

	/* The VMM's other threads hold a vCPU too, to read or set its state. */
	if (!BPF_CORE_READ(kvm_vcpu, wants_to_run))
		return false;
	if (!vm || t->self.claim.vm != key.vm || t->vcpu_id != key.id) {
		vm_leave(t);
		if (!vcpu_register(t, kvm_vcpu, &key))
			return false;
		vm = vm_find_or_add(key.vm, thread, now);
		if (!vm) {
			bpf_map_delete_elem(&vcpus, &key);
			return false;
		}
		__sync_fetch_and_add(&vm->nr_vcpus, 1);
	}
	if (vm->id_limit <= key.id)
		vm->id_limit = key.id + 1;
	if (!bpf_map_lookup_elem(&vm_of_mm, &vm->mm))
		bpf_map_update_elem(&vm_of_mm, &vm->mm, &key.vm, BPF_NOEXIST);
	vm_join(t, key.vm, vm, ROLE_VCPU);
	t->kvm_vcpu = (__u64)kvm_vcpu;
	t->vcpu_id = key.id;
	t->vcpu_index = BPF_CORE_READ(kvm_vcpu, vcpu_idx);
	seat_take(t, seat);
	return true;
}

/* One load and one comparison, unless the thread has begun to run a vCPU. */
INLINE void vcpu_recognise(struct task_struct *p, struct task *t, __u64 now)
{
	struct thread thread;

	if (!kvm_is_known() || !p->preempt_notifiers.first ||
	    (__u64)p->preempt_notifiers.first == t->notifier)
		return;
	t->notifier = (__u64)p->preempt_notifiers.first;
	thread = thread_of(p);
	if (!vcpu_adopt(t, &thread, now))
		t->notifier = 0;
}

/* A vhost worker has its owner's address space, even where it is a kernel thread. */
SUBPROG int helper_adopt(struct task *t __arg_nonnull, const struct thread *thread __arg_nonnull)
{
	__u64 mm = thread->mm, *found = bpf_map_lookup_elem(&vm_of_mm, &mm);
	__u64 key = found && (thread->vhost || !thread->kernel) ? *found : 0;
	struct vm *vm = vm_at(key);

	t->self.claim.vm = 0;
	t->mechanisms = 0;
	t->home.count = 0;
	if (vm)
		vm_join(t, key, vm, thread->vhost ? ROLE_VHOST : ROLE_VMM);
	return 0;
}

/* A thread takes its SIGKILL some time before it is marked as exiting. */
INLINE bool is_dying(const struct task_struct *p)
{
	return p->flags & PF_EXITING || p->signal->flags & SIGNAL_GROUP_EXIT ||
	       p->pending.signal.sig[0] >> (SIGKILL - 1) & 1;
}

/* Rereads what may have changed about a task. Not while it is metered. */
INLINE void task_refresh(struct task_struct *p, struct task *t, __u64 now)
{
	struct thread thread;

	t->self.claim.weight = p->scx.weight * WEIGHT_DEFAULT / 100;
	if (t->task_group != (__u64)p->sched_task_group || now > t->refreshed_at + REFRESH_NS) {
		__u32 serial = READ_ONCE(terms_serial);
		__u16 was_capped = t->capped;

		bill(t, now);
		t->task_group = (__u64)p->sched_task_group;
		t->refreshed_at = now;
		t->self.claim.tid = p->pid; /* exec() may change it. */
		path_rebuild(t, now);
		if (t->terms_serial != serial || t->capped != was_capped ||
		    ++t->nr_refreshes % READOPT_EVERY == 0)
			t->notifier = 0;
		t->terms_serial = serial;
		if (!t->kvm_vcpu && (nr_vms || t->self.claim.vm)) {
			thread = thread_of(p);
			helper_adopt(t, &thread);
		}
	}
	if (t->capped)
		t->dying |= is_dying(p);
}
