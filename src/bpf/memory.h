/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Tells each task beside which memory it should run. The daemon decides that for VMs, for their
 * virtual nodes and for other large processes. On a host with one node the map is not created, and
 * the verifier drops this code.
 */
#pragma once

#include "env.h"
#include "sched/memory_key.h"

/* One for each process, and one for each vCPU of a VM with virtual nodes. */
#define MAX_MEMORY_KEYS (8 * MAX_VMS)

/* The value holds the domains on the nodes that have the memory. */
MAP(memory_of_pid, HASH, struct memory_key, __u64, MAX_MEMORY_KEYS, BPF_F_NO_PREALLOC);

/* Returns 0 for any domain. */
INLINE __u64 memory_domains(__u32 pid, __s32 vcpu)
{
	const struct memory_key key = { pid, vcpu };
	const __u64 *domains = LAYOUT.has_nodes ? bpf_map_lookup_elem(&memory_of_pid, &key) : NULL;

	return domains ? *domains : 0;
}

/* For a vCPU that has just taken its VM's terms. Its virtual node may have nodes of its own. */
INLINE void memory_refresh_vcpu(struct task *t, __u32 pid)
{
	t->facts.memory = memory_domains(pid, (__s32)t->facts.vcpu_index) ?: t->facts.memory;
}

/* A VM's threads get theirs with the VM's terms. */
INLINE void memory_refresh_other(struct task *t, __u32 pid)
{
	if (LAYOUT.has_nodes && !t->facts.vm)
		t->facts.memory = memory_domains(pid, WHOLE_PROCESS);
}
