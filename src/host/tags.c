// SPDX-License-Identifier: GPL-2.0-only
#include "host/tags.h"

#include "base/cleanup.h"
#include "host/tag_sources.h"

static int collect(int root_fd, const struct tags_query *query, struct tag_list *list)
{
	switch (query->manager) {
	case MANAGER_LIBVIRT:
		return tags_from_libvirt(root_fd, query, list);
	case MANAGER_PROXMOX:
		return tags_from_proxmox(root_fd, query, list);
	case MANAGER_KUBEVIRT:
		return tags_from_kubevirt(root_fd, query, list);
	default:
		return 0;
	}
}

int tags_read(int root_fd, const struct tags_query *query, struct tags *ret)
{
	AUTO(tag_list_free) struct tag_list list = { 0 };
	int err = collect(root_fd, query, &list);

	if (err)
		return err;
	tag_list_pack(&list, ret);
	return 0;
}
