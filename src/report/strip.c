// SPDX-License-Identifier: GPL-2.0-only
#include "report/strip.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NR_LETTERS (sizeof(LETTERS) - 1)

/* Up to this many CPUs, each is numbered and shows its queue. */
#define FEW_CPUS 16
#define QUEUE_SHOWN 5
#define CELL_WIDTH (QUEUE_SHOWN + 4)
#define GROUP 8

/* The runnable vCPUs of one CPU. The one that has run most comes first. */
struct queue {
	char letters[QUEUE_SHOWN + 1];
	double most_run;
};

/* While there are enough letters, a VM keeps its own however the rows are sorted. */
char strip_letter(const struct snapshot *snapshot, const struct rows *rows, size_t row)
{
	size_t place =
		snapshot->nr_vms <= NR_LETTERS ? (size_t)(rows->vms[row] - snapshot->vms) : row;

	return place < NR_LETTERS ? LETTERS[place] : '*';
}

static char letter_of(const struct snapshot *snapshot, const struct rows *rows,
		      const struct snapshot_vm *vm)
{
	for (size_t row = 0; row < rows->nr && row < NR_LETTERS; row++)
		if (rows->vms[row] == vm)
			return strip_letter(snapshot, rows, row);
	return '*';
}

static void join(struct queue *queue, char letter, double run)
{
	size_t length = strlen(queue->letters);

	if (length && run > queue->most_run) {
		char first = queue->letters[0];

		queue->letters[0] = letter;
		letter = first;
	}
	queue->most_run = MAX(queue->most_run, run);
	if (length < QUEUE_SHOWN)
		queue->letters[length] = letter;
	else
		queue->letters[QUEUE_SHOWN - 1] = '+';
}

static void add_cell(char *row, bool few, size_t column, int cpu, const struct queue *queue)
{
	const char *letters = queue->letters[0] ? queue->letters : ".";
	char *end = row + strlen(row);

	if (few)
		sprintf(end, "%s%3d:%-*s", column ? "" : "CPU", cpu, QUEUE_SHOWN, letters);
	else if (!column)
		sprintf(end, "CPU %4d %c", cpu, letters[0]);
	else
		sprintf(end, "%s%c", column % GROUP ? "" : " ", letters[0]);
}

void strip_make(struct strip *strip, const struct snapshot *snapshot, const struct rows *rows,
		size_t width)
{
	const bool few = CPU_COUNT(&snapshot->online) <= FEW_CPUS;
	const size_t room = MIN(MAX(width, 20), STRIP_ROW_SIZE - 2 * FEW_CPUS);
	const size_t per_row = few ? (room - 3) / CELL_WIDTH : (room - 8) / (GROUP + 1) * GROUP;
	struct queue queues[CPU_SETSIZE] = { 0 };
	size_t count = 0;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		array_for_each(thread, vm->threads, vm->nr_threads)
			if (thread->kind == THREAD_VCPU && thread->look.runnable &&
			    thread->look.cpu < CPU_SETSIZE)
				join(&queues[thread->look.cpu], letter_of(snapshot, rows, vm),
				     thread->figures[FIGURE_RUN].value);

	*strip = (struct strip){ 0 };
	for (int cpu = 0; cpu < CPU_SETSIZE && count / per_row < STRIP_MAX_ROWS; cpu++) {
		if (!CPU_ISSET(cpu, &snapshot->online))
			continue;
		strip->nr_rows = count / per_row + 1;
		add_cell(strip->rows[count / per_row], few, count % per_row, cpu, &queues[cpu]);
		count++;
	}
}
