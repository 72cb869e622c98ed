// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "fixture.h"
#include "history/anonymise.h"
#include "history/chronicle.h"
#include "history/digest.h"
#include "report/history.h"
#include "staged_host.h"
#include "stats/demand.h"

#define START 1800000000L
#define MINUTE 60L
#define HOUR 3600L
#define DAY (24 * HOUR)

static char path[128];
static struct history history;
static struct snapshot host, found;
static struct chronicle chronicle;
static struct retention retention;
static time_t now;

static void open_to_record(void)
{
	assert_int_equal(history_open_to_record(&history, path), 0);
	sqlite3_exec(history.db, "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY", NULL,
		     NULL, NULL);
}

static void close_history(void)
{
	history_close(&history);
	history = (struct history){ 0 };
}

static int setup(void **state)
{
	if (fixture_setup(state))
		return -1;
	snprintf(path, sizeof(path), "%s/history.db", fixture_root());
	retention = (struct retention){ 7 * DAY, 1 << 30 };
	now = START;
	open_to_record();
	return 0;
}

static int teardown(void **state)
{
	close_history();
	chronicle_free(&chronicle);
	snapshot_free(&host);
	snapshot_free(&found);
	return fixture_teardown(state);
}

static void record(time_t seconds)
{
	for (const time_t end = now + seconds; now < end;) {
		now += (time_t)host.seconds;
		assert_int_equal(history_add(&history, &host, now, retention), 0);
	}
}

#define RECORD(seconds, ...) (STAGE(&host, 15, __VA_ARGS__), record(seconds))
#define SHOP(...) { "shop", 10, __VA_ARGS__ }
#define DB(...) { "db", 20, __VA_ARGS__ }
#define CALM .run = 0.2
#define WAITS(share, name) .run = 0.2, .wait = (share), .hog = (name)

/* One long snapshot ages all the others. */
static void let_pass(time_t seconds)
{
	STAGE(&host, (double)seconds, { "other", 90, CALM });
	record(seconds);
}

static void ask(time_t from, time_t to)
{
	chronicle_free(&chronicle);
	chronicle.span = (struct when_span){ from, to };
	assert_int_equal(chronicle_read(&history, &chronicle), 0);
}

static void assert_episode(size_t index, const char *vm, time_t from, time_t seconds, double steal,
			   const char *culprit)
{
	const struct episode *episode;

	assert_true(index < chronicle.episodes.nr);
	episode = &chronicle.episodes.items[index];
	assert_string_equal(episode->vm->identity.name, vm);
	assert_int_equal(episode->stretch.from, START + from);
	assert_int_equal(episode->stretch.to - episode->stretch.from, seconds);
	assert_float_equal((episode->stretch.wait_s + episode->stretch.held_s) /
				   episode->stretch.seconds,
			   steal, 0.002);
	assert_string_equal(episode->culprits->blame->name, culprit);
}

static const char *text(void)
{
	assert_int_equal(
		chronicle.compares
			? report_comparison_text(&chronicle, stderr)
			: report_history_text(&chronicle, (struct history_style){ 0 }, stderr),
		0);
	return fixture_take_log();
}

static void each_episode_has_its_time_and_its_culprit(void **state)
{
	RECORD(MINUTE, SHOP(CALM), DB(CALM));
	RECORD(45, SHOP(WAITS(0.6, "ci")), DB(CALM));
	RECORD(15, SHOP(CALM), DB(CALM));
	RECORD(30, SHOP(WAITS(0.5, "zstd")), DB(.run = 0.25, .held = 0.75));
	RECORD(MINUTE, SHOP(WAITS(0.5, "rsync")), DB(CALM));
	RECORD(30, SHOP(CALM), DB(CALM));
	ask(START, now);
	assert_int_equal(chronicle.episodes.nr, 4);
	assert_episode(0, "shop", 60, 45, 0.6, "ci");
	assert_episode(1, "shop", 120, 30, 0.5, "zstd");
	assert_episode(2, "db", 120, 30, 0.75, "/20.scope");
	assert_episode(3, "shop", 150, 60, 0.5, "rsync");
	assert_contains(text(), "shop waited for process zstd\n");
	assert_contains(text(), "db was held by its own cap, which is meant");
	assert_contains(text(), "\n____________555555555___555555555555555555______");

	ask(START + 75, START + 110);
	assert_episode(0, "shop", 75, 30, 0.6, "ci");
	assert_contains(text(), "30s+");
}

static void a_spike_stands_out_of_lasting_trouble_but_noise_does_not(void **state)
{
	for (int i = 0; i < 8; i++) {
		RECORD(15, SHOP(WAITS(0.08, "a")));
		RECORD(15, SHOP(WAITS(0.12, i % 2 ? "a" : "b")));
	}
	RECORD(30, SHOP(WAITS(0.7, "zstd")));
	RECORD(MINUTE, SHOP(WAITS(0.12, "a")));
	ask(START, now);
	assert_int_equal(chronicle.episodes.nr, 3);
	assert_episode(1, "shop", 240, 30, 0.7, "zstd");
	assert_contains(text(), "%), process ");
}

static void a_process_is_named_for_the_snapshots_in_which_it_begins_and_ends(void **state)
{
	const struct blame cgroup = { "cgroup", "/backup", false, "" };
	const struct blame load = { "setting", "the load on its CPUs", false, "" };
	const struct blame process = { "process", "zstd", false, "/backup" };
	const struct blame *const blames[] = { &load,	&process, &cgroup, NULL, &process,
					       &cgroup, &cgroup,  &cgroup, NULL };
	AUTO(cutter_free) struct cutter cutter = { 0 };
	const struct episode *episodes;

	array_for_each(blame, blames, ARRAY_SIZE(blames)) {
		const struct stretch next = { .nr_snapshots = 1,
					      .seconds = 10,
					      .lost_s = *blame ? 5 : 0 };

		assert_int_equal(cutter_add(&cutter, &next, *blame, &chronicle.episodes), 0);
	}
	episodes = chronicle.episodes.items;
	assert_int_equal(chronicle.episodes.nr, 3);
	assert_true(episodes[0].culprits->blame == &process && episodes[0].culprits->lost_s == 15);
	assert_ptr_equal(episodes[2].culprits->blame, &cgroup);
}

static void a_spare_vm_is_meant_to_wait(void **state)
{
	const struct sched_vm spare = { .pid = 10, .terms.class = CLASS_SPARE };

	RECORD(30, SHOP(WAITS(0.6, "ci")));
	host.vms[0].sched = &spare;
	record(30);
	ask(START, now);
	assert_episode(0, "shop", 0, 30, 0.6, "ci");
	assert_episode(1, "shop", 30, 30, 0.6, "class");
	assert_contains(text(), "shop waited as a spare VM");
}

/* The second thread of the first VM becomes a helper. */
static void stage_helper(enum thread_kind kind, enum figure_id figure, double share)
{
	struct snapshot_thread *helper = &host.vms[0].threads[1];

	helper->kind = kind;
	helper->figures[figure].value = share;
}

static void a_helper_that_waits_or_is_held_makes_an_episode(void **state)
{
	STAGE(&host, 15, SHOP(WAITS(0, "zstd")));
	stage_helper(THREAD_IO, FIGURE_WAIT, 0.4);
	record(30);
	stage_helper(THREAD_TIMER, FIGURE_WAIT, 0.4);
	record(30);
	STAGE(&host, 15, SHOP(WAITS(0.6, "ci")));
	stage_helper(THREAD_IO, FIGURE_WAIT, 0.7);
	record(30);
	STAGE(&host, 15, SHOP(CALM));
	host.vms[0].cgroups->quota_us = 1000;
	stage_helper(THREAD_MAIN, FIGURE_HELD, 0.5);
	record(30);
	ask(START, now);
	assert_int_equal(chronicle.episodes.nr, 3);
	assert_episode(0, "shop", 0, 30, 0, "zstd");
	assert_episode(1, "shop", 60, 30, 0.6, "ci");
	assert_episode(2, "shop", 90, 30, 0, "/10.scope");
	assert_contains(text(), " 40%  an I/O thread of shop waited for process zstd\n");
	assert_contains(text(), " 50%  shop was held by cgroup /10.scope\n");
}

static void thinning_keeps_each_vms_bad_minutes_and_true_totals(void **state)
{
	RECORD(2 * MINUTE, SHOP(CALM), DB(CALM));
	RECORD(MINUTE, SHOP(CALM), DB(WAITS(0.8, "ci")));
	RECORD(2 * MINUTE, SHOP(CALM), DB(CALM));
	RECORD(30, SHOP(WAITS(0.2, "zstd")), DB(CALM));
	RECORD(14 * MINUTE + 30, SHOP(CALM), DB(CALM));
	let_pass(5 * DAY);
	ask(START, START + 20 * MINUTE);
	assert_episode(0, "db", 120, 60, 0.8, "ci");
	assert_episode(1, "shop", 300, 30, 0.2, "zstd");
	assert_float_equal(sums_means(chronicle.tracks[0].sums).steal, 0.2 * 30 / 1200, 1e-5);
	assert_float_equal(chronicle.tracks[1].sums->cpus, 0.4 * 1200, 0.01);
	assert_false(chronicle.nr_gaps || chronicle.thinned_until);

	/* doctor can look at shop's trouble too, although the calm around it has been thinned out.
	 */
	assert_int_equal(history_find(&history, START + 320, &found), 0);
	assert_float_equal(found.vms[0].figures[FIGURE_WAIT].value, 0.2, 0.001);
	for (int n = 0; history_step(&history, 1, &found); n++)
		assert_true(n < 5);

	let_pass(3 * DAY);
	ask(START, START + 20 * MINUTE);
	assert_int_equal(chronicle.nr_tracks, 0);
	assert_int_equal(chronicle.episodes.nr, 0);
}

static void extra_snapshots_give_way_before_any_time_is_lost(void **state)
{
	for (int i = 0; i < 100; i++) {
		RECORD(15, SHOP(CALM));
		RECORD(15, SHOP(WAITS(0.5, "ci")));
	}
	let_pass(2 * DAY);
	retention.max_bytes = 190000;
	RECORD(15, SHOP(CALM));
	assert_int_equal(history_find(&history, START, &found), 0);
	for (int n = 0; history_step(&history, 1, &found); n++)
		assert_true(n < 50);
	ask(START, now);
	assert_int_equal(chronicle.episodes.nr, 100);
}

static void the_peak_is_sustained_and_outlasts_thinning(void **state)
{
	assert_int_equal(history_find_peak(&history, &found), -ENODATA);
	RECORD(15, SHOP(.run = 1));
	RECORD(6 * MINUTE, SHOP(CALM));
	RECORD(30, SHOP(.run = 1));
	RECORD(4 * MINUTE, SHOP(.run = 0.2, .wait = 0.02));
	RECORD(6 * MINUTE, SHOP(.run = 0.7));
	RECORD(6 * MINUTE, SHOP(.run = 0.2, .wait = 0.02));
	let_pass(2 * DAY);
	assert_int_equal(history_find_peak(&history, &found), 0);
	assert_float_equal(demand_of(found.vms), 1.4, 0.001);
}

static void a_gap_ends_an_episode_and_counts_for_nothing(void **state)
{
	RECORD(MINUTE, SHOP(WAITS(0.6, "ci")));
	now += HOUR;
	record(MINUTE);
	ask(START, now);
	assert_episode(0, "shop", 0, 60, 0.6, "ci");
	assert_episode(1, "shop", HOUR + 60, 60, 0.6, "ci");
	assert_float_equal(sums_means(chronicle.tracks->sums).steal, 0.6, 0.001);
	assert_true(chronicle.nr_gaps == 1 && chronicle.gaps->from == START + 60 &&
		    chronicle.gaps->to == START + 60 + HOUR);
	assert_contains(text(), "\n5      ");
}

static void times_in_whole_seconds_leave_no_holes_in_a_line(void **state)
{
	STAGE(&host, 0.9, SHOP(CALM));
	for (int second = 1; second <= 3; second++)
		assert_int_equal(history_add(&history, &host, START + second, retention), 0);
	ask(START, START + 3);
	array_for_each(steal, chronicle.tracks->line, LINE_COLUMNS)
		assert_true(*steal == 0);
}

static void a_vm_is_followed_through_restarts_and_new_names(void **state)
{
	RECORD(30, SHOP(.id = "107", CALM), { "web", 20, CALM }, { "web", 30, CALM },
	       { "mail", 40, "1", CALM });
	RECORD(30, { "web", 30, CALM }, { "store", 50, "107", CALM }, { "web", 60, CALM },
	       { "mail", 70, "2", CALM });
	ask(START, now);
	assert_int_equal(chronicle.nr_tracks, 5);
	assert_contains(text(), "  store, formerly shop, restarted\n");
	assert_contains(text(), "  web (pid 30)\n");
	assert_contains(text(), "  web (pid 60), restarted\n");
	assert_contains(text(), "  mail (pid 40), seen for 30s\n");
}

static void a_comparison_keeps_the_sides_apart(void **state)
{
	RECORD(MINUTE, SHOP(WAITS(0.4, "ci")));
	RECORD(15, SHOP(WAITS(0.8, "ci")));
	STAGE(&host, 15, SHOP(.run = 0.55, .wait = 0.05), DB(CALM));
	strcpy(host.scheduler, "kvmsched");
	record(MINUTE);
	chronicle = (struct chronicle){ .span = { START, now },
					.compares = true,
					.change = { START + 70, START + 70 } };
	assert_int_equal(chronicle_read(&history, &chronicle), 0);
	assert_contains(text(),
			"   40.0%    5.0%   -35.0      0.40    1.10      1.20    1.20  shop\n");
	assert_contains(text(),
			"       -    0.0%       -         -    0.40         -    0.40  db\n");
	assert_contains(
		text(),
		"wanted 1.20 of the host's 2 CPUs, on average\n  scheduler  default\nAfter");
	assert_contains(text(),
			"wanted 1.60 of the host's 4 CPUs, on average\n  scheduler  kvmsched\n");
	assert_contains(text(), "The load was higher");
}

static void waiting_that_was_not_measured_is_no_all_clear(void **state)
{
	STAGE(&host, 15, SHOP(CALM));
	host.vms[0].figures[FIGURE_WAIT] = figure_unavailable("why");
	record(30);
	ask(START, now);
	assert_contains(text(), "The waiting of 1 VM could not be measured");
	assert_contains(text(), "      -   0.40  shop\n");
}

static void a_damaged_digest_is_a_gap(void **state)
{
	RECORD(45, SHOP(WAITS(0.6, "ci")));
	sqlite3_exec(history.db, "UPDATE digests SET entries = x'01ffffff7f' WHERE id = 2", NULL,
		     NULL, NULL);
	ask(START, now);
	assert_contains(fixture_take_log(), "damaged");
	assert_true(chronicle.nr_gaps == 1 && chronicle.episodes.nr == 2);
}

static int anonymise(struct snapshot *snapshot, void *redactor)
{
	return anonymise_host(redactor, snapshot);
}

static void an_excerpt_has_episodes_but_no_names(void **state)
{
	AUTO(redactor_free) struct redactor redactor = { 0 };
	struct excerpt excerpt;

	RECORD(30, { "secret-vm", 10, "secret-id", WAITS(0.6, "secret-job") });
	assert_int_equal(redactor_arm(&redactor), 0);
	assert_int_equal(history_excerpt(&history, HOUR, anonymise, &redactor, &excerpt), 0);
	assert_null(memmem(excerpt.bytes, excerpt.size, "secret", strlen("secret")));
	assert_non_null(memmem(excerpt.bytes, excerpt.size, "!process ", strlen("!process ")));
	free(excerpt.bytes);
}

/*
 * Release 0.2.0, as of commit a376509, has written this file from staged hosts. shop and db were
 * calm but for these times, in seconds from START:
 *
 *      0 -  1200  snapshots of 15 s, since thinned out; shop waited 60% for zstd from 300 to 330
 *   1200 - 12000  snapshots of 10 minutes
 *  12000 - 12300  snapshots of 15 s; db waited 40% for ci from 12060 to 12120
 */
static void put_released_file(void)
{
	static char bytes[1 << 18];
	gzFile packed = gzopen("tests/unit/history/release-0.2.0.db.gz", "rb");
	const int size = gzread(packed, bytes, sizeof(bytes));
	FILE *file;

	gzclose(packed);
	close_history();
	assert_in_range(size, 1, sizeof(bytes) - 1);
	file = fopen(path, "w");
	assert_int_equal(fwrite(bytes, 1, size, file), size);
	assert_int_equal(fclose(file), 0);
	now = START + 12300;
}

static void assert_released_file_is_whole(void)
{
	size_t nr = 1;

	ask(START, START + 12300);
	assert_int_equal(chronicle.episodes.nr, 2);
	assert_episode(0, "shop", 300, 15, 0.6, "zstd");
	assert_episode(1, "db", 12060, 60, 0.4, "ci");
	assert_int_equal(chronicle.nr_gaps, 0);
	assert_contains(text(), "an earlier release has kept only the host's worst");
	assert_int_equal(history_find(&history, START, &found), 0);
	while (history_step(&history, 1, &found) > 0 && found.recorded_at <= START + 12300)
		nr++;
	assert_int_equal(nr, 21 + 18 + 20);
	assert_int_equal(history_find_peak(&history, &found), 0);
}

static void a_released_file_opens_whole_and_is_digested_once(void **state)
{
	put_released_file();
	assert_int_equal(history_open_to_read(&history, path), 0);
	assert_released_file_is_whole();
	close_history();
	assert_int_equal(history_open_to_read(&history, path), 0);
	assert_released_file_is_whole();
	assert_int_equal(sqlite3_total_changes(history.db), 0);
}

/* Modes do not stop root, so the file is opened as SQLite would open one that is read-only. */
static void open_read_only(void)
{
	close_history();
	history.path = path;
	assert_int_equal(sqlite3_open_v2(path, &history.db, SQLITE_OPEN_READONLY, NULL), 0);
}

static void a_released_file_opens_whole_if_it_is_read_only(void **state)
{
	put_released_file();
	open_read_only();
	assert_released_file_is_whole();

	close_history();
	assert_int_equal(history_open_to_read(&history, path), 0);
	ask(START + 12090, now);
	open_read_only();
	assert_released_file_is_whole();
}

static void a_recorder_goes_on_in_a_released_file(void **state)
{
	put_released_file();
	open_to_record();
	history_catch_up(&history);
	do {
		RECORD(15, SHOP(CALM), DB(CALM));
		history_catch_up(&history);
	} while (history.is_catching_up);
	assert_released_file_is_whole();
	let_pass(2 * DAY);
	ask(START, now);
	assert_episode(1, "db", 12060, 60, 0.4, "ci");
}

/* These are the statements of that release's recorder, which may run on after an upgrade. */
static void the_released_recorder_can_go_on_beside_a_reader(void **state)
{
	static const char add[] =
		"INSERT INTO moments (at, seconds, recorded, waiting) VALUES (1800012315, 15, "
		"12315, 0);"
		"INSERT INTO snapshots SELECT last_insert_rowid(), text_size, zlib FROM snapshots"
		" JOIN moments USING (id) WHERE at = 1800012090";
	AUTO(history_close) struct history recorder = { 0 };

	put_released_file();
	assert_int_equal(
		history_open_to_record(&recorder, path) ?: history_open_to_read(&history, path), 0);
	assert_released_file_is_whole();
	assert_int_equal(sqlite3_exec(recorder.db, add, NULL, NULL, NULL), 0);
	ask(START, now + 15);
	assert_episode(2, "db", 12300, 15, 0.4, "ci");
}

/* Worked out by hand from the format in digest.c. */
static void a_stored_digest_keeps_its_meaning(void **state)
{
	static const uint8_t bytes[] = {
		2, 0xc9, 1, 0xa0, 0x1f, 100, 50, 25, 120, 7, 0x30, 1, 2, 0
	};
	AUTO(digest_free) struct digest digest = { 0 };
	const struct reading *reading;

	assert_int_equal(digest_decode(&digest, bytes, sizeof(bytes)), 0);
	reading = &digest.entries->reading;
	assert_true(digest.entries[0].vm == 3 && digest.entries[0].culprits[LOSS_WAIT] == 7);
	assert_float_equal(reading->cpus, 0.4, 1e-6);
	assert_float_equal(reading->demand, 0.1, 1e-6);
	assert_float_equal(reading->wait, 0.005, 1e-6);
	assert_float_equal(reading->held, 0.0025, 1e-6);
	assert_float_equal(reading->worst[LOSS_WAIT], 0.12, 1e-6);
	assert_true(digest.entries[1].vm == 2 && !digest.entries[1].reading.has_steal);
	for (size_t size = 0; size < sizeof(bytes); size++)
		assert_int_equal(digest_decode(&digest, bytes, size), -EBADMSG);
}

#define history_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		history_test(each_episode_has_its_time_and_its_culprit),
		history_test(a_spike_stands_out_of_lasting_trouble_but_noise_does_not),
		history_test(a_process_is_named_for_the_snapshots_in_which_it_begins_and_ends),
		history_test(a_spare_vm_is_meant_to_wait),
		history_test(a_helper_that_waits_or_is_held_makes_an_episode),
		history_test(thinning_keeps_each_vms_bad_minutes_and_true_totals),
		history_test(extra_snapshots_give_way_before_any_time_is_lost),
		history_test(the_peak_is_sustained_and_outlasts_thinning),
		history_test(a_gap_ends_an_episode_and_counts_for_nothing),
		history_test(times_in_whole_seconds_leave_no_holes_in_a_line),
		history_test(a_vm_is_followed_through_restarts_and_new_names),
		history_test(a_comparison_keeps_the_sides_apart),
		history_test(waiting_that_was_not_measured_is_no_all_clear),
		history_test(a_damaged_digest_is_a_gap),
		history_test(an_excerpt_has_episodes_but_no_names),
		history_test(a_released_file_opens_whole_and_is_digested_once),
		history_test(a_released_file_opens_whole_if_it_is_read_only),
		history_test(a_recorder_goes_on_in_a_released_file),
		history_test(the_released_recorder_can_go_on_beside_a_reader),
		history_test(a_stored_digest_keeps_its_meaning),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
