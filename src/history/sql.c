// SPDX-License-Identifier: GPL-2.0-only
#include "history/sql.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/when.h"
#include "history/archive.h"

sqlite3_stmt *sql_prepare(const struct history *history, const char *sql, const double *numbers)
{
	sqlite3_stmt *statement = NULL;

	sqlite3_prepare_v2(history->db, sql, -1, &statement, NULL);
	for (int i = 0; numbers && i < MAX_NUMBERS && i < sqlite3_bind_parameter_count(statement);
	     i++)
		sqlite3_bind_double(statement, i + 1, numbers[i]);
	return statement;
}

int sql_step(const struct history *history, sqlite3_stmt *statement, double *ret)
{
	const int result = statement ? sqlite3_step(statement) : sqlite3_errcode(history->db);

	if (ret)
		*ret = result == SQLITE_ROW ? sqlite3_column_double(statement, 0) : 0;
	return result == SQLITE_ROW || result == SQLITE_DONE ? 0 : result;
}

int sql_run(const struct history *history, const char *sql, const double *numbers, double *ret)
{
	AUTO(sql_finalize) sqlite3_stmt *statement = sql_prepare(history, sql, numbers);

	return sql_step(history, statement, ret);
}

int sql_end(const struct history *history, int result)
{
	result = result ?: sql_run(history, "COMMIT", NULL, NULL);
	if (result && !sqlite3_get_autocommit(history->db))
		sql_run(history, "ROLLBACK", NULL, NULL);
	return result;
}

int sql_complain(const struct history *history, const char *action)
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

int sql_load(struct history *history, const char *query, const double *numbers,
	     struct snapshot *snapshot)
{
	AUTO(snapshot_free) struct snapshot loaded = { 0 };
	AUTO(sql_finalize) sqlite3_stmt *statement = NULL;
	AUTO_FREE char *sql = NULL;
	int result;

	if (asprintf(&sql,
		     "SELECT id, at, text_size, zlib FROM moments JOIN snapshots USING (id) WHERE "
		     "id = (%s)",
		     query) < 0)
		return log_errno("read the history");
	statement = sql_prepare(history, sql, numbers);
	result = statement ? sqlite3_step(statement) : SQLITE_ERROR;
	if (result != SQLITE_ROW)
		return result == SQLITE_DONE ? 0 : sql_complain(history, "read");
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
