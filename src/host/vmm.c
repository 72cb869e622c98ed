// SPDX-License-Identifier: GPL-2.0-only
#include "host/vmm.h"

#include <fnmatch.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "host/cmdline.h"

#define MAX_ITEM (sizeof("guest=") + VM_NAME_SIZE)
/* libvirt gives each QEMU a file of this name, even where it makes no cgroups. */
/* The cgroups of VMs that the host's tools do not reach. */
#define CONTAINERS \
	"*/@(lxc/|lxc.payload|docker/|docker-|libpod-|payload/|kubepods|kubelet-kubepods)*"
#define LIBVIRT_KEY "/master-key.aes"

struct vmm {
	const char *name;
	const char *programs; /* a pattern for fnmatch(), with its extensions */
	void (*describe)(struct cmdline args, struct vm_identity *identity);
	const char *vcpu_prefix;
	const char *vcpu_suffix;
};

/* The last one counts. */
static void find_option(struct cmdline args, const char *option, char *buffer, size_t size)
{
	const char *value;

	while ((value = cmdline_next_value(&args, option)))
		text_copy(buffer, size, value);
}

/* Finds "KEY=" in the lists of an option. If it is the main key, a first item may leave it out. */
static void find_key(struct cmdline args, const char *option, const char *key, bool is_main,
		     char *buffer, size_t size)
{
	const char *list;

	while ((list = cmdline_next_value(&args, option))) {
		for (bool bare = is_main && list[strcspn(list, "=,")] != '='; *list; bare = false) {
			char item[MAX_ITEM];
			const char *value;

			list = cmdline_take_item(list, item, sizeof(item));
			value = bare ? item : text_after(item, key);
			if (value)
				text_copy(buffer, size, value);
		}
	}
}

static unsigned int find_smp_key(struct cmdline args, const char *key)
{
	unsigned int number = 0;
	char value[16] = "";

	find_key(args, "-smp", key, strcmp(key, "cpus=") == 0, value, sizeof(value));
	text_match_number(value, "", "", &number);
	return lesser(number, MAX_VCPU_IDS);
}

static unsigned int count_qemu_vcpus(struct cmdline args)
{
	static const char *const levels[] = { "sockets=", "dies=", "clusters=", "cores=",
					      "threads=" };
	unsigned int stated = find_smp_key(args, "cpus=") ?: find_smp_key(args, "maxcpus=");
	unsigned int product = 1;

	for (size_t i = 0; !stated && i < ARRAY_SIZE(levels); i++)
		product = lesser(product * (find_smp_key(args, levels[i]) ?: 1), MAX_VCPU_IDS);
	return stated ?: product;
}

static unsigned int count_values(struct cmdline args, const char *option, const char *prefix)
{
	unsigned int count = 0;

	for (const char *value; (value = cmdline_next_value(&args, option));)
		count += !!text_after(value, prefix);
	return count;
}

static bool asks_for_kvm(struct cmdline args)
{
	char accelerators[32] = "";

	find_key(args, "-M", "accel=", false, accelerators, sizeof(accelerators));
	find_key(args, "-machine", "accel=", false, accelerators, sizeof(accelerators));
	/* Under such a name, QEMU's default is kvm:tcg. */
	if (!*accelerators && !count_values(args, "-accel", ""))
		return text_ends_with(args.next, "kvm");
	return strstr(accelerators, "kvm") || count_values(args, "-accel", "kvm") ||
	       count_values(args, "-accel", "accel=kvm");
}

/* Multipass gives no name, but keeps each instance's files in a folder that has it. */
static void find_instance(struct cmdline args, char *name, size_t size)
{
	static const char folder[] = "/vault/instances/";

	for (const char *drive; !*name && (drive = cmdline_next_value(&args, "-drive"));) {
		const char *instance = strstr(drive, folder);

		if (instance)
			text_copy(name, lesser(size, strcspn(instance + strlen(folder), "/") + 1),
				  instance + strlen(folder));
	}
}

static void describe_qemu(struct cmdline args, struct vm_identity *identity)
{
	char vmid[16] = "", cpu_pm[8] = "";
	unsigned int number;

	find_key(args, "-name", "guest=", true, identity->name, sizeof(identity->name));
	find_key(args, "-smbios", "uuid=", false, identity->id, sizeof(identity->id));
	find_option(args, "-uuid", identity->id, sizeof(identity->id));
	text_copy(identity->uuid, sizeof(identity->uuid), identity->id);
	find_instance(args, identity->name, sizeof(identity->name));
	identity->nr_vcpus = count_qemu_vcpus(args);
	identity->nr_nodes = count_values(args, "-numa", "node");
	identity->asked_for_kvm = asks_for_kvm(args);
	find_key(args, "-overcommit", "cpu-pm=", false, cpu_pm, sizeof(cpu_pm));
	identity->halts_in_guest = strcmp(cpu_pm, "on") == 0;

	/* Only Proxmox's QEMU has this option. */
	find_option(args, "-id", vmid, sizeof(vmid));
	if (text_match_number(vmid, "", "", &number)) {
		identity->manager = MANAGER_PROXMOX;
		text_copy(identity->id, sizeof(identity->id), vmid);
	} else if (memmem(args.next, args.end - args.next, LIBVIRT_KEY, strlen(LIBVIRT_KEY))) {
		identity->manager = MANAGER_LIBVIRT;
	}
}

/* Without an id, its socket is all that tells it from the others. */
static void describe_firecracker(struct cmdline args, struct vm_identity *identity)
{
	find_option(args, "--api-sock", identity->name, sizeof(identity->name));
	find_option(args, "--id", identity->name, sizeof(identity->name));
	find_option(args, "--id", identity->id, sizeof(identity->id));
}

/* It has no option for a name, and its socket is what operators know it by. */
static void describe_cloud_hypervisor(struct cmdline args, struct vm_identity *identity)
{
	struct cmdline all = args;

	for (const char *argument; (argument = cmdline_next(&all));)
		identity->nr_nodes += !!strstr(argument, "guest_numa_id=");
	find_key(args, "--api-socket", "path=", true, identity->name, sizeof(identity->name));
	find_key(args, "--platform", "uuid=", false, identity->id, sizeof(identity->id));
	find_key(args, "--platform", "system_uuid=", false, identity->id, sizeof(identity->id));
	text_copy(identity->uuid, sizeof(identity->uuid), identity->id);
}

static void describe_crosvm(struct cmdline args, struct vm_identity *identity)
{
	find_option(args, "-s", identity->name, sizeof(identity->name));
	find_option(args, "--socket", identity->name, sizeof(identity->name));
	find_option(args, "--name", identity->name, sizeof(identity->name));
}

static void describe_kvmtool(struct cmdline args, struct vm_identity *identity)
{
	find_option(args, "--name", identity->name, sizeof(identity->name));
}

static const struct vmm vmms[] = {
	{ "qemu", "@(qemu*|kvm)", describe_qemu, "CPU ", "/KVM" },
	{ "firecracker", "firecracker*", describe_firecracker, "fc_vcpu ", "" },
	{ "cloud-hypervisor", "cloud-hyperviso*", describe_cloud_hypervisor, "vcpu", "" },
	{ "crosvm", "crosvm*", describe_crosvm, "crosvm_vcpu", "" },
	{ "kvmtool", "@(lkvm*|kvmtool)", describe_kvmtool, "kvm-vcpu-", "" },
};

static const struct vmm *find_vmm(const char *program)
{
	for (size_t i = 0; i < ARRAY_SIZE(vmms); i++)
		if (fnmatch(vmms[i].programs, program, FNM_EXTMATCH) == 0)
			return &vmms[i];
	return NULL;
}

/* A template's unit is "microvm@dns". A login's says nothing of the VM. */
static void name_after_instance(struct vm_identity *identity, const char *unit, size_t length)
{
	const char *at = memchr(unit, '@', length);

	if (identity->has_own_name || !at || at + 1 == unit + length ||
	    fnmatch("@(user|ssh|sshd|*getty)@*", unit, FNM_EXTMATCH) == 0)
		return;
	identity->is_named_by_socket = false;
	text_copy(identity->name, lesser(sizeof(identity->name), unit + length - at), at + 1);
	for (char *dash; (dash = strstr(identity->name, "\\x2d")); *dash = '-')
		memmove(dash + 1, dash + 4, strlen(dash + 4) + 1);
}

struct vm_identity vmm_identify(const char *cmdline, size_t size, const char *comm)
{
	const struct cmdline args = { cmdline, cmdline + size };
	const struct vmm *vmm = find_vmm(basename(cmdline)) ?: find_vmm(comm);
	struct vm_identity identity = { 0 };

	/* A VMM that we do not know may be a renamed QEMU, or may have copied its option. */
	(vmm ? vmm->describe : describe_qemu)(args, &identity);

	identity.has_own_name = identity.name[0] && !text_ends_with(identity.name, ".sock") &&
				!(vmm && vmm->describe == describe_cloud_hypervisor) &&
				!(vmm && vmm->describe == describe_firecracker && !identity.id[0]);
	identity.is_named_by_socket =
		vmm && vmm->describe == describe_firecracker && identity.name[0] && !identity.id[0];
	/* microvm.nix names the process after its unit, whatever the VMM. */
	if (!strchr(cmdline, '/'))
		name_after_instance(&identity, cmdline, strlen(cmdline));
	if (!identity.name[0])
		text_copy(identity.name, sizeof(identity.name), comm);
	text_copy(identity.vmm, sizeof(identity.vmm), vmm ? vmm->name : comm);
	return identity;
}

/* Kubernetes allows no underscore in a namespace. */
static void note_kubevirt(struct vm_identity *identity)
{
	char *underscore;

	identity->manager = MANAGER_KUBEVIRT;
	text_copy(identity->title, sizeof(identity->title), identity->name);
	underscore = strchr(identity->title, '_');
	if (underscore)
		*underscore = '/';
}

void vmm_note_cgroup(struct vm_identity *identity, const char *path)
{
	if (text_ends_with(path, ".service"))
		name_after_instance(identity, basename(path),
				    strlen(basename(path)) - strlen(".service"));
	/* Any user can copy a managed VM's command line, and so aim doctor's commands at it. */
	if (text_after(path, "/user.slice")) {
		identity->manager = MANAGER_NONE;
		return;
	}
	if (strcmp(identity->vmm, "qemu") != 0)
		return;
	/* KubeVirt calls its libvirt domains NAMESPACE_NAME. Other pods run QEMU too. */
	if ((strstr(path, "/kubepods") || strstr(path, "-kubepods")) && strchr(identity->name, '_'))
		note_kubevirt(identity);
	else if (fnmatch(CONTAINERS, path, FNM_EXTMATCH) == 0)
		identity->manager = MANAGER_NONE;
	else if (strstr(path, "/machine-qemu") || strstr(path, ".libvirt-qemu"))
		identity->manager = MANAGER_LIBVIRT;
}

bool vmm_is_system_emulator(const char *program)
{
	return fnmatch("@(qemu-system-*|qemu-kvm*)", basename(program), FNM_EXTMATCH) == 0;
}

bool vmm_names_vcpu(const char *comm, unsigned int *ret_index)
{
	for (size_t i = 0; i < ARRAY_SIZE(vmms); i++)
		if (text_match_number(comm, vmms[i].vcpu_prefix, vmms[i].vcpu_suffix, ret_index))
			return true;
	/* One thread for all vCPUs is shown as the first one's. */
	return text_match_number(strcmp(comm, "ALL CPUs/TCG") ? comm : "CPU 0/TCG", "CPU ", "/TCG",
				 ret_index);
}

enum thread_kind vmm_helper_kind(const char *comm)
{
	/* QEMU's; Cloud Hypervisor's; kvmtool's; crosvm's. */
	static const char *const io_names[] = {
		"IO *",	 "*_q[0-9]*",	"*_qp[0-9]*",	 "_disk*",
		"_net*", "virtio[-_]*", "disk-image-io", "v_*",
	};
	unsigned int owner;

	if (text_match_number(comm, "vhost-", "", &owner))
		return THREAD_VHOST;
	for (size_t i = 0; i < ARRAY_SIZE(io_names); i++)
		if (fnmatch(io_names[i], comm, 0) == 0)
			return THREAD_IO;
	return THREAD_OTHER;
}
