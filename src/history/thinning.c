// SPDX-License-Identifier: GPL-2.0-only
/*
 * Only whole snapshots are thinned out. The digests, which have each VM's figures and culprits,
 * stay until they expire. These snapshots are kept:
 *
 *  - of each grain of time, the one in which the VMs waited most;
 *  - of each hour, the one with the highest sustained demand, so that a peak is left when a higher
 *    one expires;
 *  - as an extra, each in which some VM's trouble began or grew. On a large and restless host that
 *    may be most of them, so extras are kept only while the file is under half of its limit.
 */
#include "history/thinning.h"

#include <math.h>

#include "base/array.h"
#include "history/sql.h"

#define PEAK_GRAIN_S 3600
#define EXTRA_RISE 0.05
/* The grain of an extra, which no tier looks at again. */
#define EXTRA 1e9

static const struct tier {
	double age_s, grain_s;
} tiers[] = { { 3 * 3600, 60 }, { 86400, THINNING_COARSEST_S } };

/* The parameters are the grain, the end of the tier, PEAK_GRAIN_S, EXTRA_RISE and EXTRA. */
#define IS_DUE "grain < ?1 AND recorded < ?2"
#define IS_SURPLUS                                                                     \
	IS_DUE " AND id NOT IN (SELECT id FROM (SELECT id, max(waiting) FROM moments"  \
	       "  WHERE " IS_DUE " GROUP BY CAST(recorded / ?1 AS INTEGER)))"          \
	       " AND id NOT IN (SELECT id FROM (SELECT id, max(sustained)"             \
	       "  FROM moments JOIN ranks USING (id)"                                  \
	       "  WHERE recorded < ?2 + ?3 AND recorded >= (SELECT min(recorded) - ?3" \
	       "   FROM moments WHERE " IS_DUE ") GROUP BY CAST(recorded / ?3 AS INTEGER)))"

static int apply_tier(const struct history *history, const struct tier *tier, double now_s)
{
	static const char *const steps[] = {
		("UPDATE moments SET grain = ?5 WHERE " IS_SURPLUS
		 " AND (SELECT rise FROM ranks WHERE ranks.id = moments.id) >= ?4"),
		("DELETE FROM moments WHERE " IS_SURPLUS),
		("UPDATE moments SET grain = ?1 WHERE " IS_DUE),
	};
	const double end_s = floor((now_s - tier->age_s) / tier->grain_s) * tier->grain_s;
	const double *numbers = NUMBERS(tier->grain_s, end_s, PEAK_GRAIN_S, EXTRA_RISE, EXTRA);
	double is_due;
	int result = sql_run(history, "SELECT 1 FROM moments WHERE " IS_DUE, numbers, &is_due);

	array_for_each(step, steps, is_due ? ARRAY_SIZE(steps) : 0)
		result = result ?: sql_run(history, *step, numbers, NULL);
	return result;
}

static int expire(const struct history *history, double before_s)
{
	static const char *const steps[] = {
		"DELETE FROM moments WHERE recorded < ?",
		/* Ids grow with the time of recording, so this reads only the rows that go. */
		("DELETE FROM digests WHERE id < ifnull((SELECT id FROM digests WHERE recorded >= ?"
		 " ORDER BY id LIMIT 1), 9e18)"),
		"DELETE FROM labels WHERE needed_until < ?",
	};
	int result = 0;

	array_for_each(step, steps, ARRAY_SIZE(steps))
		result = result ?: sql_run(history, *step, NUMBERS(before_s), NULL);
	return result;
}

int thinning_apply(const struct history *history, double now_s, double keep_s)
{
	int result = expire(history, now_s - keep_s);

	array_for_each(tier, tiers, ARRAY_SIZE(tiers))
		result = result ?: apply_tier(history, tier, now_s);
	return result;
}

static int drop_an_extra(const struct history *history, bool *ret_dropped)
{
	const int result = sql_run(history,
				   "DELETE FROM moments WHERE id = (SELECT id FROM moments"
				   " WHERE grain = ? ORDER BY recorded LIMIT 1)",
				   NUMBERS(EXTRA), NULL);

	*ret_dropped = sqlite3_changes(history->db);
	return result;
}

/* The latest snapshot always stays, since it has the time of recording. */
static int drop_the_oldest(const struct history *history, bool *ret_dropped)
{
	static const char second[] = "SELECT recorded FROM moments ORDER BY id LIMIT 1 OFFSET 1";
	const int nr_changes = sqlite3_total_changes(history->db);
	double second_s;
	int result = sql_run(history, second, NULL, &second_s);

	result = result ?: expire(history, second_s);
	*ret_dropped = sqlite3_total_changes(history->db) != nr_changes;
	return result;
}

static int drop_down_to(const struct history *history, double max_bytes,
			int (*drop)(const struct history *history, bool *ret_dropped))
{
	static const char weigh[] = "SELECT (page_count - freelist_count) * page_size FROM"
				    " pragma_page_count, pragma_freelist_count, pragma_page_size";
	bool dropped = true;
	int result = 0;

	while (!result && dropped) {
		double bytes;

		result = sql_run(history, weigh, NULL, &bytes);
		if (result || bytes <= max_bytes)
			break;
		result = drop(history, &dropped);
	}
	return result;
}

int thinning_make_room(const struct history *history, double max_bytes)
{
	return drop_down_to(history, max_bytes / 2, drop_an_extra)
		       ?: drop_down_to(history, max_bytes, drop_the_oldest);
}
