/* SPDX-License-Identifier: GPL-2.0-only */
/* What each virtual machine manager calls its VM and its vCPU threads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define VM_NAME_SIZE 256

/* Both fields are chosen by whoever started the VM: escape them on output. */
struct vm_identity {
	char name[VM_NAME_SIZE];
	char vmm[32];
};

/*
 * The command line is as in /proc: size bytes of NUL-separated arguments, and then one more NUL.
 * The process name, comm, stands in for whatever the command line does not tell.
 */
struct vm_identity vmm_identify(const char *cmdline, size_t size, const char *comm);

/* Whether some VMM gives this name to a vCPU thread, and if so to which. */
bool vmm_names_vcpu(const char *comm, unsigned int *ret_index);
