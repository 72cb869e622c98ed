/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The label with which a guest's kernel takes an NVDIMM for a DAX device, whose pages BPF can pin.
 * The host writes it, so that nothing in the guest ever has to format a device.
 */
#pragma once

#include <stdint.h>

/* The least that the kernel maps as device memory. */
#define HINT_DEVICE_MIB 2
#define HINT_DEVICE_SIZE (HINT_DEVICE_MIB << 20)
#define HINT_LABEL_OFFSET 4096
#define HINT_PAGE_OFFSET 65536 /* aligned on a host with any size of page */

/* It tells the hint device from a guest's other DAX devices. */
#define HINT_DEVICE_UUID "6b766d73-6368-4564-a068-696e74000001"

/* Linux's "info block", all little-endian. */
struct hint_label {
	char signature[16];
	uint8_t uuid[16];
	uint8_t namespace_uuid[16];
	uint32_t flags;
	uint16_t major;
	uint16_t minor;
	uint64_t data_offset;
	uint64_t nr_pages;
	uint32_t mode;
	uint32_t unused_before;
	uint32_t unused_after;
	uint32_t alignment;
	uint8_t padding[4000];
	uint64_t checksum;
};

_Static_assert(sizeof(struct hint_label) == 4096, "read by the guest's kernel");

struct hint_label hint_label(void);
