// SPDX-License-Identifier: GPL-2.0-only
#include "backend/affinity/holds.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "backend/affinity/masks.h"
#include "backend/backend.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "host/task_stat.h"

#define JOURNAL "journal"

/* Only this boot needs the journal, but the next should not find half of one. */
static int save(const struct journal *journal, const char *state_dir)
{
	AUTO_FREE char *text = journal_format(journal);
	const int err = text ? file_replace(state_dir, JOURNAL, text, true) : -ENOMEM;

	if (err)
		log_error("cannot write %s/" JOURNAL ": %s. No mask is narrowed without a record.",
			  state_dir, strerror(-err));
	return err;
}

static int discard(const char *state_dir)
{
	const int err = file_remove(state_dir, JOURNAL);

	if (!err || err == -ENOENT)
		return 0;
	log_error("cannot remove %s/" JOURNAL ": %s", state_dir, strerror(-err));
	return err;
}

static int identify_boot(const char *root, struct boot_id *ret)
{
	int err = kernel_boot_id(root, ret);

	if (err)
		log_error("cannot read the kernel's boot id: %s", strerror(-err));
	return err;
}

int holds_open(struct holds *holds, const char *root, const char *state_dir)
{
	int err = holds_recover(root, state_dir) ?: identify_boot(root, &holds->journal.boot) ?: save(&holds->journal, state_dir);

	if (!err)
		holds->state_dir = state_dir;
	return err;
}

struct hold *holds_find(const struct holds *holds, pid_t tid)
{
	return ARRAY_FIND_ID(holds->journal.holds, holds->journal.nr_holds, tid);
}

cpu_set_t hold_allowed(const struct hold *hold)
{
	return CPU_COUNT(&hold->pin) ? hold->pin : hold->cpuset;
}

int holds_stage(struct holds *holds, const struct hold *wanted)
{
	struct journal *journal = &holds->journal;
	struct hold *hold = holds_find(holds, wanted->tid);

	if (hold) {
		hold->before = hold->given;
		hold->given = wanted->given;
		hold->seat = wanted->seat;
	} else {
		if (ARRAY_APPEND(journal->holds, journal->nr_holds, *wanted)) {
			log_error("out of memory");
			return -ENOMEM;
		}
		for (hold = &journal->holds[journal->nr_holds - 1];
		     hold > journal->holds && hold[-1].tid > wanted->tid; hold--)
			*hold = hold[-1];
		*hold = *wanted;
		hold->since_ticks = task_stat_now_ticks();
	}
	hold->state = HOLD_STAGED;
	return 0;
}

/* The kernel has no compare-and-swap for masks. This leaves a rival a few microseconds. */
static bool exchange(pid_t tid, const cpu_set_t *expected, const cpu_set_t *wanted)
{
	cpu_set_t found;
	int err = masks_get(tid, &found);

	if (err || !CPU_EQUAL(&found, expected))
		return false;
	err = masks_set(tid, wanted);
	if (err && err != -ESRCH)
		log_warning("cannot change the CPUs of thread %d: %s", tid, strerror(-err));
	return !err;
}

/*
 * A thread that must move would land on any CPU of its new mask, so it goes by way of its seat. If
 * a step fails, the hold says what the thread last had from us, and the next look deals with it.
 */
static void narrow(int root_fd, struct hold *hold)
{
	const cpu_set_t from = CPU_COUNT(&hold->before) ? hold->before : hold_allowed(hold);
	const bool by_seat = CPU_COUNT(&hold->seat);

	if (!masks_same_thread(root_fd, hold) ||
	    !exchange(hold->tid, &from, by_seat ? &hold->seat : &hold->given))
		hold->given = hold->before;
	else if (by_seat && !exchange(hold->tid, &hold->seat, &hold->given))
		hold->given = hold->seat;
}

/* Once for each process with a thread that is changing, or else for all. Returns how many. */
static int free_heirs(int root_fd, const struct journal *journal, bool of_all)
{
	int count = 0, err = 0;
	pid_t last = 0;

	array_for_each(hold, journal->holds, journal->nr_holds) {
		int result;

		if (hold->pid == last || (!of_all && hold->state == HOLD_KEPT))
			continue;
		last = hold->pid;
		result = masks_free_heirs(root_fd, journal, last);
		if (result < 0)
			err = result;
		else
			count += result;
	}
	return err ?: count;
}

void holds_free_heirs(const struct holds *holds)
{
	free_heirs(holds->root_fd, &holds->journal, true);
}

static bool any_is(const struct journal *journal, enum hold_state state)
{
	array_for_each(hold, journal->holds, journal->nr_holds)
		if (hold->state == state)
			return true;
	return false;
}

static void settle(struct journal *journal)
{
	size_t nr_kept = 0;

	array_for_each(hold, journal->holds, journal->nr_holds) {
		if (hold->state == HOLD_LEAVING)
			continue;
		hold->state = HOLD_KEPT;
		CPU_ZERO(&hold->before);
		CPU_ZERO(&hold->seat);
		journal->holds[nr_kept++] = *hold;
	}
	journal->nr_holds = nr_kept;
}

int holds_commit(struct holds *holds)
{
	struct journal *journal = &holds->journal;
	const bool narrows = any_is(journal, HOLD_STAGED);
	int result = narrows ? save(journal, holds->state_dir) : 0;

	if (!narrows && !any_is(journal, HOLD_LEAVING))
		return 0;
	array_for_each(hold, journal->holds, journal->nr_holds) {
		if (result >= 0 && hold->state == HOLD_STAGED)
			narrow(holds->root_fd, hold);
		else if (result >= 0 && hold->state == HOLD_LEAVING)
			result = masks_give_back(holds->root_fd, journal, hold);
	}
	if (result >= 0)
		result = free_heirs(holds->root_fd, journal, false);
	if (result < 0)
		return result;
	/* A mask that is only history must not pass for ours if someone asks for it later. */
	settle(journal);
	return save(journal, holds->state_dir);
}

/* Goes on past errors. Returns how many threads it changed, or a negative errno. */
static int give_all_back(int root_fd, const struct journal *journal)
{
	int count = 0, err = 0, result;

	array_for_each(hold, journal->holds, journal->nr_holds) {
		result = masks_give_back(root_fd, journal, hold);
		if (result < 0)
			err = result;
		else
			count += result;
	}
	result = free_heirs(root_fd, journal, true);
	return err ?: (result < 0 ? result : count + result);
}

void holds_close(struct holds *holds)
{
	if (holds->state_dir && give_all_back(holds->root_fd, &holds->journal) >= 0)
		discard(holds->state_dir);
	journal_free(&holds->journal);
	holds->state_dir = NULL;
}

bool holds_need_recovery(const char *state_dir)
{
	AUTO_CLOSE int dir_fd = file_open_dir(AT_FDCWD, "%s", state_dir);
	struct stat status;

	if (dir_fd < 0)
		return dir_fd != -ENOENT;
	return fstatat(dir_fd, JOURNAL, &status, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
}

/* Whoever can write a journal can have us change any thread's mask. */
static int read_text(const char *state_dir, char **ret, size_t *ret_size)
{
	AUTO_CLOSE int dir_fd = file_open_dir(AT_FDCWD, "%s", state_dir);
	struct stat status;
	int err = dir_fd;

	if (dir_fd >= 0)
		err = fstatat(dir_fd, JOURNAL, &status, AT_SYMLINK_NOFOLLOW) ? -errno : 0;
	if (!err && (!S_ISREG(status.st_mode) || (status.st_uid && status.st_uid != geteuid()))) {
		log_error("%s/" JOURNAL " is not a plain file that belongs to this user or to root",
			  state_dir);
		return -EPERM;
	}
	err = err ?: file_read(dir_fd, JOURNAL, ret, ret_size);
	if (err)
		log_error("cannot read %s/" JOURNAL ": %s", state_dir, strerror(-err));
	return err;
}

static int replay(const char *root, const struct journal *journal)
{
	AUTO_CLOSE int root_fd = file_open_dir(AT_FDCWD, "%s", root);
	struct boot_id boot;
	int result = identify_boot(root, &boot);

	if (result || strcmp(boot.text, journal->boot.text) != 0)
		return result;
	result = give_all_back(root_fd, journal);
	if (result > 0)
		log_info("restored the CPUs of %d thread%s that an earlier kvmsched had narrowed",
			 result, result == 1 ? "" : "s");
	return result < 0 ? result : 0;
}

int holds_recover(const char *root, const char *state_dir)
{
	AUTO(journal_free) struct journal journal = { 0 };
	AUTO_FREE char *text = NULL;
	size_t size = 0;
	int err, flaw;

	if (!holds_need_recovery(state_dir))
		return 0;
	err = read_text(state_dir, &text, &size);
	if (err)
		return err;
	flaw = journal_parse(text, size, &journal);
	err = replay(root, &journal);
	if (flaw == -EBADMSG)
		log_error("%s/" JOURNAL " is torn: %s. Some threads may still be narrowed. Check "
			  "their allowed_cpus in 'kvmsched vms --json', and then remove the file.",
			  state_dir, journal.damage);
	else if (flaw == -EPROTONOSUPPORT)
		log_error("cannot use %s/" JOURNAL ": %s. Run 'restore' with the kvmsched that "
			  "wrote it.",
			  state_dir, journal.damage);
	else if (flaw)
		log_error("out of memory");
	return flaw ?: err ?: discard(state_dir);
}
