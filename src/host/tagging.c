// SPDX-License-Identifier: GPL-2.0-only
#include "host/tagging.h"

#include <fcntl.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"

static void read_tags(void *data)
{
	const struct tagging *tagging = data;

	array_for_each(vm, tagging->vms, tagging->nr_vms)
		vm->err = tags_read(tagging->root_fd, &vm->query, &vm->tags);
}

static void tagging_free(void *data)
{
	struct tagging *tagging = data;

	cleanup_close(&tagging->root_fd);
	free(tagging->vms);
	free(tagging);
}

struct chore *tagging_start(const char *root, struct tagged *vms, size_t nr_vms)
{
	struct tagging *tagging = malloc(sizeof(*tagging));

	if (!tagging) {
		free(vms);
		return NULL;
	}
	*tagging = (struct tagging){ file_open_dir(AT_FDCWD, "%s", root), vms, nr_vms };
	return chore_start(read_tags, tagging_free, tagging);
}
