/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the vCPUs of a VM that wait for a CPU. A switch writes nothing for that; see struct vm. */
#pragma once

#include "sched/lookup.h"

/* One search looks at this many siblings. */
#define MAX_SIBLINGS_SEEN 32

/* The lowest id from @from on of a vCPU that may be waiting, or MAX_VCPU_IDS. */
SUBPROG __u32 siblings_next(const struct vm *vm NONNULL, __u32 from)
{
	__u32 index;

	for_range(index, from / 64, BITMAP_WORDS(vm->id_limit + 63)) {
		const __u64 word = vm->may_wait[bounded(index, BITMAP_WORDS(MAX_VCPU_IDS))] &
				   (index == from / 64 ? ~0ULL << from % 64 : ~0ULL);

		if (word)
			return index * 64 + lowest_bit(word);
	}
	return MAX_VCPU_IDS;
}

INLINE struct task *siblings_task(__u64 key, __u32 id)
{
	const struct vcpu *vcpu = env_vcpu(key, id);

	return vcpu ? env_task(vcpu->tid) : NULL;
}

/* A vCPU's task, if that waits in a queue. Otherwise its bit is cleared, to spare the next look. */
INLINE struct task *siblings_if_waiting(struct vm *vm, __u64 key, __u32 id)
{
	struct task *t = *may_wait_word(vm, id) & bitmap_bit(id) ? siblings_task(key, id) : NULL;

	if (!t || !t->place.is_waiting) {
		if (*may_wait_word(vm, id) & bitmap_bit(id))
			env_and(may_wait_word(vm, id), ~bitmap_bit(id));
		if (!t || !READ_ONCE(t->place.is_waiting))
			return NULL;
		env_or(may_wait_word(vm, id), bitmap_bit(id));
	}
	return t->place.state == TASK_WAITING && !t->spare.is_on ? t : NULL;
}
