// SPDX-License-Identifier: GPL-2.0-only
#include "host/vmm.h"

#include <fnmatch.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"

struct arguments {
	const char *next;
	const char *end;
};

struct vmm {
	const char *name;
	const char *programs; /* a pattern for fnmatch(), with its extensions */
	void (*find_name)(struct arguments args, char name[VM_NAME_SIZE]);
	const char *vcpu_prefix;
	const char *vcpu_suffix;
};

static const char *next_argument(struct arguments *args)
{
	const char *argument = args->next;

	if (argument >= args->end)
		return NULL;
	args->next += strlen(argument) + 1;
	return argument;
}

/* Takes the value of the last "OPTION VALUE" or "OPTION=VALUE". */
static void find_option(struct arguments args, const char *option, char name[VM_NAME_SIZE])
{
	const char *argument;

	while ((argument = next_argument(&args))) {
		const char *rest = text_after(argument, option), *value = NULL;

		if (rest && *rest == '=')
			value = rest + 1;
		else if (rest && !*rest)
			value = next_argument(&args);
		if (value)
			text_copy(name, VM_NAME_SIZE, value);
	}
}

/* Copies one item of a QEMU option list, where ",," is a comma, and returns the rest. */
static const char *take_qemu_item(const char *list, char *item, size_t size)
{
	size_t length = 0;

	for (; *list; list++) {
		if (*list == ',' && *++list != ',')
			break;
		if (length + 1 < size)
			item[length++] = *list;
	}
	item[length] = '\0';
	return list;
}

/* The name is the value of "guest", a key that the first item may leave out. */
static void parse_qemu_name(const char *list, char name[VM_NAME_SIZE])
{
	char item[sizeof("guest=") + VM_NAME_SIZE];
	bool bare = list[strcspn(list, "=,")] != '=';

	for (; *list; bare = false) {
		const char *value;

		list = take_qemu_item(list, item, sizeof(item));
		value = bare ? item : text_after(item, "guest=");
		if (value)
			text_copy(name, VM_NAME_SIZE, value);
	}
}

static void find_qemu_name(struct arguments args, char name[VM_NAME_SIZE])
{
	const char *argument;

	while ((argument = next_argument(&args))) {
		if (strcmp(argument, "-name") != 0 && strcmp(argument, "--name") != 0)
			continue;
		argument = next_argument(&args);
		if (argument)
			parse_qemu_name(argument, name);
	}
}

static void find_id_option(struct arguments args, char name[VM_NAME_SIZE])
{
	find_option(args, "--id", name);
}

static void find_name_option(struct arguments args, char name[VM_NAME_SIZE])
{
	find_option(args, "--name", name);
}

static const struct vmm vmms[] = {
	{ "qemu", "@(qemu*|kvm)", find_qemu_name, "CPU ", "/KVM" },
	{ "firecracker", "firecracker*", find_id_option, "fc_vcpu ", "" },
	{ "cloud-hypervisor", "cloud-hyperviso*", NULL, "vcpu", "" },
	{ "crosvm", "crosvm*", find_name_option, "crosvm_vcpu", "" },
	{ "kvmtool", "@(lkvm*|kvmtool)", find_name_option, "kvm-vcpu-", "" },
};

static const struct vmm *find_vmm(const char *program)
{
	for (size_t i = 0; i < ARRAY_SIZE(vmms); i++)
		if (fnmatch(vmms[i].programs, program, FNM_EXTMATCH) == 0)
			return &vmms[i];
	return NULL;
}

struct vm_identity vmm_identify(const char *cmdline, size_t size, const char *comm)
{
	const struct arguments args = { cmdline, cmdline + size };
	const struct vmm *vmm = find_vmm(basename(cmdline)) ?: find_vmm(comm);
	struct vm_identity identity = { 0 };

	/* A VMM that we do not know may be a renamed QEMU, or may have copied its option. */
	if (!vmm)
		find_qemu_name(args, identity.name);
	else if (vmm->find_name)
		vmm->find_name(args, identity.name);

	if (!identity.name[0])
		text_copy(identity.name, sizeof(identity.name), comm);
	text_copy(identity.vmm, sizeof(identity.vmm), vmm ? vmm->name : comm);
	return identity;
}

bool vmm_names_vcpu(const char *comm, unsigned int *ret_index)
{
	for (size_t i = 0; i < ARRAY_SIZE(vmms); i++)
		if (text_match_number(comm, vmms[i].vcpu_prefix, vmms[i].vcpu_suffix, ret_index))
			return true;
	return false;
}
