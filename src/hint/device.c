// SPDX-License-Identifier: GPL-2.0-only
#include "hint/device.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "hint/label.h"

/* Only the label's UUID decides. No other device is so much as opened. */
static int find_name(int root_fd, struct hint_device *device)
{
	AUTO_CLOSEDIR DIR *devices = NULL;
	const struct dirent *entry;

	if (file_list_dir(root_fd, "sys/bus/dax/devices", &devices))
		return -ENODEV;
	while ((entry = readdir(devices))) {
		AUTO_CLOSE int fd = file_open_dir(dirfd(devices), "%s", entry->d_name);
		char uuid[64];

		if (fd >= 0 && file_read_value(fd, "../uuid", uuid, sizeof(uuid)) == 0 &&
		    strcmp(uuid, HINT_DEVICE_UUID) == 0) {
			text_copy(device->name, sizeof(device->name), entry->d_name);
			return 0;
		}
	}
	return -ENODEV;
}

static int map_page(int root_fd, struct hint_device *device)
{
	AUTO_CLOSE int dev_fd = file_open_dir(root_fd, "dev");
	AUTO_CLOSE int fd = openat(dev_fd, device->name, O_RDWR | O_CLOEXEC);
	void *page;

	if (fd < 0)
		return -errno;
	page = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		return -errno;
	device->page = page;
	return 0;
}

static bool read_field(const char *line, const char *name, unsigned int *ret)
{
	const char *rest = text_after(line, name);

	return rest && text_match_number(rest + strspn(rest, " \t"), ": ", "", ret);
}

/* KVM's id of a vCPU is its first APIC id on x86. Elsewhere, VMMs use the CPU's number. */
static int read_ids(int root_fd, struct hint_device *device)
{
	AUTO_FREE char *cpuinfo = NULL;
	unsigned int cpu = MAX_CPUS, id;
	int err = file_read(root_fd, "proc/cpuinfo", &cpuinfo, NULL);

	memset(device->ids, 0xff, sizeof(device->ids));
	for (char *rest = cpuinfo; rest;) {
		const char *line = strsep(&rest, "\n");

		if (read_field(line, "processor", &cpu))
			id = cpu;
		else if (!read_field(line, "initial apicid", &id))
			continue;
		if (cpu < MAX_CPUS)
			device->ids[cpu] = id < MAX_VCPU_IDS ? id : HINT_NO_ID;
	}
	return err;
}

int hint_device_open(const char *root, struct hint_device *ret)
{
	AUTO_CLOSE int root_fd = file_open_dir(AT_FDCWD, "%s", root);
	struct hint_device device = { 0 };
	int err = find_name(root_fd, &device);

	if (err) {
		log_error("this machine has no hint device. On its host, 'kvmsched hint NAME' says "
			  "how to add one; here it needs the modules nfit, nd_pmem, dax_pmem and "
			  "device_dax.");
		return err;
	}
	err = read_ids(root_fd, &device);
	if (err) {
		log_error("cannot read /proc/cpuinfo: %s", strerror(-err));
		return err;
	}
	err = map_page(root_fd, &device);
	if (err) {
		log_error("cannot map the hint device /dev/%s: %s%s", device.name, strerror(-err),
			  err == -EACCES   ? ". Run as root."
			  : err == -ENOENT ? ". Load the module device_dax."
					   : "");
		return err;
	}
	*ret = device;
	return 0;
}

void hint_device_close(struct hint_device *device)
{
	if (device->page)
		munmap(device->page, getpagesize());
	device->page = NULL;
}

void hint_device_find_keys(const struct hint_device *device, struct hint_key keys[MAX_CPUS])
{
	__u16 slot_of_id[MAX_VCPU_IDS] = { 0 };

	/* The host fills slots from the first, and leaves whatever the others hold. */
	for (int i = HINT_SLOTS - 1; i >= 0; i--) {
		__u16 slot = __atomic_load_n(&device->page->slots[i], __ATOMIC_RELAXED);

		if (slot & HINT_STATE_MASK)
			slot_of_id[slot >> HINT_ID_SHIFT] = i;
	}
	for (unsigned int cpu = 0; cpu < MAX_CPUS; cpu++) {
		__u16 id = device->ids[cpu];

		keys[cpu] = (struct hint_key){ id == HINT_NO_ID ? 0 : slot_of_id[id], id };
	}
}
