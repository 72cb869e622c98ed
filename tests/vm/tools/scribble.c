// SPDX-License-Identifier: GPL-2.0-only
/* Fills the first page of a device with noise, over and over: a hostile guest. */
#include "../../../bench/workloads/program.h"

#include <sys/mman.h>

#define USAGE "scribble [--seconds S] DEVICE"
#define PAGE_BYTES 4096

int main(int argc, char **argv)
{
	double seconds = 1;
	const struct knob knobs[] = { { "seconds", &seconds }, { 0 } };
	volatile uint64_t *page;
	uint64_t noise = 1;
	int fd;

	if (parse_knobs(argv, knobs, USAGE) != 1)
		errx(EXIT_USAGE, "usage: " USAGE);
	fd = open(argv[0], O_RDWR);
	page = fd < 0 ? MAP_FAILED : mmap(NULL, PAGE_BYTES, PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		err(EXIT_FAILURE, "%s", argv[0]);
	for (double end_s = now_s() + seconds; now_s() < end_s;)
		for (size_t i = 0; i < PAGE_BYTES / sizeof(*page); i++)
			page[i] = noise = noise * 6364136223846793005ULL + 1;
	return 0;
}
