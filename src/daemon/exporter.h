/* SPDX-License-Identifier: GPL-2.0-only */
/* Serves /metrics over HTTP from the daemon's own loop, and never waits for a client. */
#pragma once

#include "daemon/supervisor.h"

/* It starts zeroed, apart from the supervisor, and must not move while it listens. */
struct exporter {
	const struct supervisor *supervisor;
	struct address address;
	struct MHD_Daemon *http; /* NULL unless it listens */
	struct snapshot snapshot;
	struct MHD_Response *page;
	int64_t page_expires_ms;
};

/* Moves to an address, or to none. After a failure, which it logs, it is where it was. */
int exporter_listen(struct exporter *exporter, const struct address *address);

/* What to wait for: a descriptor to become readable, or else at most timeout_ms. */
int exporter_fd(const struct exporter *exporter);
int exporter_timeout_ms(const struct exporter *exporter, int timeout_ms);

void exporter_step(struct exporter *exporter);
void exporter_close(struct exporter *exporter);
