// SPDX-License-Identifier: GPL-2.0-only
/* Names come last in a line, where neither their length nor their script can upset the columns. */
#include "report/screen.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cpus.h"
#include "base/log.h"
#include "base/text.h"
#include "base/when.h"
#include "doctor/diagnosis.h"
#include "report/capacity.h"
#include "report/strip.h"
#include "report/terms.h"
#include "stats/names.h"

#define MAX_LINE 512
#define MAX_NOTES 4
#define MAX_QUOTAS_SHOWN 3
#define ROW_START_WIDTH 14 /* the letter, PID and VCPU */

static const struct {
	const char *title;
	int width;
	bool is_rate;
	const char *help;
} columns[NR_FIGURES] = {
	[FIGURE_RUN] = { "RUN", 3, false,
			 "% of the time on a CPU; a VM's is the mean of its vCPUs" },
	[FIGURE_WAIT] = { "WAIT", 4, false, "% waiting for a CPU" },
	[FIGURE_WORST_WAIT] = { "WORST", 5, false, "the WAIT of the vCPU that waited most" },
	[FIGURE_HELD] = { "HELD", 4, false,
			  "% held by a quota or limit; WAIT + HELD is the guest's steal time" },
	[FIGURE_POLL] = { "POLL", 4, false,
			  "% spent polling for a halted vCPU, which is a part of RUN" },
	[FIGURE_STACKED] = { "STACK", 5, false,
			     "% runnable on the same CPU as a sibling; the worst vCPU" },
	[FIGURE_SPINS] = { "SPIN", 4, true, "pause-loop exits a second" },
	[FIGURE_BOOSTS] = { "BOOST", 5, true, "boosts a second" },
	[FIGURE_IO_RUN] = { "IO", 3, false, "% of a CPU used by all threads that are not vCPUs" },
	[FIGURE_IO_WAIT] = { "IOWT", 4, false, "the WAIT of the one of those that waited most" },
	[FIGURE_REMOTE] = { "FAR", 3, false,
			    "% of its memory on other NUMA nodes than it runs on" },
	[FIGURE_MEMORY_STALL] = { "MEM", 3, false, "% stalled for want of the host's memory" },
};

/* Why some cells read "n/a". */
struct note {
	const char *why_not;
	unsigned int figures;
};

struct page {
	const struct screen *screen;
	size_t nr_lines;
	struct note notes[MAX_NOTES];
	size_t nr_notes;
};

struct cells {
	char text[16 * NR_FIGURES];
};

static PRINTF_LIKE(3) void put(struct page *page, enum style style, const char *format, ...)
{
	char line[MAX_LINE], escaped[TEXT_ESCAPED_SIZE(MAX_LINE)];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	for (size_t length = strlen(line); length && line[length - 1] == ' ';)
		line[--length] = '\0';
	page->screen->put(page->screen->context, style,
			  text_escape(escaped, sizeof(escaped), line));
	page->nr_lines++;
}

static void take_notes(struct page *page, const struct figure *figures, unsigned int which)
{
	for (int id = 0; id < NR_FIGURES; id++) {
		size_t i = 0;

		if (!(which & 1U << id) || !figures[id].why_not)
			continue;
		while (i < page->nr_notes &&
		       strcmp(page->notes[i].why_not, figures[id].why_not) != 0)
			i++;
		if (i == MAX_NOTES)
			continue;
		page->nr_notes = MAX(page->nr_notes, i + 1);
		page->notes[i].why_not = figures[id].why_not;
		page->notes[i].figures |= 1U << id;
	}
}

static struct cells titles(unsigned int which, bool aligned)
{
	struct cells cells = { "" };
	char *end = cells.text;

	for (int id = 0; id < NR_FIGURES; id++)
		if (which & 1U << id)
			end += sprintf(end, " %*s", aligned ? columns[id].width : 0,
				       columns[id].title);
	return cells;
}

static void format_figure(char *text, size_t size, struct figure figure, bool is_rate)
{
	double value = is_rate ? figure.value : 100 * figure.value;

	if (figure.why_not)
		snprintf(text, size, "n/a");
	else if (value >= 999500)
		snprintf(text, size, "%.0fM", value / 1e6);
	else if (value >= 999.5)
		snprintf(text, size, "%.0fk", value / 1e3);
	else
		snprintf(text, size, "%.*f", !is_rate && value >= 0.05 && value < 9.95, value);
}

/* A figure that is shown but does not apply reads "-". */
static struct cells cells_of(const struct figure *figures, unsigned int shown, unsigned int applies)
{
	struct cells cells = { "" };
	char *end = cells.text;

	for (int id = 0; id < NR_FIGURES; id++) {
		char text[12] = "-";

		if (applies & 1U << id)
			format_figure(text, sizeof(text), figures[id], columns[id].is_rate);
		if (shown & 1U << id)
			end += sprintf(end, " %*s", columns[id].width, text);
	}
	return cells;
}

/* A spare VM is meant to wait. */
static enum style style_of(const struct snapshot_vm *vm, double loss)
{
	static const enum style styles[NR_SEVERITIES] = { STYLE_PLAIN, STYLE_WARNING,
							  STYLE_CRITICAL };

	return vm_is_spare(vm) ? STYLE_PLAIN : styles[severity_of(loss)];
}

/* How many of nr rows fit between here and the foot, after a line of titles. */
static size_t room_for(const struct page *page, size_t nr)
{
	const size_t height = page->screen->height;

	return height ? MAX(excess(height, page->nr_lines + page->nr_notes + 2), 1) : nr;
}

static void draw_head(struct page *page, const struct snapshot *snapshot, const struct rows *rows)
{
	const size_t height = page->screen->height;
	const char *builtin = snapshot->sched.affinity.on ? "default+affinity" : "default";
	size_t nr_vcpus = 0, nr_shown;
	struct capacity capacity;
	struct strip strip;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		nr_vcpus += vm->nr_vcpus;
	put(page, STYLE_TITLE,
	    "VMs: %zu   vCPUs: %zu   CPUs: %d   scheduler: %s   %% of the last %.1f s",
	    snapshot->nr_vms, nr_vcpus, CPU_COUNT(&snapshot->online),
	    snapshot->scheduler[0] ? snapshot->scheduler : builtin, snapshot->seconds);

	if (!capacity_measure(snapshot, &capacity))
		put(page, STYLE_TITLE, "%s%s%s",
		    snapshot->recorded_at ? when_format(snapshot->recorded_at).text : "",
		    snapshot->recorded_at ? "   " : "", report_capacity_line(&capacity).text);

	strip_make(&strip, snapshot, rows, page->screen->width);
	nr_shown = height ? MIN(strip.nr_rows, height / 4) : strip.nr_rows;
	for (size_t i = 0; i < nr_shown; i++)
		put(page, STYLE_PLAIN, "%s", strip.rows[i]);
	put(page, STYLE_PLAIN, "%s",
	    nr_shown < strip.nr_rows ? "(a larger window shows more CPUs)" : "");
}

/* A narrow window has no room for columns that say nothing. */
static unsigned int figures_shown(const struct snapshot *snapshot)
{
	unsigned int shown = ALL_FIGURES & ~(1U << FIGURE_MEMORY_STALL);

	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		if (vm->figures[FIGURE_MEMORY_STALL].value >= LEAST_MEMORY_STALL)
			shown = ALL_FIGURES;
	return shown & ~(snapshot->nr_nodes > 1 ? 0 : 1U << FIGURE_REMOTE);
}

struct layout {
	unsigned int figures; /* a bit for each that is shown */
	struct terms_columns terms;
};

static bool fits(struct layout layout, size_t width)
{
	return ROW_START_WIDTH + strlen(titles(layout.figures, true).text) +
		       strlen(terms_titles(layout.terms).text) + 1 + layout.terms.name_width <=
	       width;
}

/* Columns give way to the names in a fixed order, so that none comes and goes with the load. */
static struct layout lay_out(const struct snapshot *snapshot, const struct view *view, size_t width)
{
	static const enum figure_id figures[] = { FIGURE_BOOSTS, FIGURE_POLL,	 FIGURE_SPINS,
						  FIGURE_IO_RUN, FIGURE_STACKED, FIGURE_REMOTE,
						  FIGURE_IO_WAIT };
	static const enum term terms[] = { TERM_BASELINE, TERM_LIMIT };
	struct layout layout = { figures_shown(snapshot), terms_columns(snapshot) };

	array_for_each(id, figures, ARRAY_SIZE(figures))
		if (!fits(layout, width) && (int)*id != view->sort)
			layout.figures &= ~(1U << *id);
	array_for_each(term, terms, ARRAY_SIZE(terms))
		if (!fits(layout, width))
			layout.terms.shown &= ~(1U << *term);
	return layout;
}

static void draw_vms(struct page *page, const struct snapshot *snapshot, struct view *view,
		     const struct rows *rows)
{
	const struct layout layout = lay_out(snapshot, view, page->screen->width);
	const unsigned int shown = layout.figures;
	size_t first;

	for (size_t i = 0; i < rows->nr; i++)
		take_notes(page, rows->vms[i]->figures, shown);
	view->page = room_for(page, rows->nr);
	first = rows->nr ? rows->selected / view->page * view->page : 0;

	put(page, STYLE_HEADER, "  %7s %4s%s%s NAME", "PID", "VCPU", titles(shown, true).text,
	    terms_titles(layout.terms).text);
	for (size_t i = first; i < rows->nr && i < first + view->page; i++) {
		const struct snapshot_vm *vm = rows->vms[i];
		const struct figure *figures = vm->figures;
		enum style style = style_of(
			vm, MAX(figures[FIGURE_WORST_WAIT].value + figures[FIGURE_HELD].value,
				MAX(figures[FIGURE_IO_WAIT].value,
				    figures[FIGURE_MEMORY_STALL].value)));

		put(page, page->screen->height && i == rows->selected ? STYLE_SELECTED : style,
		    "%c %7d %4zu%s%s %s", strip_letter(snapshot, rows, i), vm->pid, vm->nr_vcpus,
		    cells_of(figures, shown, shown).text, terms_cells(vm, layout.terms).text,
		    vm_caption(vm).text);
	}
	if (!rows->nr)
		put(page, STYLE_PLAIN, "%s",
		    snapshot->nr_vms ? "No VM matches." : "No virtual machines found.");
}

static void draw_tags(struct page *page, const struct tags *tags)
{
	char line[MAX_LINE] = "tags:";

	tags_for_each(tag, tags) {
		text_copy(line + strlen(line), sizeof(line) - strlen(line), " ");
		text_copy(line + strlen(line), sizeof(line) - strlen(line), tag);
	}
	put(page, STYLE_PLAIN, "%s", line);
}

static void draw_identity(struct page *page, const struct snapshot_vm *vm)
{
	const struct snapshot_cgroup *home = vm_home_cgroup(vm);
	const struct vm_identity *identity = &vm->identity;
	const struct terms *terms = vm_terms(vm);
	size_t nr_quotas = 0;

	put(page, STYLE_TITLE, "%s", vm_caption(vm).text);
	put(page, STYLE_PLAIN, "pid %d, %s on %s%s%s%s%s", vm->pid, identity->vmm,
	    vm->emulated ? "TCG" : "KVM", identity->manager ? ", " : "",
	    manager_names[identity->manager], identity->id[0] ? ", id " : "", identity->id);
	if (vm->tags && vm->tags->text[0])
		draw_tags(page, vm->tags);
	if (terms)
		put(page, STYLE_PLAIN, "class %s%s", class_names[terms->class],
		    terms->opted_out ? ", opted out of the mechanisms" : "");
	if (terms && terms->reserve)
		put(page, STYLE_PLAIN, "%.2f CPUs reserved", (double)terms->reserve / RESERVE_CPU);
	if (vm_limit(vm) > 0)
		put(page, STYLE_PLAIN, "limit: it %s", terms_text_limit(vm->sched).text);
	if (vm->sched && vm->sched->credit.baseline)
		put(page, STYLE_PLAIN, "credit: it %s", terms_text_credit(vm->sched).text);
	if (vm->sched && vm->sched->numa.why_not[0])
		put(page, STYLE_PLAIN, "its memory is not moved: %s", vm->sched->numa.why_not);
	if (home && home->weight)
		put(page, STYLE_PLAIN, "weight %u in %s", home->weight, home->path);
	array_for_each(group, vm->cgroups, vm->nr_cgroups)
		if (group->quota_us && nr_quotas++ < MAX_QUOTAS_SHOWN)
			put(page, STYLE_PLAIN, "quota %" PRIu64 " us of %" PRIu64 " in %s",
			    group->quota_us, group->period_us, group->path);
	if (nr_quotas > MAX_QUOTAS_SHOWN)
		put(page, STYLE_PLAIN, "and %zu more quotas", nr_quotas - MAX_QUOTAS_SHOWN);
}

static unsigned int figures_of(const struct snapshot_thread *thread)
{
	return thread->kind == THREAD_VCPU ? VCPU_FIGURES : THREAD_FIGURES;
}

static void draw_thread(struct page *page, const struct snapshot_vm *vm,
			const struct snapshot_thread *thread)
{
	const struct figure *figures = thread->figures;
	char kind[16];

	if (thread->kind == THREAD_VCPU)
		snprintf(kind, sizeof(kind), "vcpu %u", vm->vcpus[thread->vcpu].index);
	else
		text_copy(kind, sizeof(kind), thread_kind_names[thread->kind]);
	put(page, style_of(vm, figures[FIGURE_WAIT].value + figures[FIGURE_HELD].value),
	    "%7d %-8s %3u%s %-8s %s%s", thread->tid, kind, thread->look.cpu,
	    cells_of(figures, VCPU_FIGURES, figures_of(thread)).text,
	    cpus_format(&thread->cpus).text, thread->name, thread->look.realtime ? " (RT)" : "");
}

static void draw_threads(struct page *page, const struct snapshot_vm *vm, struct view *view)
{
	size_t row = 0;

	draw_identity(page, vm);
	array_for_each(thread, vm->threads, vm->nr_threads)
		take_notes(page, thread->figures, figures_of(thread));
	view->page = room_for(page, vm->nr_threads);
	view->first_thread = MIN(view->first_thread, excess(vm->nr_threads, view->page));

	put(page, STYLE_HEADER, "%7s %-8s %3s%s %-8s NAME", "TID", "THREAD", "CPU",
	    titles(VCPU_FIGURES, true).text, "ALLOWED");
	for (int vcpus = 1; vcpus >= 0; vcpus--) {
		array_for_each(thread, vm->threads, vm->nr_threads) {
			if ((thread->kind == THREAD_VCPU) != vcpus)
				continue;
			if (row >= view->first_thread && row < view->first_thread + view->page)
				draw_thread(page, vm, thread);
			row++;
		}
	}
}

static void draw_help(struct page *page)
{
	for (int id = 0; id < NR_FIGURES; id++)
		put(page, STYLE_PLAIN, "%-6s %s", columns[id].title, columns[id].help);
	put(page, STYLE_PLAIN, "%-6s %s", "CREDIT",
	    "how long all its vCPUs may still run; RSV, LIMIT and BASE are in CPUs");
	put(page, STYLE_PLAIN, "%s", "");
	put(page, STYLE_PLAIN,
	    "Each CPU shows the letters of the VMs whose vCPUs want it, the busiest first.");
	put(page, STYLE_PLAIN,
	    "With --at, [ and ] step through the history, and { and } by an hour.");
	put(page, STYLE_PLAIN,
	    "Up, Down, PgUp, PgDn, Home and End move. Esc goes back, or clears the filter.");
}

static void draw_keys(struct page *page, const struct view *view, bool is_past)
{
	const char *sort = view->sort == SORT_BY_NAME ? "NAME" : "PID";

	if (view->sort < NR_FIGURES)
		sort = columns[view->sort].title;
	if (view->typing)
		put(page, STYLE_HEADER, "filter: %s_", view->filter);
	else if (view->helping || view->inside)
		put(page, STYLE_HEADER, "Esc back  ? help  q quit");
	else
		put(page, STYLE_HEADER,
		    "%sEnter open  < > sort: %s  r reverse%s  ? help  q quit  / filter%s%s",
		    is_past ? "[ ] time  " : "", sort, view->reversed ? "d" : "",
		    view->filter[0] ? ": " : "", view->filter);
}

static void draw_foot(struct page *page, const struct view *view, bool is_past)
{
	const size_t height = page->screen->height;

	while (page->nr_lines + page->nr_notes + 1 < height)
		put(page, STYLE_PLAIN, "%s", "");
	for (size_t i = 0; i < page->nr_notes; i++) {
		const struct note *note = &page->notes[i];

		/* Many titles would push the reason off the screen. */
		put(page, STYLE_PLAIN, "%s unavailable: %s",
		    __builtin_popcount(note->figures) > 2 ? "n/a is"
							  : titles(note->figures, false).text + 1,
		    note->why_not);
	}
	if (height)
		draw_keys(page, view, is_past);
}

void screen_draw(const struct screen *screen, const struct snapshot *snapshot, struct view *view,
		 const struct rows *rows)
{
	const struct snapshot_vm *opened = snapshot_find_vm(snapshot, view->selected);
	struct page page = { .screen = screen };

	view->inside &= opened != NULL;
	draw_head(&page, snapshot, rows);
	if (view->helping)
		draw_help(&page);
	else if (opened && view->inside)
		draw_threads(&page, opened, view);
	else
		draw_vms(&page, snapshot, view, rows);
	draw_foot(&page, view, snapshot->recorded_at);
}
