/* SPDX-License-Identifier: GPL-2.0-only */
/* One reader for each manager. They add to the list, and return what tags_read() does. */
#pragma once

#include "host/tag_list.h"
#include "host/tags_query.h"

int tags_from_kubevirt(int root_fd, const struct tags_query *query, struct tag_list *list);
int tags_from_libvirt(int root_fd, const struct tags_query *query, struct tag_list *list);
int tags_from_proxmox(int root_fd, const struct tags_query *query, struct tag_list *list);
