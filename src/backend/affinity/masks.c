// SPDX-License-Identifier: GPL-2.0-only
#include "backend/affinity/masks.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/file.h"
#include "base/text.h"
#include "host/cpuset.h"
#include "host/task_stat.h"

int masks_get(pid_t tid, cpu_set_t *ret)
{
	return sched_getaffinity(tid, sizeof(*ret), ret) ? -errno : 0;
}

int masks_set(pid_t tid, const cpu_set_t *cpus)
{
	return sched_setaffinity(tid, sizeof(*cpus), cpus) ? -errno : 0;
}

static cpu_set_t all_cpus(void)
{
	cpu_set_t all;

	memset(&all, 0xff, sizeof(all));
	return all;
}

/* Only a clear answer counts as no: to forget a thread by mistake would leave it narrowed. */
static int check_identity(int root_fd, const struct hold *hold)
{
	AUTO_CLOSE int task_fd = file_open_dir(root_fd, "proc/%d/task", hold->pid);
	struct task_stat stat;
	int err = task_fd < 0 ? task_fd : task_stat_read(task_fd, hold->tid, &stat);

	return err ?: (stat.start_ticks == hold->start_ticks ? 0 : -ESRCH);
}

bool masks_same_thread(int root_fd, const struct hold *hold)
{
	return check_identity(root_fd, hold) == 0;
}

/* Whether a thread that was given a mask would show this one. */
static bool shows(const cpu_set_t *asked, const cpu_set_t *cpuset, const cpu_set_t *shown)
{
	cpu_set_t both;

	CPU_AND(&both, asked, cpuset);
	return CPU_COUNT(asked) && CPU_EQUAL(CPU_COUNT(&both) ? &both : cpuset, shown);
}

static bool shows_ours(const struct hold *hold, const cpu_set_t *cpuset, const cpu_set_t *shown)
{
	return shows(&hold->given, cpuset, shown) || shows(&hold->before, cpuset, shown) ||
	       shows(&hold->seat, cpuset, shown);
}

static cpu_set_t cpuset_or_all(int root_fd, pid_t pid, pid_t tid)
{
	cpu_set_t cpuset = all_cpus();

	cpuset_of_thread(root_fd, pid, tid, &cpuset);
	return cpuset;
}

/* The mask is read last, to leave the least time for it to change before the caller acts. */
static enum custody judge(int root_fd, const struct hold *hold, cpu_set_t *ret_shown)
{
	const cpu_set_t cpuset = cpuset_or_all(root_fd, hold->pid, hold->tid);

	if (!masks_same_thread(root_fd, hold) || masks_get(hold->tid, ret_shown))
		return CUSTODY_GONE;
	if (shows_ours(hold, &cpuset, ret_shown))
		return CUSTODY_OURS;
	if (cpus_contain(ret_shown, &cpuset) || shows(&hold->pin, &cpuset, ret_shown))
		return CUSTODY_LIFTED;
	return CUSTODY_THEIRS;
}

enum custody masks_custody(int root_fd, const struct hold *hold)
{
	cpu_set_t shown;

	return judge(root_fd, hold, &shown);
}

/* Pinning a whole process may give one thread the very mask that it had from us. */
static bool is_pinned_with_process(int root_fd, const struct journal *journal,
				   const struct hold *hold)
{
	cpu_set_t mask, other_mask;

	if (masks_get(hold->tid, &mask) || masks_get(hold->pid, &other_mask) ||
	    !CPU_EQUAL(&mask, &other_mask))
		return false;
	array_for_each(other, journal->holds, journal->nr_holds)
		if (other->pid == hold->pid &&
		    judge(root_fd, other, &other_mask) == CUSTODY_THEIRS &&
		    CPU_EQUAL(&mask, &other_mask))
			return true;
	return false;
}

/* No call takes a pin away. Asking for every CPU there could be has the same effect. */
static int reset(pid_t tid, const cpu_set_t *pin)
{
	const cpu_set_t all = all_cpus();
	int err = masks_set(tid, CPU_COUNT(pin) ? pin : &all);

	if (err == -EINVAL) /* Its cpuset has left the pin behind. */
		err = masks_set(tid, &all);
	if (err && err != -ESRCH)
		log_error("cannot give thread %d its CPUs back: %s", tid, strerror(-err));
	return err == -ESRCH ? 0 : (err ?: 1);
}

int masks_give_back(int root_fd, const struct journal *journal, const struct hold *hold)
{
	int err = check_identity(root_fd, hold);

	if (err && !file_is_gone(err)) {
		log_error("cannot examine thread %d: %s", hold->tid, strerror(-err));
		return err;
	}
	if (err || is_pinned_with_process(root_fd, journal, hold) ||
	    masks_custody(root_fd, hold) != CUSTODY_OURS)
		return 0;
	return reset(hold->tid, &hold->pin);
}

/* A thread of the process that is not in the journal. */
struct kin {
	pid_t tid;
	cpu_set_t mask;
};

struct family {
	int root_fd;
	pid_t pid;
	DIR *tasks;
	struct kin *kin;
	size_t nr_kin;
};

static void family_free(struct family *family)
{
	cleanup_closedir(&family->tasks);
	free(family->kin);
}

static int family_list(struct family *family, const struct journal *journal)
{
	AUTO_CLOSE int pid_fd = file_open_dir(family->root_fd, "proc/%d", family->pid);
	int err = pid_fd < 0 ? pid_fd : file_list_dir(pid_fd, "task", &family->tasks);
	const struct dirent *entry;

	while (!err && (entry = readdir(family->tasks))) {
		unsigned int tid;
		cpu_set_t mask;

		if (text_match_number(entry->d_name, "", "", &tid) &&
		    !ARRAY_FIND_ID(journal->holds, journal->nr_holds, tid) &&
		    !masks_get(tid, &mask))
			err = ARRAY_APPEND(family->kin, family->nr_kin,
					   ((struct kin){ tid, mask }));
	}
	return err;
}

/* No vCPU starts another. And if an older thread has the same mask, it may be the parent. */
static bool may_descend_from(const struct family *family, const struct kin *heir,
			     const struct hold *hold)
{
	struct task_stat stat;

	array_for_each(kin, family->kin, family->nr_kin) {
		if (!CPU_EQUAL(&kin->mask, &heir->mask))
			continue;
		if (task_stat_read(dirfd(family->tasks), kin->tid, &stat))
			continue;
		if (stat.start_ticks < hold->since_ticks || kin->tid == family->pid ||
		    (kin == heir && stat.has_run_a_guest))
			return false;
	}
	return true;
}

static int free_if_heir(const struct family *family, const struct journal *journal,
			const struct kin *kin)
{
	array_for_each(hold, journal->holds, journal->nr_holds) {
		cpu_set_t cpuset, mask;

		if (hold->pid != family->pid ||
		    !(cpus_contain(&hold->given, &kin->mask) ||
		      cpus_contain(&hold->before, &kin->mask) ||
		      CPU_EQUAL(&hold->seat, &kin->mask)) ||
		    !may_descend_from(family, kin, hold))
			continue;
		cpuset = cpuset_or_all(family->root_fd, family->pid, kin->tid);
		if (!masks_get(kin->tid, &mask) && shows_ours(hold, &cpuset, &mask))
			return reset(kin->tid, &hold->pin);
	}
	return 0;
}

int masks_free_heirs(int root_fd, const struct journal *journal, pid_t pid)
{
	AUTO(family_free) struct family family = { .root_fd = root_fd, .pid = pid };
	int err = family_list(&family, journal), count = 0;
	struct task_stat leader;

	err = err ?: task_stat_read(dirfd(family.tasks), pid, &leader);
	if (err && !file_is_gone(err))
		log_error("cannot list the threads of pid %d: %s", pid, strerror(-err));
	if (err)
		return file_is_gone(err) ? 0 : err;
	/* A process that is younger than its narrowed thread has only taken over the pid. */
	array_for_each(hold, journal->holds, journal->nr_holds)
		if (hold->pid == pid && leader.start_ticks > hold->start_ticks)
			return 0;

	array_for_each(kin, family.kin, family.nr_kin) {
		int result = free_if_heir(&family, journal, kin);

		if (result < 0)
			return result;
		count += result;
	}
	return count;
}
