// SPDX-License-Identifier: GPL-2.0-only
#include "hint/label.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The guest keeps its page descriptors in its own memory, not on the device. */
#define MODE_RAM 1

/* Fletcher's, over 32-bit words and modulo 2^32. */
static uint64_t checksum(const struct hint_label *label)
{
	uint32_t sum = 0, sum_of_sums = 0, word;

	for (size_t offset = 0; offset < sizeof(*label); offset += sizeof(word)) {
		memcpy(&word, (const char *)label + offset, sizeof(word));
		sum += le32toh(word);
		sum_of_sums += sum;
	}
	return (uint64_t)sum_of_sums << 32 | sum;
}

struct hint_label hint_label(void)
{
	struct hint_label label = {
		.signature = "NVDIMM_DAX_INFO",
		.major = htole16(1),
		.minor = htole16(2),
		.data_offset = htole64(HINT_PAGE_OFFSET),
		.nr_pages = htole64((HINT_DEVICE_SIZE - HINT_PAGE_OFFSET) / getpagesize()),
		.mode = htole32(MODE_RAM),
		.alignment = htole32(getpagesize()),
	};
	const char *digits = HINT_DEVICE_UUID;

	for (size_t i = 0; i < sizeof(label.uuid); i++, digits += 2) {
		digits += *digits == '-';
		label.uuid[i] = strtoul((char[]){ digits[0], digits[1], '\0' }, NULL, 16);
	}
	label.checksum = htole64(checksum(&label));
	return label;
}
