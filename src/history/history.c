// SPDX-License-Identifier: GPL-2.0-only
/*
 * The file has each snapshot whole until it is thinned out (thinning.c), and a digest of each until
 * it expires (digests.c).
 *
 * A row's age is counted in seconds of recording, and never by the wall clock. So a clock that is
 * set forwards makes nothing old, and one that is set back overwrites nothing.
 */
#include "history/history.h"

#include <endian.h>
#include <fcntl.h>
#include <libgen.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/when.h"
#include "history/archive.h"
#include "history/digests.h"
#include "history/sql.h"
#include "history/thinning.h"

#define APPLICATION_ID 0x6b766d73 /* "kvms" */
#define APPLICATION_ID_OFFSET 68
#define BUSY_TIMEOUT_MS 5000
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
	    sql_run(history, TEMPORARIES_IN_MEMORY, NULL, NULL) ||
	    sql_run(history, "PRAGMA application_id", NULL, &id) ||
	    sql_run(history, "PRAGMA user_version", NULL, &version) ||
	    sql_run(history, "SELECT count(*) FROM sqlite_master", NULL, &nr_tables))
		return sql_complain(history, "open");
	if (may_create && nr_tables == 0 && id == 0)
		return sqlite3_exec(history->db, schema, NULL, NULL, NULL)
			       ? sql_complain(history, "create")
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
	err = open_file(history, path, true);
	if (err)
		return err;
	/* Only once it is known to be ours. */
	return fchmod(history->lock_fd, 0600) ? log_errno("protect the history") : 0;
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
	AUTO(sql_finalize)
	sqlite3_stmt *statement =
		sql_prepare(history, "INSERT INTO snapshots VALUES (last_insert_rowid(), ?, ?)",
			    NUMBERS((double)archive->text_size));
	int result = statement ? sqlite3_bind_blob64(statement, 2, archive->bytes, archive->size,
						     SQLITE_STATIC)
			       : sqlite3_errcode(history->db);

	result = result ?: sqlite3_step(statement);
	return result == SQLITE_DONE ? 0 : result;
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
	sql_run(history, TEMPORARIES_IN_MEMORY, NULL, NULL);
}

/* The masks that the affinity backend has set are no pins, and the caller's snapshot keeps them. */
static int digest_as_pinned(struct digest *digest, const struct snapshot *snapshot,
			    const struct archive *archive)
{
	AUTO(snapshot_free) struct snapshot copy = { 0 };
	int err;

	if (!snapshot->sched.affinity.nr_narrowed)
		return digest_make(digest, snapshot);
	err = archive_unpack(archive, &copy);
	if (err)
		return err;
	snapshot_hide_narrowing(&copy);
	return digest_make(digest, &copy);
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
	/* A digest outlasts its snapshot, so SQLite must not give out an id again. */
	static const char next_id[] = "SELECT max(ifnull((SELECT max(id) FROM moments), 0),"
				      " ifnull((SELECT max(id) FROM digests), 0)) + 1";
	static const char add[] =
		"INSERT INTO moments (id, at, seconds, recorded, waiting) VALUES (?, ?, ?, ?, ?)";
	const double seconds = snapshot->seconds, waiting = waiting_in(snapshot);
	struct archive archive = { 0 };
	int result = archive_pack(snapshot, &archive) ? SQLITE_NOMEM : 0;
	AUTO_FREE void *bytes = archive.bytes;
	AUTO(digest_free) struct digest digest = { 0 };
	const double margin = 65536 + 1.2 * (double)archive.size;
	double now_s = 0, id = 0;

	result = result ?: digest_as_pinned(&digest, snapshot, &archive) ? SQLITE_NOMEM : 0;

	if (has_gone(history)) {
		log_warning("%s has been removed or replaced; opening it anew", history->path);
		if (reclaim(history))
			return -EIO;
	}
	result = result ?: sql_run(history, "BEGIN IMMEDIATE", NULL, NULL);
	result = result ?: digests_create(history);
	result = result ?: sql_run(history, latest, NULL, &now_s);
	result = result ?: sql_run(history, next_id, NULL, &id);
	now_s += seconds;
	/* A snapshot that has no digest yet is the only record of its time. */
	if (!history->is_catching_up)
		result = result ?: thinning_apply(history, now_s, (double)retention.keep_s);
	result = result ?: thinning_make_room(history, (double)retention.max_bytes - margin);
	result = result
			 ?: sql_run(history, add, NUMBERS(id, (double)now, seconds, now_s, waiting),
				    NULL);
	result = result ?: insert(history, &archive);
	result = sql_end(history, result ?: digests_add(history, id, &digest));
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

/* A snapshot covers the seconds before its time. After a clock was set back, the later is taken. */
int history_find(struct history *history, time_t at, struct snapshot *snapshot)
{
	int found =
		sql_load(history,
			 "SELECT id FROM moments ORDER BY max(at - seconds - ?1, ?1 - at, 0), id "
			 "DESC LIMIT 1",
			 NUMBERS((double)at), snapshot);

	if (found < 0)
		return found;
	if (!found)
		log_error("%s holds no snapshot yet", history->path);
	else if (fabs((double)(snapshot->recorded_at - at)) >
		 THINNING_COARSEST_S + 2 * snapshot->seconds)
		log_error("nothing was recorded at %s; the nearest snapshot is of %s",
			  when_format(at).text, when_format(snapshot->recorded_at).text);
	else
		return 0;
	return -ENODATA;
}

int history_find_worst(struct history *history, struct when_span span, struct snapshot *snapshot)
{
	const int found = sql_load(history,
				   "SELECT id FROM moments WHERE at > ? AND at - seconds < ?"
				   " ORDER BY waiting DESC, id DESC LIMIT 1",
				   NUMBERS((double)span.from, (double)span.to), snapshot);

	/* Thinning may have left none within a short span. */
	if (!found)
		return history_find(history, span.from + (span.to - span.from) / 2, snapshot);
	return found < 0 ? found : 0;
}

int history_find_peak(struct history *history, struct snapshot *snapshot)
{
	const int found = digests_complete(history, DIGESTS_ALL_TIME)
				  ?: sql_load(history,
					      "SELECT id FROM ranks JOIN moments USING (id)"
					      " ORDER BY sustained DESC, id DESC LIMIT 1",
					      NULL, snapshot);

	return found < 0 ? found : found ? 0 : -ENODATA;
}

void history_catch_up(struct history *history)
{
	int result = digests_catch_up(history, DIGESTS_ALL_TIME, &history->is_catching_up);

	if (result)
		log_warning("cannot digest the older snapshots in %s: %s", history->path,
			    sqlite3_errstr(result));
}

int history_step(struct history *history, int seconds, struct snapshot *snapshot)
{
	return sql_load(
		history,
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
		return sql_complain(&copy, "create");
	if (sql_run(history, "SELECT max(id) FROM moments", NULL, &last))
		return sql_complain(history, "read");
	while (id < last) {
		int err;

		if (sql_run(history, next, NUMBERS(last, id, seconds), &id) || id == 0)
			return sql_complain(history, "read");
		if (sql_load(history, "?", NUMBERS(id), &snapshot) <= 0) {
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
