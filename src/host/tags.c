// SPDX-License-Identifier: GPL-2.0-only
#include "host/tags.h"

#include "base/cleanup.h"
#include "base/text.h"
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

struct tags_query tags_query_of(pid_t pid, const struct vm_identity *identity, const char *cgroup)
{
	struct tags_query query = { .pid = pid, .manager = identity->manager };

	text_copy(query.name, sizeof(query.name), identity->name);
	text_copy(query.uuid, sizeof(query.uuid), identity->uuid);
	text_copy(query.cgroup, sizeof(query.cgroup), cgroup);
	return query;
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
