/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading a VM's tags from the files that its manager keeps on the host. */
#pragma once

#include "host/tags_query.h"
#include "stats/tags.h"

struct tags_query tags_query_of(pid_t pid, const struct vm_identity *identity, const char *cgroup);

/*
 * Reads below root_fd, the host's root. It may block for long, as on a cluster file system.
 *
 * Gives 0, also for a VM without tags. They come sorted, each once and with zeros after the last,
 * so that equal sets have equal bytes. If they do not all fit, the longest are left out.
 *
 * A negative errno means that the tags cannot be known just now, and leaves ret as it was. A file
 * of more than TAGS_MAX_FILE_SIZE gives -EFBIG, and one that makes no sense gives -EBADMSG.
 */
int tags_read(int root_fd, const struct tags_query *query, struct tags *ret);
