// SPDX-License-Identifier: GPL-2.0-only
#include "base/chore.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/cleanup.h"
#include "base/clock.h"

struct chore {
	pthread_t thread;
	void (*work)(void *data), (*release)(void *data);
	void *data;
	atomic_int nr_holders; /* the thread and the caller */
	bool is_joined;
};

static void let_go(struct chore *chore)
{
	if (atomic_fetch_sub(&chore->nr_holders, 1) > 1)
		return;
	chore->release(chore->data);
	free(chore);
}

static void *run(void *context)
{
	struct chore *chore = context;

	chore->work(chore->data);
	let_go(chore);
	return NULL;
}

/* The thread takes no signals, as it may be older than whoever is to catch them. */
struct chore *chore_start(void (*work)(void *data), void (*release)(void *data), void *data)
{
	AUTO_FREE struct chore *chore = malloc(sizeof(*chore));
	pthread_attr_t attributes;
	sigset_t all;
	int err = ENOMEM;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	if (chore && !pthread_attr_setsigmask_np(&attributes, &all)) {
		*chore = (struct chore){
			.work = work, .release = release, .data = data, .nr_holders = 2
		};
		err = pthread_create(&chore->thread, &attributes, run, chore);
	}
	pthread_attr_destroy(&attributes);
	if (err)
		release(data);
	return err ? NULL : TAKE(chore);
}

void *chore_result(struct chore *chore, int patience_ms)
{
	const struct timespec deadline = clock_in_ms(patience_ms);

	if (!chore->is_joined)
		chore->is_joined =
			!pthread_clockjoin_np(chore->thread, NULL, CLOCK_MONOTONIC, &deadline);
	return chore->is_joined ? chore->data : NULL;
}

void chore_end(struct chore **chore)
{
	if (!*chore)
		return;
	if (!(*chore)->is_joined)
		pthread_detach((*chore)->thread);
	let_go(TAKE(*chore));
}
