/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The VMs that --vm chooses. A word with a prefix, such as "vmid:107", has that one meaning. A bare
 * word takes the first meaning by which it matches some VM, and keeps it for the rest of the run.
 * So a VM cannot join the chosen ones later by taking a name that is another's VMID.
 */
#pragma once

#include <stddef.h>

#include "config/rule.h"

/* In the order in which a bare word is tried. */
enum meaning {
	MEANS_NAME,
	MEANS_VMID,
	MEANS_UUID,
	MEANS_TITLE,
	MEANS_TAG,
	NR_MEANINGS,
};

struct selector {
	const char *word;     /* as typed */
	const char *pattern;  /* without its prefix */
	enum meaning meaning; /* a name, while it is unsettled */
	unsigned int
		candidates; /* a bit for each meaning that it could take; 0 once it is settled */
	unsigned int seen;  /* likewise, for the first by which each VM that was offered matches */
};

/* All zeros chooses every VM. Copies share their selectors, and so what is settled. */
struct selection {
	struct selector *selectors;
	size_t nr;
};

/*
 * Keeps @word. With @is_wary, a bare word never means a title or a tag, which tenants can write.
 * Returns 0, -ENOMEM, or -EINVAL after logging what is wrong.
 */
int selection_add(struct selection *selection, const char *word, bool is_wary);

/* Offer every VM, and then settle. That warns of ambiguous words, and says whether any is new. */
void selection_offer(struct selection selection, const struct vm_label *label);
bool selection_settle(struct selection selection);

bool selector_matches(const struct selector *selector, const struct vm_label *label);
bool selection_has(struct selection selection, const struct vm_label *label);
bool selection_needs_tags(struct selection selection);

struct snapshot;
struct snapshot_vm;

/* It points into the VM, which may come from the history. */
struct vm_label selection_label(const struct snapshot_vm *vm);

/* Offers and settles, and sets each VM's is_left_out. Returns how many VMs are chosen. */
size_t selection_mark(struct selection selection, struct snapshot *snapshot);
