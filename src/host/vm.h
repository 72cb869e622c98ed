/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds KVM's virtual machines in /proc, below root. Calls return 0 or a negative errno. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "host/vmm.h"

struct host_vcpu {
	unsigned int id; /* KVM's id, which may have gaps */
	int fd;		 /* in the VMM */
	pid_t tid;	 /* 0 if nothing gives the thread away */
};

struct host_vm {
	pid_t pid;
	int fd; /* in the VMM; -1 if it has kept only the vCPUs open */
	struct vm_identity identity;
	struct host_vcpu *vcpus; /* sorted by id */
	size_t nr_vcpus;
};

struct host_vms {
	struct host_vm *vms; /* sorted by pid */
	size_t nr_vms;
	size_t nr_denied; /* processes that we may not look into */
};

/* Leaves out processes that exit meanwhile. */
int vm_scan(const char *root, struct host_vms *ret);
void vm_scan_free(struct host_vms *found);

/* Names a process that is known to be a VM. It needs no privilege. */
int vm_identify(const char *root, pid_t pid, struct vm_identity *ret);
