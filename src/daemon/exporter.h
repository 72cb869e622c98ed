/* SPDX-License-Identifier: GPL-2.0-only */
/* Serves /metrics over HTTP. It reads the host on a thread of its own, and waits for no client. */
#pragma once

#include "base/address.h"
#include "host/namer.h"
#include "stats/snapshot.h"

#define EXPORTER_MAX_CLIENTS 64

/* Fills in the daemon's part of a snapshot, on the exporter's thread. */
typedef int exporter_describe(void *context, struct snapshot *snapshot);

/* It starts zeroed, apart from the source, and must not move while it listens. */
struct exporter {
	struct exporter_source {
		const char *root;
		exporter_describe *describe;
		void *context;
	} source;
	struct address address;
	struct MHD_Daemon *http; /* NULL unless it listens */

	/* Its thread's. */
	struct snapshot snapshot;
	struct namer namer;
	struct MHD_Response *page;
	int64_t page_expires_ms;
	struct MHD_Connection *clients[EXPORTER_MAX_CLIENTS]; /* the oldest first */
	size_t nr_clients;
};

/*
 * Moves to an address, or to none. After a failure, which it logs, it is where it was. Both calls
 * wait for the thread, so the caller must hold nothing that describe() needs.
 */
int exporter_listen(struct exporter *exporter, const struct address *address);
void exporter_close(struct exporter *exporter);
