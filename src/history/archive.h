/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A snapshot as bytes: JSON, compressed by zlib. It keeps what reports draw on, and no counters.
 * Fields have names, so that a reader passes over those that it does not know.
 */
#pragma once

#include "stats/snapshot.h"

struct archive {
	void *bytes; /* from malloc() */
	size_t size, text_size;
};

/* Returns 0 or -ENOMEM. */
int archive_pack(const struct snapshot *snapshot, struct archive *ret);

/* Returns 0, -EBADMSG or -ENOMEM. Either way, the caller frees the snapshot. */
int archive_unpack(const struct archive *archive, struct snapshot *snapshot);

/* A VM's pid and identity as a line of JSON, from malloc(); or NULL. */
char *archive_pack_identity(const struct snapshot_vm *vm);

/* Fills in only those. Returns 0, -EBADMSG or -ENOMEM. Either way, the caller frees the VM. */
int archive_unpack_identity(const char *text, struct snapshot_vm *vm);
