// SPDX-License-Identifier: GPL-2.0-only
/* A configuration file is taken whole, or refused with a reason. */
#include "config/config.h"

#include <sys/mman.h>

#include "config/source.h"
#include "fuzz.h"

static const struct tags tags = { .text = "gold" };
static const struct vm_label label = {
	"web-1", "/qemu.slice/104.scope", "6f1c2a9e-3b7d-4c58-9a10-5e8f7d2b4c63", &tags, "shop", 0
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("config", 0);
	AUTO(config_free) struct config config = { 0 };
	AUTO_FREE char *text = NULL;
	struct config_errors errors;
	struct vm_settings settings;
	unsigned int turn_us;
	char path[32];

	assert(write(fd, data, size) == (ssize_t)size);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (source_read(path, &text))
		return 0;
	/* Includes are not followed, or an input could name any file of this machine. */
	if (config_parse(path, text, false, &config, &errors)) {
		assert(errors.nr && errors.items[0].message[0]);
		return 0;
	}
	settings = config_settings(&config, &label);
	assert(settings.class < NR_CLASSES && settings.when_spent < NR_WHEN_SPENT);
	turn_us = config_turn_us(&config, settings.class);
	assert(turn_us * USEC <= TERMS_MAX_TURN_NS);
	assert(!turn_us || turn_us * USEC >= TERMS_MIN_TURN_NS);
	assert(amount_for(settings.reserve, 1) <= MAX_CPUS * RESERVE_CPU);
	assert(amount_for(settings.limit, 1) <= MAX_CPUS * RESERVE_CPU);
	assert(amount_for(settings.baseline, 1) <= MAX_CPUS * RESERVE_CPU);
	assert(config_service_reserve(&config, "ceph-osd@1.service") <= MAX_CPUS * RESERVE_CPU);
	return 0;
}
