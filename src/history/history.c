// SPDX-License-Identifier: GPL-2.0-only
/*
 * A row's age is counted in seconds of recording, and never by the wall clock. So a clock that is
 * set forwards makes nothing old, and one that is set back overwrites nothing.
 */
#include "history/history.h"

#include <endian.h>
#include <fcntl.h>
#include <libgen.h>
#include <math.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/when.h"
#include "history/archive.h"
#include "stats/demand.h"

#define APPLICATION_ID 0x6b766d73 /* "kvms" */
#define APPLICATION_ID_OFFSET 68
#define BUSY_TIMEOUT_MS 5000
#define COARSEST_S 600
#define SUSTAINED_S 300
#define TEMPORARIES_IN_MEMORY "PRAGMA temp_store = MEMORY"
#define TEXT_OF(number) #number
#define PRAGMA(name, number) "PRAGMA " #name " = " TEXT_OF(number) ";"
#define LABEL PRAGMA(application_id, APPLICATION_ID) PRAGMA(user_version, HISTORY_VERSION)

/* The snapshots are apart, so that thinning reads and writes only small rows. */
static const char schema[] =
	"BEGIN IMMEDIATE;"
	"CREATE TABLE moments (id INTEGER PRIMARY KEY, at INTEGER NOT NULL, seconds REAL NOT NULL,"
	" recorded REAL NOT NULL, waiting REAL NOT NULL, grain INTEGER NOT NULL DEFAULT 0);"
	"CREATE INDEX by_grain ON moments (grain, recorded);"
	"CREATE TABLE snapshots (id INTEGER PRIMARY KEY, text_size INTEGER NOT NULL,"
	" zlib BLOB NOT NULL);"
	"CREATE TRIGGER forget AFTER DELETE ON moments"
	" BEGIN DELETE FROM snapshots WHERE id = old.id; END;" LABEL "COMMIT";

/* From an age on, one snapshot stands for so many seconds: that in which VMs waited most. */
static const struct {
	double age_s, grain_s;
} tiers[] = { { 3 * 3600, 60 }, { 86400, COARSEST_S } };

static void finalize(sqlite3_stmt **statement)
{
	sqlite3_finalize(*statement);
}

/* For a statement's parameters. It takes as many as it has. */
#define MAX_NUMBERS 4
#define NUMBERS(...) ((const double[MAX_NUMBERS]){ __VA_ARGS__ })

static sqlite3_stmt *prepare(const struct history *history, const char *sql, const double *numbers)
{
	sqlite3_stmt *statement = NULL;

	sqlite3_prepare_v2(history->db, sql, -1, &statement, NULL);
	for (int i = 0; numbers && i < MAX_NUMBERS && i < sqlite3_bind_parameter_count(statement);
	     i++)
		sqlite3_bind_double(statement, i + 1, numbers[i]);
	return statement;
}

/* Returns SQLite's code, which is 0 for success. @ret gets the first column of the first row. */
static int run(const struct history *history, const char *sql, const double *numbers, double *ret)
{
	AUTO(finalize) sqlite3_stmt *statement = prepare(history, sql, numbers);
	const int result = statement ? sqlite3_step(statement) : sqlite3_errcode(history->db);

	if (ret)
		*ret = result == SQLITE_ROW ? sqlite3_column_double(statement, 0) : 0;
	return result == SQLITE_ROW || result == SQLITE_DONE ? 0 : result;
}

static int complain(const struct history *history, const char *action)
{
	const int cause = sqlite3_errcode(history->db) == SQLITE_CANTOPEN
				  ? sqlite3_system_errno(history->db)
				  : 0;

	log_error("cannot %s %s: %s%s", action, history->path,
		  cause ? strerror(cause) : sqlite3_errmsg(history->db),
		  cause == ENOENT   ? "; 'kvmsched record' makes it"
		  : cause == EACCES ? "; run as root"
				    : "");
	return -EIO;
}

/* It may have to be written even for reading: to undo what a killed recorder had begun. */
static int open_file(struct history *history, const char *path, bool may_create)
{
	AUTO_FREE char *plain = NULL;
	double id, version, nr_tables;

	history->path = path;
	/* Some names mean more to SQLite than a file. */
	if (asprintf(&plain, "%s%s", *path == '/' ? "" : "./", path) < 0)
		return log_errno("open the history");
	if (sqlite3_open_v2(plain, &history->db, SQLITE_OPEN_READWRITE, NULL) ||
	    sqlite3_busy_timeout(history->db, BUSY_TIMEOUT_MS) ||
	    run(history, TEMPORARIES_IN_MEMORY, NULL, NULL) ||
	    run(history, "PRAGMA application_id", NULL, &id) ||
	    run(history, "PRAGMA user_version", NULL, &version) ||
	    run(history, "SELECT count(*) FROM sqlite_master", NULL, &nr_tables))
		return complain(history, "open");
	if (may_create && nr_tables == 0 && id == 0)
		return sqlite3_exec(history->db, schema, NULL, NULL, NULL)
			       ? complain(history, "create")
			       : 0;
	if (id != APPLICATION_ID)
		log_error("%s is not a history of kvmsched's", path);
	else if (version != HISTORY_VERSION)
		log_error("%s has version %.0f, and this kvmsched reads version %d", path, version,
			  HISTORY_VERSION);
	return id == APPLICATION_ID && version == HISTORY_VERSION ? 0 : -EPROTO;
}

int history_open_to_read(struct history *history, const char *path)
{
	return open_file(history, path, false);
}

static int claim(struct history *history, const char *path)
{
	AUTO_FREE char *folder = strndup(path, (strrchr(path, '/') ?: path) - path);
	int err;

	if (folder)
		mkdir(folder, 0700);
	history->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (history->lock_fd < 0 || flock(history->lock_fd, LOCK_EX | LOCK_NB)) {
		err = -errno;
		log_error("cannot record in %s: %s", path,
			  err == -EWOULDBLOCK ? "another recorder has it" : strerror(-err));
		return err;
	}
	/* Only once it is known to be ours. */
	return open_file(history, path, true)
		       ?: fchmod(history->lock_fd, 0600) ? log_errno("protect the history")
							 : 0;
}

void history_close(struct history *history)
{
	sqlite3_close(history->db);
	if (history->lock_fd > 0)
		close(history->lock_fd);
}

static int reclaim(struct history *history)
{
	const char *path = history->path;

	history_close(history);
	*history = (struct history){ 0 };
	return claim(history, path);
}

/* What can still be read of a damaged file is kept. */
static int start_anew(struct history *history, time_t now)
{
	AUTO_FREE char *aside = NULL;

	if (asprintf(&aside, "%s.damaged-%lld", history->path, (long long)now) < 0 ||
	    rename(history->path, aside))
		return log_errno("set the damaged history aside");
	log_warning("%s is damaged, and is now %s; starting a new one", history->path, aside);
	return reclaim(history);
}

/* SQLite gives no label of a damaged file. Without one, only the path can say that it is ours. */
static bool is_ours_and_damaged(const struct history *history)
{
	const int cause = history->db ? sqlite3_errcode(history->db) : 0;
	uint32_t id = 0;

	if (cause != SQLITE_CORRUPT && cause != SQLITE_NOTADB)
		return false;
	return strcmp(history->path, HISTORY_DEFAULT_PATH) == 0 ||
	       (pread(history->lock_fd, &id, sizeof(id), APPLICATION_ID_OFFSET) > 0 &&
		be32toh(id) == APPLICATION_ID);
}

int history_open_to_record(struct history *history, const char *path)
{
	const int err = claim(history, path);

	return err && is_ours_and_damaged(history) ? start_anew(history, time(NULL)) : err;
}

/* In CPUs. Spare VMs are meant to wait, and would drown out the others. */
static double waiting_in(const struct snapshot *snapshot)
{
	double sum = 0;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		array_for_each(thread, vm->threads, vm->nr_threads)
			sum += vm_is_spare(vm) ? 0 : thread->figures[FIGURE_WAIT].value;
	return sum;
}

static int insert(const struct history *history, const struct archive *archive)
{
	AUTO(finalize)
	sqlite3_stmt *statement =
		prepare(history, "INSERT INTO snapshots VALUES (last_insert_rowid(), ?, ?)",
			NUMBERS((double)archive->text_size));
	int result = statement ? sqlite3_bind_blob64(statement, 2, archive->bytes, archive->size,
						     SQLITE_STATIC)
			       : sqlite3_errcode(history->db);

	result = result ?: sqlite3_step(statement);
	return result == SQLITE_DONE ? 0 : result;
}

static int thin_out(const struct history *history, double now_s, double keep_s)
{
	static const char expire[] = "DELETE FROM moments WHERE recorded < ?";
	static const char keep_worst[] =
		"DELETE FROM moments WHERE grain < ?1 AND recorded < ?2 AND id NOT IN"
		" (SELECT id FROM (SELECT id, max(waiting) FROM moments"
		"  WHERE grain < ?1 AND recorded < ?2 GROUP BY CAST(recorded / ?1 AS INTEGER)))";
	static const char mark[] =
		"UPDATE moments SET grain = ?1 WHERE grain < ?1 AND recorded < ?2";
	int result = run(history, expire, NUMBERS(now_s - keep_s), NULL);

	array_for_each(tier, tiers, ARRAY_SIZE(tiers)) {
		const double end_s = floor((now_s - tier->age_s) / tier->grain_s) * tier->grain_s;

		result = result ?: run(history, keep_worst, NUMBERS(tier->grain_s, end_s), NULL);
		result = result ?: run(history, mark, NUMBERS(tier->grain_s, end_s), NULL);
	}
	return result;
}

/* The pages that this frees are used again. */
static int make_room(const struct history *history, double max_bytes)
{
	static const char weigh[] = "SELECT (page_count - freelist_count) * page_size FROM"
				    " pragma_page_count, pragma_freelist_count, pragma_page_size";
	static const char drop[] = "DELETE FROM moments WHERE id = (SELECT min(id) FROM moments)"
				   " AND id < (SELECT max(id) FROM moments)";

	for (;;) {
		double bytes;
		int result = run(history, weigh, NULL, &bytes);

		if (result || bytes <= max_bytes)
			return result;
		result = run(history, drop, NULL, NULL);
		if (result || !sqlite3_changes(history->db))
			return result;
	}
}

/*
 * VACUUM copies the whole history into a temporary file, which SQLite unlinks at once. That file
 * goes beside the history: the unit may write nowhere else, and /tmp is often in memory.
 */
static int vacuum(const struct history *history)
{
	AUTO_FREE char *path = strdup(sqlite3_db_filename(history->db, "main"));
	char *sql = path ? sqlite3_mprintf("PRAGMA temp_store = FILE;"
					   "PRAGMA temp_store_directory = %Q; VACUUM",
					   dirname(path))
			 : NULL;
	const int result = sql ? sqlite3_exec(history->db, sql, NULL, NULL, NULL) : SQLITE_NOMEM;

	sqlite3_free(sql);
	return result;
}

/* Only a limit that has been lowered leaves it too large. One attempt is enough. */
static void shrink(struct history *history, uint64_t max_bytes)
{
	struct stat status;

	if (history->has_shrunk || fstat(history->lock_fd, &status) ||
	    (uint64_t)status.st_size <= max_bytes)
		return;
	history->has_shrunk = true;
	if (vacuum(history))
		log_warning("cannot shrink %s: %s", history->path, sqlite3_errmsg(history->db));
	run(history, TEMPORARIES_IN_MEMORY, NULL, NULL);
}

static bool has_gone(const struct history *history)
{
	int moved = 0;

	sqlite3_file_control(history->db, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
	return moved;
}

int history_add(struct history *history, const struct snapshot *snapshot, time_t now,
		struct retention retention)
{
	static const char latest[] = "SELECT recorded FROM moments ORDER BY id DESC LIMIT 1";
	static const char add[] =
		"INSERT INTO moments (at, seconds, recorded, waiting) VALUES (?, ?, ?, ?)";
	const double seconds = snapshot->seconds, waiting = waiting_in(snapshot);
	struct archive archive = { 0 };
	int result = archive_pack(snapshot, &archive) ? SQLITE_NOMEM : 0;
	AUTO_FREE void *bytes = archive.bytes;
	const double margin = 65536 + 1.1 * (double)archive.size;
	double now_s = 0;

	if (has_gone(history)) {
		log_warning("%s has been removed or replaced; opening it anew", history->path);
		if (reclaim(history))
			return -EIO;
	}
	result = result ?: run(history, "BEGIN IMMEDIATE", NULL, NULL);
	result = result ?: run(history, latest, NULL, &now_s);
	now_s += seconds;
	result = result ?: thin_out(history, now_s, (double)retention.keep_s);
	result = result ?: make_room(history, (double)retention.max_bytes - margin);
	result = result ?: run(history, add, NUMBERS((double)now, seconds, now_s, waiting), NULL);
	result = result ?: insert(history, &archive);
	result = result ?: run(history, "COMMIT", NULL, NULL);
	if (result && !sqlite3_get_autocommit(history->db))
		run(history, "ROLLBACK", NULL, NULL);
	if (!result)
		shrink(history, retention.max_bytes);

	if (result == SQLITE_CORRUPT)
		return start_anew(history, now) ?: HISTORY_SKIPPED;
	if (result && result != history->last_error)
		log_warning("cannot add to %s: %s; what it holds is safe", history->path,
			    sqlite3_errstr(result));
	else if (!result && history->last_error)
		log_info("adding to %s again", history->path);
	history->last_error = result;
	return result ? HISTORY_SKIPPED : 0;
}

/* Returns 1, or 0 if the query, which selects an id, finds none. */
static int load(struct history *history, const char *query, const double *numbers,
		struct snapshot *snapshot)
{
	AUTO(snapshot_free) struct snapshot loaded = { 0 };
	AUTO(finalize) sqlite3_stmt *statement = NULL;
	AUTO_FREE char *sql = NULL;
	int result;

	if (asprintf(&sql,
		     "SELECT id, at, text_size, zlib FROM moments JOIN snapshots USING (id) WHERE "
		     "id = (%s)",
		     query) < 0)
		return log_errno("read the history");
	statement = prepare(history, sql, numbers);
	result = statement ? sqlite3_step(statement) : SQLITE_ERROR;
	if (result != SQLITE_ROW)
		return result == SQLITE_DONE ? 0 : complain(history, "read");
	loaded.recorded_at = sqlite3_column_int64(statement, 1);
	result = archive_unpack(&(struct archive){ (void *)sqlite3_column_blob(statement, 3),
						   sqlite3_column_bytes(statement, 3),
						   sqlite3_column_int64(statement, 2) },
				&loaded);
	if (result) {
		log_error("cannot read the snapshot of %s in %s: %s",
			  when_format(loaded.recorded_at).text, history->path,
			  result == -EBADMSG ? "it is damaged" : strerror(-result));
		return result;
	}
	history->row = sqlite3_column_int64(statement, 0);
	snapshot_free(snapshot);
	*snapshot = TAKE(loaded);
	return 1;
}

/* A snapshot covers the seconds before its time. After a clock was set back, the later is taken. */
int history_find(struct history *history, time_t at, struct snapshot *snapshot)
{
	int found = load(history,
			 "SELECT id FROM moments ORDER BY max(at - seconds - ?1, ?1 - at, 0), id "
			 "DESC LIMIT 1",
			 NUMBERS((double)at), snapshot);

	if (found < 0)
		return found;
	if (!found)
		log_error("%s holds no snapshot yet", history->path);
	else if (fabs((double)(snapshot->recorded_at - at)) > COARSEST_S + 2 * snapshot->seconds)
		log_error("nothing was recorded at %s; the nearest snapshot is of %s",
			  when_format(at).text, when_format(snapshot->recorded_at).text);
	else
		return 0;
	return -ENODATA;
}

/* A snapshot counts for no more than the mean of the minutes before it, so a spike is no peak. */
int history_find_peak(struct history *history, struct snapshot *snapshot)
{
	AUTO(snapshot_free) struct snapshot next = { 0 };
	double id = 0, peak_id = 0, peak = -1, mean = 0;
	time_t last_at = 0;
	int found;

	while ((found = load(history, "SELECT min(id) FROM moments WHERE id > ?", NUMBERS(id),
			     &next)) > 0) {
		const double seconds = fabs((double)(next.recorded_at - last_at));
		double demand = 0;

		array_for_each(vm, next.vms, next.nr_vms)
			demand += demand_of(vm);
		mean += (demand - mean) * fmin(seconds / SUSTAINED_S, 1);
		id = (double)history->row;
		last_at = next.recorded_at;
		if (fmin(demand, mean) >= peak) {
			peak = fmin(demand, mean);
			peak_id = id;
		}
	}
	found = found ?: load(history, "?", NUMBERS(peak_id), snapshot);
	return found < 0 ? found : found ? 0 : -ENODATA;
}

int history_step(struct history *history, int seconds, struct snapshot *snapshot)
{
	return load(history,
		    "SELECT other.id FROM moments AS own, moments AS other WHERE own.id = ?1 AND"
		    " (other.id - own.id) * ?2 > 0"
		    " ORDER BY max(abs(?2) - abs(other.recorded - own.recorded), 0),"
		    " abs(other.id - own.id) LIMIT 1",
		    NUMBERS((double)history->row, seconds), snapshot);
}

static int serialize(const struct history *history, struct excerpt *excerpt)
{
	sqlite3_int64 size = 0;
	unsigned char *bytes = sqlite3_serialize(history->db, "main", &size, 0);

	excerpt->bytes = bytes ? malloc(size) : NULL;
	excerpt->size = size;
	if (excerpt->bytes)
		memcpy(excerpt->bytes, bytes, size);
	sqlite3_free(bytes);
	return excerpt->bytes ? 0 : log_errno("copy the history");
}

/* Each row is read by a statement of its own, so that the recorder is never kept waiting. */
int history_excerpt(struct history *history, int seconds,
		    int (*edit)(struct snapshot *snapshot, void *context), void *context,
		    struct excerpt *ret)
{
	static const char next[] =
		"SELECT other.id FROM moments AS last, moments AS other WHERE last.id = ?1 AND"
		" other.id > ?2 AND other.id <= ?1 AND other.recorded > last.recorded - ?3 AND"
		" other.at > last.at - ?3 ORDER BY other.id LIMIT 1";
	const struct retention retention = { HISTORY_DEFAULT_KEEP_S,
					     (uint64_t)HISTORY_DEFAULT_MIB << 20 };
	AUTO(history_close)
	struct history copy = { .path = "the excerpt", .lock_fd = -1 };
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };
	double last, id = 0;

	*ret = (struct excerpt){ 0 };
	if (sqlite3_open(":memory:", &copy.db) || sqlite3_exec(copy.db, schema, NULL, NULL, NULL))
		return complain(&copy, "create");
	if (run(history, "SELECT max(id) FROM moments", NULL, &last))
		return complain(history, "read");
	while (id < last) {
		int err;

		if (run(history, next, NUMBERS(last, id, seconds), &id) || id == 0)
			return complain(history, "read");
		if (load(history, "?", NUMBERS(id), &snapshot) <= 0) {
			ret->nr_left_out++;
			continue;
		}
		err = edit(&snapshot, context);
		if (err || history_add(&copy, &snapshot, snapshot.recorded_at, retention))
			return err ?: -ENOMEM;
		ret->first_at = ret->nr_snapshots++ ? ret->first_at : snapshot.recorded_at;
		ret->last_at = snapshot.recorded_at;
	}
	return ret->nr_snapshots ? serialize(&copy, ret) : ret->nr_left_out ? -EBADMSG : -ENODATA;
}
