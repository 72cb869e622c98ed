/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A digest is what a question about a span needs of one snapshot: a few figures for each VM, and
 * the culprit of each VM that lost time. It takes about ten bytes a VM, so it is never thinned out.
 *
 * The texts that recur in digests are called labels: a VM's identity, and a culprit. The file has
 * each label once, and a stored digest refers to it by its id.
 */
#pragma once

#include "stats/episode.h"

struct digest_entry {
	struct reading reading;
	uint32_t vm;		      /* the id of a label */
	uint32_t culprits[NR_LOSSES]; /* likewise, or 0 */
};

struct digest_labels {
	char *vm;
	char *culprits[NR_LOSSES]; /* NULL for none */
};

struct digest {
	char scheduler[sizeof(((struct snapshot *)0)->scheduler)];
	double cpus, demand;	      /* of the host, and of all its VMs */
	struct digest_entry *entries; /* whose ids are given when it is stored */
	struct digest_labels *labels; /* one for each entry */
	size_t nr_entries;
};

/* Returns 0 or -ENOMEM. Either way, the caller frees the digest. */
int digest_make(struct digest *digest, const struct snapshot *snapshot);
void digest_free(struct digest *digest);

/* Reads a culprit's label, and points into it. Returns 0 or -EBADMSG. */
int digest_parse_culprit(char *label, struct blame *ret);

/* @label may be NULL. */
bool digest_culprit_is_meant(const char *label);

/* The entries as bytes, from malloc(); or NULL. */
void *digest_encode(const struct digest *digest, size_t *ret_size);

/* Replaces the entries, whose memory it uses again. Returns 0, -EBADMSG or -ENOMEM. */
int digest_decode(struct digest *digest, const void *bytes, size_t size);
