// SPDX-License-Identifier: GPL-2.0-only
/*
 * KubeVirt copies an instance's labels and annotations to the pod that it makes for it. What the
 * container runtime then writes into the OCI configuration is all that a plain file has of them:
 *
 * - CRI-O puts both into the sandbox's configuration.
 * - containerd puts into each container's only the annotations that its pod_annotations setting
 *   names, and some of its own. The rest is in its private database.
 *
 * Neither is written again when the pod changes. A pod's annotations can replace the runtime's, so
 * they cannot say whose a file is. The cgroup names the container, and a file counts only if its
 * cgroupsPath names the same pod.
 */
#include <fnmatch.h>
#include <jansson.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "host/tag_file.h"
#include "host/tag_sources.h"

#define HEX_DIGITS "0123456789abcdef"
#define ID_LENGTH 64
#define UID_LENGTH 36

/* The kubelet's groups above a pod, and the pod's own, with systemd's driver or without. */
#define TOP_GROUP "@(kubepods|kubelet)?(.slice)"
#define INNER_GROUP "@(?(kubelet-)kubepods?(-burstable|-besteffort)?(.slice)|burstable|besteffort)"
#define POD_GROUP "?(?(kubelet-)kubepods?(-burstable|-besteffort)-)pod*"

#define CRIO_FILE "run/containers/storage/overlay-containers/%s/userdata/config.json"
#define CRIO_KEY(name) "io.kubernetes.cri-o." name
#define CONTAINERD_FILE "%s/containerd/io.containerd.runtime.v2.task/k8s.io/%s/config.json"

/* Limits are often 2^64 - 1, which is too large for Jansson's integers. */
#define JSON_FLAGS (JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL)

/* containerd's own; that of K3s and RKE2; k0s's; MicroK8s's. */
static const char *const containerd_homes[] = { "run", "run/k3s", "run/k0s",
						"var/snap/microk8s/common/run" };

struct container {
	char pod[sizeof("pod") + UID_LENGTH]; /* "pod" and the UID, as cgroups spell it */
	char id[ID_LENGTH + 1];
};

static bool matches(const char *pattern, const char *group)
{
	return group && fnmatch(pattern, group, FNM_EXTMATCH) == 0;
}

static bool take_pod(const char *group, struct container *container)
{
	const char *pod = text_after(group, "pod") ? group : strstr(group, "-pod") + 1;

	text_copy(container->pod, sizeof(container->pod), pod);
	return strspn(pod + strlen("pod"), HEX_DIGITS "-_") == UID_LENGTH;
}

static bool take_id(const char *group, struct container *container)
{
	const char *id = text_after(group, "crio-") ?: text_after(group, "cri-containerd-") ?: group;

	text_copy(container->id, sizeof(container->id), id);
	return strspn(id, HEX_DIGITS) == ID_LENGTH && matches("?(.scope)", id + ID_LENGTH);
}

/* It goes from the top, because a container or a user may give any name to groups further down. */
static bool find_container(const struct tags_query *query, struct container *ret)
{
	char path[sizeof(query->cgroup)], *rest = path;
	const char *group;

	text_copy(path, sizeof(path), text_after(query->cgroup, "/") ?: "");
	if (!matches(TOP_GROUP, strsep(&rest, "/")))
		return false;
	do
		group = strsep(&rest, "/");
	while (matches(INNER_GROUP, group));
	return matches(POD_GROUP, group) && take_pod(group, ret) && rest &&
	       take_id(strsep(&rest, "/"), ret);
}

static const char *string_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static int parse_annotations(const char *text, size_t size, const char *pod, json_t **ret)
{
	json_auto_t *config = json_loadb(text, size, JSON_FLAGS, NULL);

	if (!strstr(string_at(json_object_get(config, "linux"), "cgroupsPath"), pod))
		return -EBADMSG;
	*ret = json_incref(json_object_get(config, "annotations"));
	return 0;
}

static int add_pairs(json_t *pairs, struct tag_list *list)
{
	for (void *at = json_object_iter(pairs); at; at = json_object_iter_next(pairs, at)) {
		const json_t *value = json_object_iter_value(at);
		const char *text = json_string_value(value);

		/* A NUL would cut the tag, and so make it another. */
		if (text && strlen(text) == json_string_length(value) &&
		    tag_list_add_pair(list, json_object_iter_key(at), text))
			return -ENOMEM;
	}
	return 0;
}

/* CRI-O keeps a whole map as JSON within one string. One without entries may be "null". */
static int add_encoded_pairs(const char *text, struct tag_list *list)
{
	json_auto_t *pairs = json_loads(text, JSON_FLAGS | JSON_DECODE_ANY, NULL);

	return pairs ? add_pairs(pairs, list) : -EBADMSG;
}

static int read_crio_annotations(int root_fd, const char *id, const char *pod, json_t **ret)
{
	AUTO_FREE char *text = NULL;
	size_t size;

	if (strspn(id, HEX_DIGITS) != ID_LENGTH || id[ID_LENGTH])
		return -EBADMSG;
	return tag_file_read(root_fd, &text, &size, CRIO_FILE, id)
		       ?: parse_annotations(text, size, pod, ret);
}

static int read_crio(int root_fd, const struct container *container, struct tag_list *list)
{
	json_auto_t *own = NULL;
	json_auto_t *sandbox = NULL;
	int err = read_crio_annotations(root_fd, container->id, container->pod, &own);

	if (err)
		return err;
	err = read_crio_annotations(root_fd, string_at(own, CRIO_KEY("SandboxID")), container->pod,
				    &sandbox);
	if (err)
		return err;
	return add_encoded_pairs(string_at(sandbox, CRIO_KEY("Labels")), list)
		       ?: add_encoded_pairs(string_at(sandbox, CRIO_KEY("Annotations")), list);
}

static int read_containerd(int root_fd, const char *home, const struct container *container,
			   struct tag_list *list)
{
	json_auto_t *annotations = NULL;
	AUTO_FREE char *text = NULL;
	size_t size;
	int err = tag_file_read(root_fd, &text, &size, CONTAINERD_FILE, home, container->id);

	if (err)
		return err;
	return parse_annotations(text, size, container->pod, &annotations)
		       ?: add_pairs(annotations, list);
}

int tags_from_kubevirt(int root_fd, const struct tags_query *query, struct tag_list *list)
{
	struct container container;
	int err;

	if (!find_container(query, &container))
		return 0;
	err = read_crio(root_fd, &container, list);
	for (size_t i = 0; err == -ENOENT && i < ARRAY_SIZE(containerd_homes); i++)
		err = read_containerd(root_fd, containerd_homes[i], &container, list);
	return err;
}
