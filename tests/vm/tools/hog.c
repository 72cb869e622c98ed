// SPDX-License-Identifier: GPL-2.0-only
/* One thread that computes for ever. With "lock", it is nearly always holding its mmap_lock. */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "bench/workloads/work.h"

#define LOCKED_BYTES (128 << 20)

static void hold_lock(void)
{
	void *memory = mmap(NULL, LOCKED_BYTES, PROT_READ,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	while (!mprotect(memory, LOCKED_BYTES, PROT_NONE))
		mprotect(memory, LOCKED_BYTES, PROT_READ);
	err(EXIT_FAILURE, "mprotect");
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "lock") == 0)
		hold_lock();
	if (argc > 1)
		errx(2, "usage: hog [lock]");
	for (;;)
		do_work(1000000);
}
