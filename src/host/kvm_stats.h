/* SPDX-License-Identifier: GPL-2.0-only */
/* KVM's own counters: from debugfs for a whole VM, and from the VMM's descriptors for each vCPU. */
#pragma once

#include "stats/vm.h"

/* Where a vCPU's statistics keep the two counts of polling. It starts zeroed, and is learnt once.
 */
struct kvm_stats_layout {
	off_t offsets[2];
};

/* Sets vm->creator, given the VM's threads. */
void kvm_stats_find_debugfs(int root_fd, struct snapshot_vm *vm);

/* Returns a descriptor of the VM's directory, or a negative errno. */
int kvm_stats_open_debugfs(int root_fd, const struct snapshot_vm *vm);

/* Fills in the polling of the VM and its vCPUs. Without a layout, it uses debugfs alone. */
void kvm_stats_read(int root_fd, struct kvm_stats_layout *layout, struct snapshot_vm *vm);
