// SPDX-License-Identifier: GPL-2.0-only
/*
 * One thread interrupts the others, which compute in user mode, and waits for their answer.
 *
 * "tlb" does so by dropping a page. A KVM guest defers that flush for a vCPU that it knows to be
 * preempted; "membarrier" sends its IPI regardless.
 */
#include "workers.h"

#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define USAGE "shootdown tlb|membarrier [--threads N] [--work AMOUNT] " WINDOW_USAGE
#define PAGE_BYTES 4096

static double work = 100000; /* A fifth of it lies between two shootdowns. */
static void (*interrupt_others)(void);

static void drop_page(void)
{
	static _Alignas(PAGE_BYTES) char page[PAGE_BYTES];

	*(volatile char *)page = 1;
	if (madvise(page, sizeof(page), MADV_DONTNEED))
		err(EXIT_FAILURE, "madvise");
}

static void call_membarrier(int command)
{
	if (syscall(SYS_membarrier, command, 0, 0))
		err(EXIT_FAILURE, "membarrier");
}

static void fence_others(void)
{
	call_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

static void step(struct worker *self)
{
	do_work((uint64_t)work / (self->index ? 1 : 5));
	if (self->index == 0)
		interrupt_others();
}

int main(int argc, char **argv)
{
	struct window window = { .seconds = 2 };
	double threads = online_cpus();
	const struct knob knobs[] = {
		{ "threads", &threads }, { "work", &work }, WINDOW_KNOBS(window), { 0 }
	};

	argc = parse_knobs(argv, knobs, USAGE);
	if (argc == 1 && strcmp(argv[0], "tlb") == 0) {
		interrupt_others = drop_page;
	} else if (argc == 1 && strcmp(argv[0], "membarrier") == 0) {
		call_membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
		interrupt_others = fence_others;
	} else {
		errx(EXIT_USAGE, "usage: " USAGE);
	}
	printf("rate=%f\n", workers_run((int)threads, step, &window)->rate);
	return 0;
}
