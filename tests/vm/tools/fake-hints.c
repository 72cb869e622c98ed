// SPDX-License-Identifier: GPL-2.0-only
/* Plays the host of a hint page (docs/internals.md): writes the given slots, and beats on. */
#include "../../../bench/workloads/program.h"

#include <sys/mman.h>

#define USAGE "fake-hints FILE SLOT..."
#define BEAT_S 0.01

struct page {
	char magic[8];
	uint32_t version;
	volatile uint32_t heartbeat;
	char reserved[48];
	uint16_t slots[1024];
};

int main(int argc, char **argv)
{
	struct page *page;

	if (argc < 3 || argc > 1026)
		errx(EXIT_USAGE, "usage: " USAGE);
	page = mmap(NULL, sizeof(*page), PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
	if (page == MAP_FAILED)
		err(EXIT_FAILURE, "%s", argv[1]);
	memcpy(page->magic, "kvmshint", sizeof(page->magic));
	page->version = 1;
	for (int i = 2; i < argc; i++)
		page->slots[i - 2] = (uint16_t)parse_number(argv[i]);
	for (;; page->heartbeat++)
		sleep_for(BEAT_S);
}
