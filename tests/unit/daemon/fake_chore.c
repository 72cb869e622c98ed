// SPDX-License-Identifier: GPL-2.0-only
/*
 * Takes the place of base/chore.c, so that no test depends on how soon a thread runs. The work is
 * done for a caller that is willing to wait, and otherwise when it asks for the second time.
 */
#include "base/chore.h"
#include "base/cleanup.h"
#include "fake_host.h"

struct chore {
	void (*work)(void *data), (*release)(void *data);
	void *data;
	bool hangs, was_asked, is_done;
};

struct chore *chore_start(void (*work)(void *data), void (*release)(void *data), void *data)
{
	struct chore *chore = malloc(sizeof(*chore));

	*chore = (struct chore){ work, release, data, .hangs = fake.chores_hang };
	return chore;
}

void *chore_result(struct chore *chore, int patience_ms)
{
	const bool has_had_time = patience_ms || (chore->was_asked && !fake.chores_need_patience);

	if (has_had_time && !chore->hangs && !chore->is_done) {
		chore->work(chore->data);
		chore->is_done = true;
	}
	chore->was_asked = true;
	return chore->is_done ? chore->data : NULL;
}

void chore_end(struct chore **chore)
{
	if (*chore)
		(*chore)->release((*chore)->data);
	free(TAKE(*chore));
}
