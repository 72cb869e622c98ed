// SPDX-License-Identifier: GPL-2.0-only
/*
 * Release 0.2 wrote no digests. Their tables are added to its files, and nothing else changes, so
 * that release can still read such a file and record in it. Whoever finds snapshots without digests
 * makes them: the recorder between its snapshots, and a reader before it answers. A reader that
 * cannot write the file keeps them in temporary tables, which hide the file's own.
 */
#include "history/digests.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "history/sql.h"

#define SUSTAINED_S 300
/* A label is kept this much longer than it is needed, so that its row is seldom written. */
#define LABEL_LEASE_S 3600
#define BATCH_SIZE 64
#define BATCH_MS 200
#define QUIET_MS 1000

/*
 * A digest has its snapshot's id. Its grain is 0 unless release 0.2 had thinned out the snapshots
 * around it, and its entries are NULL if the snapshot could not be read. The ranks are what
 * thinning goes by, and last as long as their snapshots.
 */
#define TABLES(in)                                                                         \
	"CREATE TABLE IF NOT EXISTS " in ".digests (id INTEGER PRIMARY KEY,"               \
	" at INTEGER NOT NULL, seconds REAL NOT NULL, recorded REAL NOT NULL,"             \
	" grain INTEGER NOT NULL, cpus REAL, demand REAL, scheduler TEXT, entries BLOB);"  \
	"CREATE INDEX IF NOT EXISTS " in ".by_time ON digests (at);"                       \
	"CREATE TABLE IF NOT EXISTS " in ".labels (id INTEGER PRIMARY KEY,"                \
	" text BLOB NOT NULL UNIQUE, needed_until REAL NOT NULL);"                         \
	"CREATE TABLE IF NOT EXISTS " in ".ranks (id INTEGER PRIMARY KEY, sustained REAL," \
	" rise REAL);"

#define OVERLAPS "at > ?1 AND at - seconds < ?2"

/* Returns whether the file has the tables, in @ret. */
static int has_tables(const struct history *history, double *ret)
{
	return sql_run(history, "SELECT 1 FROM main.sqlite_master WHERE name = 'ranks'", NULL, ret);
}

int digests_create(const struct history *history)
{
	static const char schema[] =
		TABLES("main") "CREATE TRIGGER IF NOT EXISTS unrank AFTER DELETE ON moments"
			       " BEGIN DELETE FROM ranks WHERE id = old.id; END;";

	return history->is_shadowed ? 0 : sqlite3_exec(history->db, schema, NULL, NULL, NULL);
}

static int shadow(struct history *history, struct when_span span)
{
	static const char *const copies[] = {
		("INSERT INTO temp.digests SELECT * FROM main.digests WHERE " OVERLAPS),
		"INSERT INTO temp.labels SELECT * FROM main.labels",
		"INSERT INTO temp.ranks SELECT * FROM main.ranks",
	};
	double exist;
	int result = has_tables(history, &exist);

	history->is_shadowed = true;
	result = result ?: sqlite3_exec(history->db, TABLES("temp"), NULL, NULL, NULL);
	array_for_each(copy, copies, exist ? ARRAY_SIZE(copies) : 0)
		result = result
				 ?: sql_run(history, *copy,
					    NUMBERS((double)span.from, (double)span.to), NULL);
	return result;
}

struct labeller {
	const struct history *history;
	sqlite3_stmt *find;
	double now_s;
};

static int intern(const struct labeller *labeller, const char *text, uint32_t *ret_id)
{
	static const char add[] = "INSERT INTO labels (needed_until, text) VALUES (?, ?)";
	static const char renew[] = "UPDATE labels SET needed_until = ? WHERE id = ?";
	const struct history *history = labeller->history;
	const double until_s = labeller->now_s + LABEL_LEASE_S;
	AUTO(sql_finalize) sqlite3_stmt *statement = NULL;
	const int size = (int)strlen(text);
	bool is_due;
	double id;
	int result;

	sqlite3_bind_blob(labeller->find, 1, text, size, SQLITE_STATIC);
	result = sql_step(history, labeller->find, &id);
	is_due = id && sqlite3_column_double(labeller->find, 1) < labeller->now_s;
	sqlite3_reset(labeller->find);
	*ret_id = (uint32_t)id;
	if (result || id)
		return is_due ? sql_run(history, renew, NUMBERS(until_s, id), NULL) : result;

	statement = sql_prepare(history, add, NUMBERS(until_s));
	sqlite3_bind_blob(statement, 2, text, size, SQLITE_STATIC);
	result = sql_step(history, statement, NULL);
	*ret_id = sqlite3_last_insert_rowid(history->db);
	return result;
}

static int intern_all(const struct history *history, double now_s, struct digest *digest)
{
	AUTO(sql_finalize)
	sqlite3_stmt *find =
		sql_prepare(history, "SELECT id, needed_until FROM labels WHERE text = ?", NULL);
	const struct labeller labeller = { history, find, now_s };
	int result = find ? 0 : sqlite3_errcode(history->db);

	for (size_t i = 0; !result && i < digest->nr_entries; i++) {
		const struct digest_labels *labels = &digest->labels[i];
		struct digest_entry *entry = &digest->entries[i];

		result = intern(&labeller, labels->vm, &entry->vm);
		for (int loss = 0; !result && loss < NR_LOSSES; loss++)
			if (labels->culprits[loss])
				result = intern(&labeller, labels->culprits[loss],
						&entry->culprits[loss]);
	}
	return result;
}

/* The most by which any VM's loss has grown since the digest before, unless the loss is meant. */
static double rise_of(const struct history *history, double id, const struct digest *digest)
{
	AUTO(sql_finalize)
	sqlite3_stmt *statement =
		sql_prepare(history, "SELECT entries FROM digests WHERE id = ? - 1", NUMBERS(id));
	AUTO(digest_free) struct digest before = { 0 };
	double rise = 0;

	if (sqlite3_step(statement) != SQLITE_ROW ||
	    digest_decode(&before, sqlite3_column_blob(statement, 0),
			  sqlite3_column_bytes(statement, 0)))
		before.nr_entries = 0;
	for (size_t i = 0; i < digest->nr_entries; i++) {
		const struct digest_entry *entry = &digest->entries[i];

		for (int loss = 0; loss < NR_LOSSES; loss++) {
			double was = 0;

			if (!entry->culprits[loss] ||
			    digest_culprit_is_meant(digest->labels[i].culprits[loss]))
				continue;
			array_for_each(old, before.entries, before.nr_entries)
				was = old->vm == entry->vm ? old->reading.worst[loss] : was;
			rise = fmax(rise, entry->reading.worst[loss] - was);
		}
	}
	return rise;
}

/*
 * A snapshot's sustained demand is the mean over the minutes up to it, less its own distance from
 * that mean. So a spike ranks low, and the snapshot that ranks highest is typical of its minutes.
 * One with fewer minutes on record ranks lower in proportion.
 */
static int rank(const struct history *history, double id, const struct digest *digest)
{
	static const char add[] =
		"INSERT OR REPLACE INTO ranks SELECT ?1, (mean - abs(?2 - mean)) * min(covered / "
		"?4, 1),"
		" ?3 FROM (SELECT sum(other.demand * other.seconds) / sum(other.seconds) AS mean,"
		"  sum(max(other.seconds, other.grain)) AS covered FROM digests AS own, digests AS "
		"other"
		"  WHERE own.id = ?1 AND other.at > own.at - ?4 AND other.at <= own.at AND"
		"  other.entries NOT NULL)";

	return sql_run(history, add,
		       NUMBERS(id, digest->demand, rise_of(history, id, digest), SUSTAINED_S),
		       NULL);
}

int digests_add(const struct history *history, double id, struct digest *digest)
{
	static const char add[] = "INSERT OR REPLACE INTO digests SELECT id, at, seconds, recorded,"
				  " grain, ?2, ?3, ?4, ?5 FROM moments WHERE id = ?1";
	AUTO(sql_finalize) sqlite3_stmt *statement = NULL;
	AUTO_FREE void *bytes = NULL;
	size_t size = 0;
	double now_s;
	int result =
		sql_run(history, "SELECT recorded FROM moments WHERE id = ?", NUMBERS(id), &now_s);

	result = result ?: intern_all(history, now_s, digest);
	if (result)
		return result;
	if (digest->entries && !(bytes = digest_encode(digest, &size)))
		return SQLITE_NOMEM;
	statement = sql_prepare(history, add, NUMBERS(id, digest->cpus, digest->demand));
	sqlite3_bind_text(statement, 4, digest->scheduler, -1, SQLITE_STATIC);
	sqlite3_bind_blob64(statement, 5, bytes, size, SQLITE_STATIC);
	result = sql_step(history, statement, NULL);
	if (result || !bytes || !sqlite3_changes(history->db))
		return result;
	return rank(history, id, digest);
}

struct batch {
	double ids[BATCH_SIZE];
	struct digest digests[BATCH_SIZE];
	size_t nr;
};

static void batch_free(struct batch *batch)
{
	array_for_each(digest, batch->digests, BATCH_SIZE)
		digest_free(digest);
}

static int choose_batch(const struct history *history, struct when_span span, struct batch *batch)
{
	AUTO(sql_finalize)
	sqlite3_stmt *statement =
		sql_prepare(history,
			    "SELECT id FROM moments WHERE " OVERLAPS
			    " AND id NOT IN (SELECT id FROM digests) ORDER BY id LIMIT ?3",
			    NUMBERS((double)span.from, (double)span.to, BATCH_SIZE));
	int result = statement ? SQLITE_ROW : sqlite3_errcode(history->db);

	while (result == SQLITE_ROW && (result = sqlite3_step(statement)) == SQLITE_ROW)
		batch->ids[batch->nr++] = sqlite3_column_double(statement, 0);
	return result == SQLITE_DONE ? 0 : result;
}

/* It leaves the digest empty for a snapshot that is damaged or has just been thinned out. */
static int digest_stored(struct history *history, double id, struct digest *digest)
{
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };
	const int64_t row = history->row;
	const int found = sql_load(history, "?", NUMBERS(id), &snapshot);

	history->row = row;
	if (found <= 0)
		return found == 0 || found == -EBADMSG ? 0 : SQLITE_IOERR;
	snapshot_hide_narrowing(&snapshot);
	return digest_make(digest, &snapshot) ? SQLITE_NOMEM : 0;
}

/* The digests are made before the file is locked, so that a recorder is not kept waiting. */
int digests_catch_up(struct history *history, struct when_span span, bool *ret_has_more)
{
	const int64_t deadline_ms = clock_now_ms() + BATCH_MS;
	AUTO(batch_free) struct batch batch = { 0 };
	int result = digests_create(history) ?: choose_batch(history, span, &batch);
	size_t nr = 0;

	*ret_has_more = false;
	if (result || !batch.nr)
		return result;
	for (; !result && nr < batch.nr && (!nr || clock_ms_until(deadline_ms)); nr++)
		result = digest_stored(history, batch.ids[nr], &batch.digests[nr]);
	result = result
			 ?: sql_run(history, history->is_shadowed ? "BEGIN" : "BEGIN IMMEDIATE",
				    NULL, NULL);
	for (size_t i = 0; !result && i < nr; i++)
		result = digests_add(history, batch.ids[i], &batch.digests[i]);
	result = sql_end(history, result);
	*ret_has_more = !result;
	return result;
}

int digests_complete(struct history *history, struct when_span span)
{
	int64_t notice_ms = clock_now_ms() + QUIET_MS;
	bool has_more = true;
	int result = 0;

	while (!result && has_more) {
		result = digests_catch_up(history, span, &has_more);
		if (result && !history->is_shadowed) {
			result = shadow(history, span);
			has_more = true;
		}
		if (has_more && clock_now_ms() > notice_ms) {
			log_info("reading the snapshots that an earlier release has recorded; %s",
				 history->is_shadowed
					 ? "the file cannot be written, so this is needed each time"
					 : "this is needed only once");
			notice_ms = INT64_MAX;
		}
	}
	if (result)
		log_error("cannot read %s: %s", history->path, sqlite3_errstr(result));
	return result ? -EIO : 0;
}
