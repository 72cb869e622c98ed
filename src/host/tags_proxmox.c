// SPDX-License-Identifier: GPL-2.0-only
/*
 * Proxmox VE keeps a VM's tags in its configuration, on the cluster's file system. The VMID is
 * taken from the VM's cgroup, since only root can make a scope in qemu.slice.
 */
#include <strings.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "host/tag_file.h"
#include "host/tag_sources.h"

#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define KEY "tags"

static bool find_vmid(const char *cgroup, unsigned int *ret)
{
	const char *rest = text_after(cgroup, "/qemu.slice/");

	return rest && text_take_number(&rest, ret) &&
	       (strcmp(rest, ".scope") == 0 || text_after(rest, ".scope/"));
}

static int read_local(int root_fd, unsigned int vmid, char **ret, size_t *ret_size)
{
	return tag_file_read(root_fd, ret, ret_size, "etc/pve/qemu-server/%u.conf", vmid);
}

/* A VM that migrates in has its file on the source's node. A VMID is unique in the cluster. */
static int read_from_any_node(int root_fd, unsigned int vmid, char **ret, size_t *ret_size)
{
	AUTO_CLOSEDIR DIR *nodes = NULL;
	int err = file_list_dir(root_fd, "etc/pve/nodes", &nodes);

	if (err)
		return err;
	for (const struct dirent *node; (node = readdir(nodes));) {
		if (node->d_name[0] == '.')
			continue;
		err = tag_file_read(dirfd(nodes), ret, ret_size, "%s/qemu-server/%u.conf",
				    node->d_name, vmid);
		if (err != -ENOENT && err != -ENOTDIR)
			return err;
	}
	/* The migration may have ended during the search, and moved the file behind it. */
	return read_local(root_fd, vmid, ret, ret_size);
}

/* The main section ends at the first heading. In it, the last line with the key counts. */
static const char *find_tags(char *config)
{
	const char *tags = "";

	for (const char *line; (line = strsep(&config, "\n"));) {
		line = text_after(line, BYTE_ORDER_MARK) ?: line;
		line += strspn(line, BLANKS);
		if (*line == '[')
			break;
		if (strncasecmp(line, KEY, strlen(KEY)) != 0)
			continue;
		line += strlen(KEY);
		tags = text_after(line + strspn(line, BLANKS), ":") ?: tags;
	}
	return tags;
}

int tags_from_proxmox(int root_fd, const struct tags_query *query, struct tag_list *list)
{
	AUTO_FREE char *config = NULL;
	unsigned int vmid;
	size_t size;
	int err;

	if (!find_vmid(query->cgroup, &vmid))
		return 0;
	err = read_local(root_fd, vmid, &config, &size);
	if (err == -ENOENT)
		err = read_from_any_node(root_fd, vmid, &config, &size);
	if (err)
		return err;
	/* A VM's configuration is never empty, unless it is being rewritten in place. */
	if (!size || strlen(config) != size)
		return -EBADMSG;
	return tag_list_add_words(list, find_tags(config));
}
