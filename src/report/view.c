// SPDX-License-Identifier: GPL-2.0-only
#include "report/view.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"

#define ESCAPE 27

static bool is_of_waiting(int sort)
{
	return sort == FIGURE_WAIT || sort == FIGURE_WORST_WAIT || sort == FIGURE_IO_WAIT;
}

/* Figures fall, and names and pids rise. Spare VMs are meant to wait, so they do not lead by it. */
static int compare_vms(const void *left, const void *right, void *context)
{
	const struct snapshot_vm *a = *(const struct snapshot_vm *const *)left;
	const struct snapshot_vm *b = *(const struct snapshot_vm *const *)right;
	const struct view *view = context;
	int order = 0;

	if (view->sort == SORT_BY_NAME)
		order = strverscmp(a->identity.name, b->identity.name);
	else if (is_of_waiting(view->sort) && vm_is_spare(a) != vm_is_spare(b))
		order = vm_is_spare(a) ? 1 : -1;
	else if (view->sort < NR_FIGURES)
		order = COMPARE(b->figures[view->sort].value, a->figures[view->sort].value);
	order = order ?: COMPARE(a->pid, b->pid);
	return view->reversed ? -order : order;
}

static bool passes(const struct snapshot_vm *vm, const char *filter)
{
	if (strcasestr(vm->identity.name, filter) || strcasestr(vm_caption(vm).text, filter))
		return true;
	if (!vm->tags)
		return false;
	tags_for_each(tag, vm->tags) {
		if (strcasecmp(tag, filter) == 0)
			return true;
	}
	return false;
}

int view_rows(const struct view *view, const struct snapshot *snapshot, struct rows *ret)
{
	struct rows rows = { .vms = calloc(snapshot->nr_vms + 1, sizeof(*rows.vms)) };

	if (!rows.vms)
		return -ENOMEM;
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		if (!vm->is_left_out && passes(vm, view->filter))
			rows.vms[rows.nr++] = vm;
	qsort_r(rows.vms, rows.nr, sizeof(*rows.vms), compare_vms, (void *)view);
	for (size_t i = 0; i < rows.nr; i++)
		if (rows.vms[i]->pid == view->selected)
			rows.selected = i;
	*ret = rows;
	return 0;
}

void view_rows_free(struct rows *rows)
{
	free(rows->vms);
}

static void type(struct view *view, int key)
{
	size_t length = strlen(view->filter);

	if (key == '\n' || key == ESCAPE) {
		view->typing = false;
		length = key == ESCAPE ? 0 : length;
	} else if (key == VIEW_ERASE) {
		while (length && (view->filter[--length] & 0xc0) == 0x80)
			continue; /* All of a character's bytes. */
	} else if (key >= ' ' && key <= UCHAR_MAX && length + 1 < sizeof(view->filter)) {
		view->filter[length++] = key;
	}
	view->filter[length] = '\0';
}

static long rows_moved_by(const struct view *view, int key)
{
	switch (key) {
	case VIEW_UP:
	case 'k':
		return -1;
	case VIEW_DOWN:
	case 'j':
		return 1;
	case VIEW_PAGE_UP:
		return -(long)view->page;
	case VIEW_PAGE_DOWN:
		return view->page;
	case VIEW_HOME:
		return -INT_MAX;
	case VIEW_END:
		return INT_MAX;
	default:
		return 0;
	}
}

static void move(struct view *view, const struct rows *rows, long by)
{
	if (view->inside)
		view->first_thread = MAX((long)view->first_thread + by, 0);
	else if (rows->nr)
		view->selected =
			rows->vms[MIN(MAX((long)rows->selected + by, 0), (long)rows->nr - 1)]->pid;
}

bool view_press(struct view *view, const struct rows *rows, int key)
{
	if (view->typing) {
		type(view, key);
	} else if (key == 'q') {
		return false;
	} else if (view->helping || key == '?' || key == 'h') {
		view->helping = !view->helping;
	} else if (rows_moved_by(view, key)) {
		move(view, rows, rows_moved_by(view, key));
	} else if (view->inside) {
		view->inside =
			key != ESCAPE && key != VIEW_LEFT && key != '\n' && key != VIEW_ERASE;
	} else if ((key == '\n' || key == VIEW_RIGHT) && rows->nr) {
		move(view, rows, 0);
		view->inside = true;
		view->first_thread = 0;
	} else if (key == '>' || key == '<' || key == 's') {
		view->sort = (view->sort + (key == '<' ? NR_SORTS - 1 : 1)) % NR_SORTS;
	} else if (key == '/' || key == ESCAPE) {
		view->typing = key == '/';
		view->filter[0] = '\0';
	} else if (key == 'r') {
		view->reversed = !view->reversed;
	}
	return true;
}
