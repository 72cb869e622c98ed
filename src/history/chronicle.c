// SPDX-License-Identifier: GPL-2.0-only
/* One pass over the digests of a span, in the order of their times. */
#include "history/chronicle.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"
#include "config/selection.h"
#include "history/archive.h"
#include "history/digests.h"
#include "history/sql.h"

/* The file is unlocked after so many rows, so that the recorder is never kept waiting for long. */
#define ROWS_AT_ONCE 4096
/* Twice the recorder's longest interval. */
#define MAX_SNAPSHOT_S 7200
#define MAX_LABEL_ID (1U << 26)
#define NO_TRACK SIZE_MAX
#define END_OF_YEAR_9999 253402300799.0

/* It is a culprit if its blame has a kind, and otherwise a VM. */
struct chronicle_label {
	size_t track;
	struct blame blame;
	char *text;
	struct snapshot_vm vm;
};

/* What the pass keeps beside each track. */
struct progress {
	size_t seen_in; /* the number of the last row that had the VM */
	const struct snapshot_vm *vm;
	struct cutter cutters[NR_LOSSES];
};

struct row {
	size_t number;	 /* from 1, and with one left out at each gap */
	double from, to; /* cut to the span */
	double seconds;	 /* likewise */
	double interval_s, grain_s;
	enum side side;
	int first_column, last_column;
};

struct pass {
	const struct history *history;
	struct chronicle *chronicle;
	struct progress *progress;
	size_t nr_progress;
	struct digest digest;
	struct row row;
	size_t nr_damaged;
};

static void pass_free(struct pass *pass)
{
	array_for_each(progress, pass->progress, pass->nr_progress)
		array_for_each(cutter, progress->cutters, NR_LOSSES)
			cutter_free(cutter);
	free(pass->progress);
	digest_free(&pass->digest);
}

static void label_free(struct chronicle_label **label)
{
	if (*label) {
		free((*label)->text);
		vm_free(&(*label)->vm);
	}
	free(*label);
}

static int load_label(struct pass *pass, uint32_t id, bool is_culprit)
{
	AUTO(sql_finalize)
	sqlite3_stmt *statement =
		sql_prepare(pass->history, "SELECT text FROM labels WHERE id = ?", NUMBERS(id));
	AUTO(label_free) struct chronicle_label *label = calloc(1, sizeof(*label));
	struct chronicle *chronicle = pass->chronicle;
	int err;

	if (id >= MAX_LABEL_ID || sqlite3_step(statement) != SQLITE_ROW)
		return -EBADMSG;
	if (!label || !(label->text = strdup((char *)sqlite3_column_text(statement, 0) ?: "")))
		return -ENOMEM;
	label->track = NO_TRACK;
	err = is_culprit ? digest_parse_culprit(label->text, &label->blame)
			 : archive_unpack_identity(label->text, &label->vm);
	while (!err && chronicle->nr_labels <= id)
		err = ARRAY_APPEND(chronicle->labels, chronicle->nr_labels, NULL);
	if (!err)
		chronicle->labels[id] = TAKE(label);
	return err;
}

static inline int need_label(struct pass *pass, uint32_t id, bool is_culprit)
{
	const struct chronicle *chronicle = pass->chronicle;

	if (id >= chronicle->nr_labels || !chronicle->labels[id])
		return load_label(pass, id, is_culprit);
	return !!chronicle->labels[id]->blame.kind == is_culprit ? 0 : -EBADMSG;
}

/* A name says least: it can be changed, and be given to another VM. */
static bool is_same_vm(const struct snapshot_vm *old, const struct snapshot_vm *new, bool follows)
{
	const struct vm_identity *a = &old->identity, *b = &new->identity;

	if (follows && old->pid == new->pid)
		return true;
	if (*a->uuid && *b->uuid)
		return strcmp(a->uuid, b->uuid) == 0;
	if (*a->id && *b->id)
		return strcmp(a->id, b->id) == 0;
	return strcmp(a->name, b->name) == 0;
}

static int add_track(struct pass *pass)
{
	struct chronicle *chronicle = pass->chronicle;
	struct progress progress = { 0 };
	struct track track = { 0 };

	for (int loss = 0; loss < NR_LOSSES; loss++)
		progress.cutters[loss].episode =
			(struct episode){ .loss = loss, .track = chronicle->nr_tracks };
	array_for_each(column, track.line, LINE_COLUMNS)
		*column = LINE_NO_FIGURE;
	return ARRAY_APPEND(pass->progress, pass->nr_progress, progress)
		       ?: ARRAY_APPEND(chronicle->tracks, chronicle->nr_tracks, track);
}

/* VMs that run at the same time are never the same, whatever they are called. */
static int find_track(struct pass *pass, struct chronicle_label *label)
{
	const size_t number = pass->row.number;

	label->track = NO_TRACK;
	for (size_t i = 0; i < pass->nr_progress; i++) {
		const struct progress *progress = &pass->progress[i];

		if (progress->seen_in != number &&
		    is_same_vm(progress->vm, &label->vm, progress->seen_in + 1 == number) &&
		    (label->track == NO_TRACK || progress->vm->pid == label->vm.pid))
			label->track = i;
	}
	if (label->track != NO_TRACK)
		return 0;
	label->track = pass->nr_progress;
	return add_track(pass);
}

static int close_episodes(struct pass *pass, struct progress *progress)
{
	int err = 0;

	array_for_each(cutter, progress->cutters, NR_LOSSES)
		err = err ?: cutter_close(cutter, &pass->chronicle->episodes);
	return err;
}

/* The VM is new, has been restarted or renamed, or has another title or other tags. */
static int note_identity(struct pass *pass, const struct chronicle_label *label)
{
	struct chronicle *chronicle = pass->chronicle;
	struct progress *progress = &pass->progress[label->track];
	struct track *track = &chronicle->tracks[label->track];
	const bool goes_on = progress->vm && progress->vm->pid == label->vm.pid &&
			     progress->seen_in + 1 == pass->row.number &&
			     strcmp(progress->vm->identity.name, label->vm.identity.name) == 0;
	const int err = goes_on ? 0 : close_episodes(pass, progress);

	track->nr_restarts += progress->vm && progress->vm->pid != label->vm.pid;
	progress->vm = &label->vm;
	array_for_each(cutter, progress->cutters, NR_LOSSES)
		cutter->episode.vm = &label->vm;
	return err ?: ARRAY_APPEND(track->vms, track->nr_vms, &label->vm);
}

static int cut_episodes(struct pass *pass, const struct digest_entry *entry, enum loss loss,
			struct cutter *cutter)
{
	const struct reading *reading = &entry->reading;
	const uint32_t culprit = entry->culprits[loss];
	const struct row *row = &pass->row;
	const struct stretch next = { .from = row->from,
				      .to = row->to,
				      .nr_snapshots = 1,
				      .seconds = row->seconds,
				      .wait_s = reading->wait * row->seconds,
				      .held_s = reading->held * row->seconds,
				      .lost_s = reading->worst[loss] * row->seconds,
				      .worst = reading->worst[loss],
				      .worst_at = (row->from + row->to) / 2 };

	return cutter_add(cutter, &next, culprit ? &pass->chronicle->labels[culprit]->blame : NULL,
			  &pass->chronicle->episodes);
}

static int add_entry(struct pass *pass, const struct digest_entry *entry,
		     const struct chronicle_label *label)
{
	struct progress *progress = &pass->progress[label->track];
	struct track *track = &pass->chronicle->tracks[label->track];
	const struct reading *reading = &entry->reading;
	const float steal =
		reading->has_steal ? (float)(reading->wait + reading->held) : LINE_NO_FIGURE;
	const struct row *row = &pass->row;
	int err = 0;

	if (progress->vm != &label->vm)
		err = note_identity(pass, label);
	else if (progress->seen_in + 1 != row->number)
		err = close_episodes(pass, progress);
	progress->seen_in = row->number;

	sums_add(&track->sums[row->side], reading, row->seconds);
	if (pass->chronicle->compares)
		return err;
	for (int column = row->first_column; column <= row->last_column; column++)
		track->line[column] = steal > track->line[column] ? steal : track->line[column];
	for (int loss = 0; !err && loss < NR_LOSSES; loss++)
		if (entry->culprits[loss] || cutter_is_open(&progress->cutters[loss]))
			err = cut_episodes(pass, entry, loss, &progress->cutters[loss]);
	return err;
}

/* The VMs that are known take their tracks first, so that a new one cannot pass for any of them. */
static int add_entries(struct pass *pass)
{
	struct digest *digest = &pass->digest;
	size_t nr_new = 0;
	int err = 0;

	array_for_each(entry, digest->entries, digest->nr_entries) {
		const struct chronicle_label *label = pass->chronicle->labels[entry->vm];

		if (label->track == NO_TRACK ||
		    pass->progress[label->track].seen_in == pass->row.number)
			digest->entries[nr_new++] = *entry;
		else
			err = err ?: add_entry(pass, entry, label);
	}
	array_for_each(entry, digest->entries, nr_new) {
		struct chronicle_label *label = pass->chronicle->labels[entry->vm];

		err = err ?: find_track(pass, label) ?: add_entry(pass, entry, label);
	}
	return err;
}

static int decode(struct pass *pass, const void *bytes, size_t size)
{
	int err = digest_decode(&pass->digest, bytes, size);

	array_for_each(entry, pass->digest.entries, err ? 0 : pass->digest.nr_entries) {
		err = err ?: need_label(pass, entry->vm, false);
		for (int loss = 0; !err && loss < NR_LOSSES; loss++)
			if (entry->culprits[loss])
				err = need_label(pass, entry->culprits[loss], true);
	}
	return err;
}

static int add_to_period(struct period *period, double seconds, const char *scheduler)
{
	struct reign first = { .seconds = seconds };

	period->seconds += seconds;
	array_for_each(reign, period->reigns, period->nr_reigns) {
		if (strcmp(reign->scheduler, scheduler) == 0) {
			reign->seconds += seconds;
			return 0;
		}
	}
	text_copy(first.scheduler, sizeof(first.scheduler), scheduler);
	return ARRAY_APPEND(period->reigns, period->nr_reigns, first);
}

/* Looks at the time between the last row and @until. What thinning has taken is not a gap. */
static int note_gap(struct pass *pass, double until, double slack_s, double grain_s)
{
	struct chronicle *chronicle = pass->chronicle;
	const struct when_span gap = { (time_t)pass->row.to, (time_t)until };

	if (until - pass->row.to <= slack_s)
		return 0;
	pass->row.number++;
	if (until - pass->row.to <= 2 * fmax(grain_s, pass->row.grain_s))
		return 0;
	return ARRAY_APPEND(chronicle->gaps, chronicle->nr_gaps, gap);
}

static int column_at(struct when_span span, double at)
{
	const double column = (at - (double)span.from) / (double)(span.to - span.from);

	return (int)fmax(fmin(column * LINE_COLUMNS, LINE_COLUMNS - 1), 0);
}

enum column {
	ID,
	AT,
	SECONDS,
	GRAIN,
	CPUS,
	DEMAND,
	SCHEDULER,
	ENTRIES
};

static int add_row(struct pass *pass, sqlite3_stmt *statement)
{
	struct chronicle *chronicle = pass->chronicle;
	const struct when_span span = chronicle->span;
	const double end = sqlite3_column_double(statement, AT);
	struct row row = { .interval_s = sqlite3_column_double(statement, SECONDS),
			   .grain_s = sqlite3_column_double(statement, GRAIN) };
	struct period *period;
	int err;

	row.from = fmax(end - row.interval_s, (double)span.from);
	row.to = fmin(end, (double)span.to);
	row.seconds = row.to - row.from;
	if (row.seconds <= 0)
		return 0;
	err = decode(pass, sqlite3_column_blob(statement, ENTRIES),
		     sqlite3_column_bytes(statement, ENTRIES));
	pass->nr_damaged += err == -EBADMSG;
	if (err)
		return err == -EBADMSG ? 0 : err;

	err = note_gap(pass, row.from, CHRONICLE_SLACK_S, row.grain_s);
	row.number = pass->row.number + 1;
	/* The slack between two rows is no hole in a line. */
	row.first_column = column_at(span, row.from - pass->row.to <= CHRONICLE_SLACK_S
						   ? fmin(row.from, pass->row.to)
						   : row.from);
	row.last_column = column_at(span, nextafter(row.to, row.from));
	row.side = chronicle->compares && row.to > (double)chronicle->change.from;
	pass->row = row;
	if (row.grain_s > 0)
		chronicle->thinned_until = (time_t)row.to;
	/* A snapshot that covers the change has some of both sides. */
	if (err || (row.side == SIDE_AFTER && row.from < (double)chronicle->change.to))
		return err;

	period = &chronicle->periods[row.side];
	period->cpus += row.seconds * sqlite3_column_double(statement, CPUS);
	period->demand += row.seconds * sqlite3_column_double(statement, DEMAND);
	return add_to_period(period, row.seconds,
			     (const char *)sqlite3_column_text(statement, SCHEDULER) ?: "")
		       ?: add_entries(pass);
}

static int add_rows(struct pass *pass)
{
	static const char rows[] =
		"SELECT id, at, seconds, grain, cpus, demand, scheduler, entries FROM digests"
		" WHERE (at, id) > (?, ?) AND at < ? ORDER BY at, id LIMIT ?";
	const struct when_span span = pass->chronicle->span;
	double at = (double)span.from, id = INFINITY;
	int err = 0;

	for (size_t nr = ROWS_AT_ONCE; !err && nr == ROWS_AT_ONCE;) {
		AUTO(sql_finalize)
		sqlite3_stmt *statement = sql_prepare(
			pass->history, rows,
			NUMBERS(at, id, (double)span.to + MAX_SNAPSHOT_S, ROWS_AT_ONCE));
		int result = SQLITE_ERROR;

		for (nr = 0; !err && statement && (result = sqlite3_step(statement)) == SQLITE_ROW;
		     nr++) {
			at = sqlite3_column_double(statement, AT);
			id = sqlite3_column_double(statement, ID);
			err = add_row(pass, statement);
		}
		if (!err && result != SQLITE_DONE)
			return sql_complain(pass->history, "read");
	}
	return err;
}

static int by_beginning(const void *left, const void *right)
{
	const struct episode *a = left, *b = right;

	return COMPARE(a->stretch.from, b->stretch.from)
		       ?: COMPARE(a->track, b->track) ?: COMPARE(a->loss, b->loss);
}

/* A VM is chosen by anything that it was called within the span. */
static void select_tracks(struct chronicle *chronicle)
{
	const struct selection selection =
		chronicle->selection ? *chronicle->selection : (struct selection){ 0 };

	array_for_each(track, chronicle->tracks, chronicle->nr_tracks) {
		array_for_each(vm, track->vms, track->nr_vms) {
			const struct vm_label label = selection_label(*vm);

			selection_offer(selection, &label);
		}
	}
	selection_settle(selection);
	array_for_each(track, chronicle->tracks, chronicle->nr_tracks) {
		array_for_each(vm, track->vms, track->nr_vms) {
			const struct vm_label label = selection_label(*vm);

			track->is_selected |= selection_has(selection, &label);
		}
	}
}

static int finish(struct pass *pass)
{
	struct chronicle *chronicle = pass->chronicle;
	struct episodes *episodes = &chronicle->episodes;
	/* The snapshot that is being taken now is not missing. */
	int err = note_gap(pass, (double)chronicle->span.to,
			   pass->row.interval_s + CHRONICLE_SLACK_S, 0);
	size_t nr = 0;

	array_for_each(progress, pass->progress, pass->nr_progress)
		err = err ?: close_episodes(pass, progress);
	select_tracks(chronicle);
	array_for_each(episode, episodes->items, episodes->nr)
		if (chronicle->tracks[episode->track].is_selected)
			episodes->items[nr++] = *episode;
	episodes->nr = nr;
	array_sort(episodes->items, nr, sizeof(*episodes->items), by_beginning);
	return err;
}

int chronicle_read(struct history *history, struct chronicle *chronicle)
{
	const struct when_span span = chronicle->span;
	AUTO(pass_free)
	struct pass pass = { history, chronicle, .row.to = (double)span.from };
	int err;

	chronicle->periods[SIDE_BEFORE].span = span;
	if (chronicle->compares) {
		chronicle->periods[SIDE_BEFORE].span.to = chronicle->change.from;
		chronicle->periods[SIDE_AFTER].span =
			(struct when_span){ chronicle->change.to, span.to };
	}
	err = digests_complete(history, span) ?: add_rows(&pass) ?: finish(&pass);
	if (err == -ENOMEM)
		log_error("out of memory");
	if (pass.nr_damaged)
		log_warning("%zu snapshots in %s are damaged, and count as not recorded",
			    pass.nr_damaged, history->path);
	return err;
}

void chronicle_free(struct chronicle *chronicle)
{
	for (int side = 0; side < NR_SIDES; side++)
		free(chronicle->periods[side].reigns);
	array_for_each(track, chronicle->tracks, chronicle->nr_tracks)
		free(track->vms);
	array_for_each(label, chronicle->labels, chronicle->nr_labels)
		label_free(label);
	free(chronicle->tracks);
	free(chronicle->episodes.items);
	free(chronicle->gaps);
	free(chronicle->labels);
	*chronicle = (struct chronicle){ 0 };
}

/* A damaged row may hold any number, and sums of times must not overflow. */
static time_t printable_time(double at)
{
	return (time_t)fmin(fmax(at, 0), END_OF_YEAR_9999);
}

int chronicle_extent(const struct history *history, struct when_span *ret)
{
	double from, to;

	if (sql_run(history, "SELECT min(at - seconds) FROM moments", NULL, &from) ||
	    sql_run(history, "SELECT max(at) FROM moments", NULL, &to))
		return sql_complain(history, "read");
	if (to == 0) {
		log_error("%s holds no snapshot yet", history->path);
		return -ENODATA;
	}
	*ret = (struct when_span){ printable_time(from), printable_time(to) };
	return 0;
}
