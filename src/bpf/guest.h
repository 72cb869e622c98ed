/* SPDX-License-Identifier: GPL-2.0-only */
/* The guest's side of the idle hint: what the host says of our CPUs. */
#pragma once

#include "bpf/hint_page.h"

struct hint_reader reader;

/* NULL on a host, and in a guest whose host has fallen silent. All CPUs are then alike. */
INLINE const struct hint_page *guest_hints(__u64 now)
{
	const struct hint_page *page =
		settings.hint_role == HINT_READER ? hint_page_of(reader.pid) : NULL;

	return page && hint_is_live(page, &reader.pulse, now) ? page : NULL;
}

SUBPROG enum prospect prospect_in(const struct hint_page *page __arg_nonnull, __u32 cpu)
{
	struct hint_key key = reader.keys[bounded(cpu, MAX_CPUS)];

	return hint_prospect(hint_state_in(page->slots[bounded(key.slot, HINT_SLOTS)], key.id));
}

SUBPROG enum prospect prospect_look_up(__u32 cpu, __u64 now)
{
	const struct hint_page *page = guest_hints(now);

	return page ? prospect_in(page, cpu) : PROSPECT_CLEAR;
}

INLINE enum prospect prospect_of(__u32 cpu, __u64 now)
{
	return settings.hint_role == HINT_READER ? prospect_look_up(cpu, now) : PROSPECT_CLEAR;
}
