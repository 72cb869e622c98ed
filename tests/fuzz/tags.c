// SPDX-License-Identifier: GPL-2.0-only
/*
 * An input is the file of each manager in turn, and then a VM's name and cgroup. For CRI-O it is
 * both the container's file and the sandbox's, if it names itself as the sandbox.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/text.h"
#include "fuzz.h"
#include "host/tags.h"

#define FOUR_TIMES(text) text text text text
#define CRIO_ID FOUR_TIMES("aaaaaaaaaaaaaaaa")
#define CONTAINERD_ID FOUR_TIMES("bbbbbbbbbbbbbbbb")
#define POD "/kubepods/pod11111111-2222-3333-4444-555555555555/"

static const struct source {
	enum manager manager;
	const char *cgroup;
	const char *path;
} sources[] = {
	{ MANAGER_PROXMOX, "/qemu.slice/100.scope", "etc/pve/nodes/a/qemu-server/100.conf" },
	{ MANAGER_LIBVIRT, "/machine.slice", "run/libvirt/qemu/web.xml" },
	{ MANAGER_KUBEVIRT, POD "crio-" CRIO_ID,
	  "run/containers/storage/overlay-containers/" CRIO_ID "/userdata/config.json" },
	{ MANAGER_KUBEVIRT, POD CONTAINERD_ID,
	  "run/containerd/io.containerd.runtime.v2.task/k8s.io/" CONTAINERD_ID "/config.json" },
};

/* Below the directory that the fuzzer runs in. */
static void write_file(const char *name, const uint8_t *data, size_t size)
{
	AUTO_FREE char *path = strdup(name);
	FILE *out;

	for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		mkdir(path, 0755);
	}
	out = fopen(path, "w");
	assert(out);
	fwrite(data, 1, size, out);
	fclose(out);
}

static void check(enum manager manager, const char *name, const char *cgroup)
{
	struct tags_query query = { .pid = 7, .manager = manager };
	const char *previous = "";
	struct tags tags;

	text_copy(query.name, sizeof(query.name), name);
	text_copy(query.cgroup, sizeof(query.cgroup), cgroup);
	if (tags_read(AT_FDCWD, &query, &tags))
		return;
	assert(!tags.text[TAGS_SIZE - 2] && !tags.text[TAGS_SIZE - 1]);
	tags_for_each(tag, &tags) {
		assert(strcmp(previous, tag) < 0);
		previous = tag;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = terminated(data, size);

	array_for_each(source, sources, ARRAY_SIZE(sources)) {
		write_file(source->path, data, size);
		check(source->manager, "web", source->cgroup);
		check(source->manager, text, text);
	}
	return 0;
}
