/* SPDX-License-Identifier: GPL-2.0-only */
/* Work on a thread of its own, for files that may keep their reader waiting for ever. */
#pragma once

#include <stdbool.h>

struct chore;

/* Gives @work and then @release the @data, which belongs to the chore. NULL without memory. */
struct chore *chore_start(void (*work)(void *data), void (*release)(void *data), void *data);

/* Waits for so long at most. Returns the data once the work is done, and else NULL. */
void *chore_result(struct chore *chore, int patience_ms);

/* Takes NULL too. Work that is not done goes on, and then releases its data. */
void chore_end(struct chore **chore);
