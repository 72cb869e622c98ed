// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "fixture.h"
#include "host/tags.h"

#define PID 7
#define SCOPE "/qemu.slice/100.scope"
#define CONFIG "etc/pve/nodes/here/qemu-server/100.conf"
#define STATUS "run/libvirt/qemu/web.xml"
#define OURS(text) "<k:tags xmlns:k='urn:kvmsched:1'>" text "</k:tags>"
#define NOVA(version, flavor)                                                        \
	"<n:instance xmlns:n='http://openstack.org/xmlns/libvirt/nova/" version "'>" \
	"<n:name>x</n:name><n:flavor name='" flavor                                  \
	"'><n:vcpus>1</n:vcpus></n:flavor></n:instance>"

#define FOUR_TIMES(text) text text text text
#define ID FOUR_TIMES("0123456789abcdef")
#define SANDBOX FOUR_TIMES("fedcba9876543210")
#define POD "pod11111111_2222_3333_4444_555555555555"
#define PLAIN_POD "pod11111111-2222-3333-4444-555555555555"
#define OTHER_POD "pod99999999_2222_3333_4444_555555555555"
#define POD_SLICE "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-" POD ".slice"
#define CRIO_SCOPE POD_SLICE "/crio-" ID ".scope"
#define CRIO(id) "run/containers/storage/overlay-containers/" id "/userdata/config.json"
#define CONTAINERD(home) home "/containerd/io.containerd.runtime.v2.task/k8s.io/" ID "/config.json"

/* The tags joined by '|', or the error's name. It lasts until the next call. */
static const char *read_tags(enum manager manager, const char *name, const char *cgroup)
{
	static char joined[TAGS_SIZE];
	AUTO_CLOSE int root_fd = file_open_dir(AT_FDCWD, "%s", fixture_root());
	struct tags_query query = { .pid = PID, .manager = manager };
	struct tags tags = { .text = "last" };
	char *end = joined;
	int err;

	text_copy(query.name, sizeof(query.name), name);
	text_copy(query.cgroup, sizeof(query.cgroup), cgroup);
	err = tags_read(root_fd, &query, &tags);
	if (err) {
		assert_string_equal(tags.text, "last");
		return strerrorname_np(-err);
	}
	*end = '\0';
	tags_for_each(tag, &tags)
		end += sprintf(end, "%s%s", end == joined ? "" : "|", tag);
	return joined;
}

static const char *in_scope(const char *cgroup)
{
	return read_tags(MANAGER_PROXMOX, "web", cgroup);
}

static const char *of_domain(const char *name)
{
	return read_tags(MANAGER_LIBVIRT, name, "/machine.slice");
}

static const char *in_pod(const char *cgroup)
{
	return read_tags(MANAGER_KUBEVIRT, "default_web", cgroup);
}

static void mount_cluster(void)
{
	fixture_link("nodes/here/qemu-server", "etc/pve/qemu-server");
	fixture_write("tags: other\n", "etc/pve/nodes/here/qemu-server/101.conf");
}

static const char *with_config(const char *text)
{
	fixture_write(text, CONFIG);
	return in_scope(SCOPE);
}

static void write_status(const char *path, int pid, const char *metadata)
{
	char xml[1024];

	snprintf(xml, sizeof(xml),
		 "<!-- generated -->\n<domstatus state='paused' pid='%d'><vcpus><vcpu pid='7'/>"
		 "</vcpus><domain><name>web</name><metadata>%s</metadata></domain></domstatus>\n",
		 pid, metadata);
	fixture_write(xml, "%s", path);
}

static const char *with_metadata(const char *metadata)
{
	write_status(STATUS, PID, metadata);
	return of_domain("web");
}

/* The annotations have ' for ", and ` for a quote within a string. */
static void write_oci(const char *path, const char *pod, const char *annotations)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	fprintf(out, "{\"hard\": 18446744073709551615, \"linux\": {\"cgroupsPath\": \"%s:x\"},",
		pod);
	fputs("\"annotations\": {", out);
	for (const char *c = annotations; *c; c++)
		fputs(*c == '`' ? "\\\"" : *c == '\'' ? "\"" : (char[]){ *c, '\0' }, out);
	fputs("}}", out);
	fclose(out);
	fixture_write(text, "%s", path);
}

static void write_crio_pod(const char *sandboxs_pod)
{
	write_oci(CRIO(ID), POD, "'io.kubernetes.cri-o.SandboxID': '" SANDBOX "'");
	write_oci(CRIO(SANDBOX), sandboxs_pod,
		  "'io.kubernetes.cri-o.Labels': '{`tier`: `gold`, `empty`: ``}',"
		  "'io.kubernetes.cri-o.Annotations': '{`a.io/note`: `x, y`}', 'own': 'crio'");
}

static void a_vm_without_a_manager_has_no_tags(void **state)
{
	mount_cluster();
	fixture_write("tags: gold\n", CONFIG);
	assert_string_equal(read_tags(MANAGER_NONE, "web", SCOPE), "");
}

static void proxmox_tags_come_from_the_main_section(void **state)
{
	mount_cluster();
	assert_string_equal(with_config("#tags: note\ntags: gold;db\n\n[PENDING]\ntags: new\n"),
			    "db|gold");
	assert_string_equal(with_config("cores: 2\ntagsx: no\n\n[before]\ntags: old\n"), "");
	assert_string_equal(with_config("tags: first\ntags: second"), "second");
}

static void an_edited_config_gives_the_same_tags(void **state)
{
	static const char *const configs[] = {
		"cores: 2\r\ntags: gold;db\r\n\r\n[old]\r\ntags: x\r\n",
		"\xef\xbb\xbftags:gold,db",
		"\n  Tags :\tgold ; db;;gold \n [old]\ntags: x\n",
	};

	mount_cluster();
	for (size_t i = 0; i < ARRAY_SIZE(configs); i++)
		assert_string_equal(with_config(configs[i]), "db|gold");
}

static void a_vm_has_its_tags_while_it_migrates_in(void **state)
{
	mount_cluster();
	fixture_write("", "etc/pve/nodes/stray");
	fixture_write("", "etc/pve/nodes/third/lrm_status");
	fixture_write("tags: gold\n", "etc/pve/nodes/source/qemu-server/100.conf");
	assert_string_equal(in_scope(SCOPE), "gold");
	fixture_remove("etc/pve/nodes/source");
	assert_string_equal(with_config("tags: gold\n"), "gold");
}

static void without_its_config_a_vms_tags_are_unknown(void **state)
{
	fixture_write("", "etc/pve/.keep");
	assert_string_equal(in_scope(SCOPE), "ENOENT");
	mount_cluster();
	assert_string_equal(in_scope(SCOPE), "ENOENT");
	assert_string_equal(with_config(""), "EBADMSG");
	fixture_write_bytes("tags: go\0ld", 11, CONFIG);
	assert_string_equal(in_scope(SCOPE), "EBADMSG");
}

static void only_proxmoxs_own_scope_gives_a_vmid(void **state)
{
	mount_cluster();
	assert_string_equal(with_config("tags: gold\n"), "gold");
	assert_string_equal(in_scope(SCOPE "/qemu.slice/101.scope"), "gold");
	assert_string_equal(in_scope("/lxc/200" SCOPE), "");
	assert_string_equal(in_scope(SCOPE "x"), "");
	assert_string_equal(in_scope(""), "");
}

static void odd_files_are_refused_at_once(void **state)
{
	mount_cluster();
	assert_string_equal(with_config("tags: gold\n"), "gold");
	assert_int_equal(truncate(fixture_path(CONFIG), TAGS_MAX_FILE_SIZE + 1), 0);
	assert_string_equal(in_scope(SCOPE), "EFBIG");
	fixture_remove(CONFIG);
	assert_int_equal(mkfifo(fixture_path(CONFIG), 0600), 0);
	assert_string_equal(in_scope(SCOPE), "EINVAL");
	fixture_remove(CONFIG);
	fixture_link("101.conf", CONFIG);
	assert_string_equal(in_scope(SCOPE), "ELOOP");
}

static void the_longest_tags_are_left_out_whole(void **state)
{
	/* With its NUL, "z" and its NUL, and the list's end, this many bytes fill the room. */
	const int fitting = TAGS_SIZE - 4;
	char config[2 * TAGS_SIZE];

	mount_cluster();
	snprintf(config, sizeof(config), "tags: %0*d z z", fitting, 0);
	assert_int_equal(strlen(with_config(config)), fitting + strlen("|z"));
	snprintf(config, sizeof(config), "tags: %0*d z", fitting + 1, 0);
	assert_string_equal(with_config(config), "z");
}

static void libvirt_tags_are_words_or_children(void **state)
{
	assert_string_equal(with_metadata(OURS("gold db")), "db|gold");
	assert_string_equal(with_metadata(OURS("\r\n\tgold,db;\r\n")), "db|gold");
	assert_string_equal(with_metadata(OURS("a<k:tag>b</k:tag><tag>c</tag>d")), "a|b|c|d");
	assert_string_equal(with_metadata(OURS("r&amp;d <![CDATA[<x>]]><!-- no -->")), "<x>|r&d");
	assert_string_equal(with_metadata("<Tags xmlns='urn:kvmsched:1'><TAG>Gold</TAG></Tags>"),
			    "Gold");
	assert_string_equal(with_metadata(""), "");
}

static void other_elements_give_no_tags(void **state)
{
	assert_string_equal(with_metadata("<tags>a</tags><tags xmlns='urn:other'>b</tags>"), "");
	assert_string_equal(with_metadata("<x xmlns='urn:other'>" OURS("a") "</x>"), "");
	assert_string_equal(with_metadata(OURS("a<note><tag>b</tag></note>c")), "a|c");
}

static void novas_flavor_is_one_tag(void **state)
{
	assert_string_equal(with_metadata(NOVA("1.0", "m1.small")), "flavor=m1.small");
	assert_string_equal(with_metadata(NOVA("1.1", "big, gold") OURS("db")),
			    "db|flavor=big, gold");
}

static void a_name_does_not_get_another_domains_tags(void **state)
{
	write_status(STATUS, PID + 1, OURS("gold") NOVA("1.1", "big"));
	write_status("run/libvirt/own.xml", PID, OURS("gold"));
	assert_string_equal(of_domain("web"), "");
	assert_string_equal(of_domain("../own"), "");
	assert_string_equal(of_domain("absent"), "");
}

static void a_broken_status_leaves_the_tags_unknown(void **state)
{
	assert_string_equal(of_domain("web"), "ENOENT");
	assert_string_equal(with_metadata(OURS("gold") "<open>"), "EBADMSG");
	fixture_write("<domain/>", STATUS);
	assert_string_equal(of_domain("web"), "EBADMSG");
	fixture_write("<!DOCTYPE domstatus [<!ENTITY a 'b'>]><domstatus pid='7'/>", STATUS);
	assert_string_equal(of_domain("web"), "EBADMSG");
}

static void crio_has_the_pods_labels_and_annotations(void **state)
{
	write_crio_pod(POD);
	assert_string_equal(in_pod(CRIO_SCOPE), "a.io/note=x, y|empty=|tier=gold");
	assert_string_equal(in_pod(CRIO_SCOPE "/container"), "a.io/note=x, y|empty=|tier=gold");
	write_oci(CRIO(SANDBOX), POD,
		  "'io.kubernetes.cri-o.Labels': '{`a`: `b`}',"
		  "'io.kubernetes.cri-o.Annotations': 'null'");
	assert_string_equal(in_pod(CRIO_SCOPE), "a=b");
}

static void containerd_has_the_annotations_that_it_passes_on(void **state)
{
	assert_string_equal(in_pod("/kubepods/" PLAIN_POD "/" ID), "ENOENT");
	write_oci(CONTAINERD("run/k3s"), PLAIN_POD, "'tier': 'gold', 'cut': 'a\\u0000b'");
	assert_string_equal(in_pod("/kubepods/" PLAIN_POD "/" ID), "tier=gold");
	assert_string_equal(in_pod("/kubepods/burstable/" PLAIN_POD "/" ID), "tier=gold");
	write_oci(CONTAINERD("run"), POD, "'tier': 'tin'");
	assert_string_equal(in_pod(POD_SLICE "/cri-containerd-" ID ".scope"), "tier=tin");
	assert_string_equal(in_pod("/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-" POD
				   ".slice/cri-containerd-" ID ".scope"),
			    "tier=tin");
}

static void a_pod_does_not_get_another_pods_tags(void **state)
{
	write_crio_pod(POD);
	assert_string_equal(in_pod("/system.slice/own.service" CRIO_SCOPE), "");
	assert_string_equal(in_pod(POD_SLICE), "");
	assert_string_equal(in_pod("/kubepods/" OTHER_POD "/" SANDBOX CRIO_SCOPE), "EBADMSG");
	write_oci(CRIO(ID), POD, "'io.kubernetes.cri-o.SandboxID': './" SANDBOX "'");
	assert_string_equal(in_pod(CRIO_SCOPE), "EBADMSG");
	write_crio_pod(OTHER_POD);
	assert_string_equal(in_pod(CRIO_SCOPE), "EBADMSG");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(a_vm_without_a_manager_has_no_tags),
		fixture_test(proxmox_tags_come_from_the_main_section),
		fixture_test(an_edited_config_gives_the_same_tags),
		fixture_test(a_vm_has_its_tags_while_it_migrates_in),
		fixture_test(without_its_config_a_vms_tags_are_unknown),
		fixture_test(only_proxmoxs_own_scope_gives_a_vmid),
		fixture_test(odd_files_are_refused_at_once),
		fixture_test(the_longest_tags_are_left_out_whole),
		fixture_test(libvirt_tags_are_words_or_children),
		fixture_test(other_elements_give_no_tags),
		fixture_test(novas_flavor_is_one_tag),
		fixture_test(a_name_does_not_get_another_domains_tags),
		fixture_test(a_broken_status_leaves_the_tags_unknown),
		fixture_test(crio_has_the_pods_labels_and_annotations),
		fixture_test(containerd_has_the_annotations_that_it_passes_on),
		fixture_test(a_pod_does_not_get_another_pods_tags),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
