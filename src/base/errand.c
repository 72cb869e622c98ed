// SPDX-License-Identifier: GPL-2.0-only
#include "base/errand.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"

/* Longer than the daemon's tick, and too short for a pid to be used again. */
#define RESULT_LIFETIME_MS 2500
/* Each late errand halves the patience for this long, so that many delay us little more than one.
 */
#define IMPATIENCE_MS 1000

#define MAX_HELPERS 64

enum helper_state {
	HELPER_IDLE,
	HELPER_AWAITED,
	HELPER_LATE,
	HELPER_HAS_RESULT,
};

/* They are kept for good: on a full host, a new thread waits far longer than one that wakes. */
struct helper {
	struct helper *next;
	enum helper_state state;
	sem_t begun, ended;
	errand_fn *work;
	int pid_fd;
	pid_t pid;
	int err;
	int64_t ended_ms;
	_Alignas(max_align_t) char result[ERRAND_MAX_RESULT];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the list and the states */
static struct helper *helpers;

static __thread struct {
	int usual_ms, ms;
	int64_t restored_at_ms;
} patience;

void errand_set_patience(int ms)
{
	patience.usual_ms = ms;
}

static void *help(void *context)
{
	struct helper *helper = context;

	for (;;) {
		if (sem_wait(&helper->begun))
			continue;
		helper->err = helper->work(helper->pid_fd, helper->pid, helper->result);
		close(helper->pid_fd);
		helper->ended_ms = clock_now_ms();
		sem_post(&helper->ended);
	}
	return NULL;
}

static struct helper *hire(void)
{
	AUTO_FREE struct helper *helper = calloc(1, sizeof(*helper));
	pthread_t thread;

	if (!helper)
		return NULL;
	sem_init(&helper->begun, 0, 0);
	sem_init(&helper->ended, 0, 0);
	if (pthread_create(&thread, NULL, help, helper))
		return NULL;
	pthread_detach(thread);
	helper->next = helpers;
	helpers = TAKE(helper);
	return helpers;
}

/* The one that was left behind on this errand, or else an idle one. */
static struct helper *find_helper(errand_fn *work, pid_t pid)
{
	struct helper *idle = NULL;
	unsigned int nr = 0;

	for (struct helper *helper = helpers; helper; helper = helper->next, nr++) {
		if (helper->state == HELPER_LATE && !sem_trywait(&helper->ended))
			helper->state = HELPER_HAS_RESULT;
		if (helper->state == HELPER_HAS_RESULT &&
		    !clock_ms_until(helper->ended_ms + RESULT_LIFETIME_MS))
			helper->state = HELPER_IDLE;
		if (helper->state >= HELPER_LATE && helper->work == work && helper->pid == pid)
			return helper;
		if (helper->state == HELPER_IDLE)
			idle = helper;
	}
	return idle || nr == MAX_HELPERS ? idle : hire();
}

static bool ends_in_time(struct helper *helper)
{
	struct timespec deadline;
	int err;

	if (!clock_ms_until(patience.restored_at_ms))
		patience.ms = patience.usual_ms;
	deadline = clock_in_ms(patience.ms);
	do
		err = sem_clockwait(&helper->ended, CLOCK_MONOTONIC, &deadline);
	while (err && errno == EINTR);
	if (err) {
		patience.ms /= 2;
		patience.restored_at_ms = clock_now_ms() + IMPATIENCE_MS;
	}
	return !err;
}

/* Drops the lock while it waits. */
static int dispatch(struct helper *helper, errand_fn *work, int pid_fd, pid_t pid, bool waits)
{
	bool has_ended;

	helper->pid_fd = fcntl(pid_fd, F_DUPFD_CLOEXEC, 0);
	if (helper->pid_fd < 0)
		return -errno;
	helper->work = work;
	helper->pid = pid;
	helper->state = HELPER_AWAITED;
	pthread_mutex_unlock(&lock);
	sem_post(&helper->begun);
	has_ended = waits && ends_in_time(helper);
	pthread_mutex_lock(&lock);
	helper->state = has_ended ? HELPER_HAS_RESULT : HELPER_LATE;
	return 0;
}

static int delegate(errand_fn *work, int pid_fd, pid_t pid, void *result, size_t size, bool waits)
{
	struct helper *helper;
	int err = 0;

	pthread_mutex_lock(&lock);
	helper = find_helper(work, pid);
	if (helper && helper->state == HELPER_IDLE) {
		if (!waits)
			memcpy(helper->result, result, size);
		err = dispatch(helper, work, pid_fd, pid, waits);
	}
	if (helper && helper->state == HELPER_HAS_RESULT) {
		helper->state = HELPER_IDLE;
		err = helper->err;
		if (!err)
			memcpy(result, helper->result, size);
	} else if (!err) {
		err = -EAGAIN;
	}
	pthread_mutex_unlock(&lock);
	return err;
}

int errand_run(errand_fn *work, int pid_fd, pid_t pid, void *result, size_t size)
{
	return patience.usual_ms ? delegate(work, pid_fd, pid, result, size, true)
				 : work(pid_fd, pid, result);
}

int errand_send(errand_fn *work, int pid_fd, pid_t pid, void *data, size_t size)
{
	return delegate(work, pid_fd, pid, data, size, false);
}
