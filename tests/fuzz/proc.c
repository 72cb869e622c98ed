// SPDX-License-Identifier: GPL-2.0-only
/*
 * A host with one VM, of whose /proc, /sys and cgroup files one is edited. An input's first three
 * bytes choose the file, where to cut it and how much; the rest is put in that place.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/file.h"
#include "fuzz.h"
#include "hint/device.h"
#include "hint/label.h"
#include "host/cpuset.h"
#include "host/neighbours.h"
#include "host/nodes.h"
#include "host/schedstat.h"
#include "host/survey.h"
#include "host/topology.h"
#include "numa/mover.h"
#include "report/json.h"
#include "report/metrics.h"
#include "report/table.h"
#include "report/verdicts.h"

#define TEN_FIELDS " 1 1 1 1 1 1 1 1 1 1"
#define STAT(name) "7 (" name ") R" TEN_FIELDS TEN_FIELDS TEN_FIELDS TEN_FIELDS TEN_FIELDS "\n"
#define STATUS "NSpid:\t7\nCpus_allowed_list:\t0-1,3\nvoluntary_ctxt_switches:\t2\n"

static const struct file {
	const char *path;
	const char *text;
} files[] = {
	{ "proc/7/stat", STAT("qemu") },
	{ "proc/7/comm", "qemu\n" },
	{ "proc/7/cmdline", "qemu" },
	{ "proc/7/status", STATUS },
	{ "proc/7/cgroup", "0::/a/b\n" },
	{ "proc/7/maps", "1000-9000 rw-p 0 00:00 0\n9000-f0000000 rw-s 0 00:01 7 /memfd\n" },
	{ "proc/7/numa_maps", "1000 default N1=3 kernelpagesize_kB=4\n9000 bind:1 huge N0=1\n" },
	{ "proc/zoneinfo", "Node 1, zone A\n pages free 9\n high 1\n protection: (0, 2)\n" },
	{ "proc/buddyinfo", "Node 1, zone A 1 2 3\n" },
	{ "proc/7/task/7/stat", STAT("qemu") },
	{ "proc/7/task/7/comm", "qemu\n" },
	{ "proc/7/task/7/status", STATUS },
	{ "proc/7/task/7/cgroup", "0::/a\n" },
	{ "proc/7/task/8/stat", STAT("CPU 0/KVM") },
	{ "proc/7/task/8/comm", "CPU 0/KVM\n" },
	{ "proc/7/task/8/status", STATUS },
	{ "proc/7/task/8/cgroup", "4:cpuset:/a\n3:cpuacct,io:/a\n0::/a/b\n" },
	{ "proc/7/task/8/schedstat", "1000000 2000000 3\n" },
	{ "proc/7/task/8/syscall", "16 0xa 0xae80 0x0\n" },
	{ "proc/stat", "cpu  1 2 3 4 5\ncpu0 1 2 3 4 5 6 7 8\n" },
	{ "proc/schedstat", "version 17\ncpu0 0 0 0 0 0 0 7 8 9\n" },
	{ "proc/cpuinfo", "processor\t: 0\ninitial apicid\t: 2\n" },
	{ "sys/devices/system/cpu/online", "0-1,3\n" },
	{ "sys/devices/system/cpu/isolated", "3\n" },
	{ "sys/devices/system/cpu/cpu0/topology/thread_siblings_list", "0-1\n" },
	{ "sys/kernel/sched_ext/state", "enabled\n" },
	{ "sys/kernel/sched_ext/root/ops", "kvmsched\n" },
	{ "sys/kernel/debug/kvm/7-9/halt_poll_success_ns", "5\n" },
	{ "sys/fs/cgroup/a/cpu.max", "50000 100000\n" },
	{ "sys/fs/cgroup/a/cpu.stat", "nr_throttled 5\nthrottled_usec 7\n" },
	{ "sys/fs/cgroup/a/b/cpu.weight", "100\n" },
	{ "sys/fs/cgroup/cpuset/a/cpuset.effective_cpus", "0-1\n" },
	{ "sys/bus/dax/devices/uuid", HINT_DEVICE_UUID "\n" },
	{ "sys/bus/dax/devices/dax0.0/size", "" },
};

static FILE *rewrite(const struct file *file)
{
	AUTO_FREE char *path = strdup(file->path);
	FILE *out;

	for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		mkdir(path, 0755);
	}
	out = fopen(path, "w");
	assert(out);
	return out;
}

static void restore(const struct file *file)
{
	FILE *out = rewrite(file);

	fputs(file->text, out);
	fclose(out);
}

static void edit(const struct file *file, size_t keep, size_t cut, const uint8_t *data, size_t size)
{
	const size_t length = strlen(file->text);
	FILE *out = rewrite(file);

	keep %= length + 1;
	fwrite(file->text, 1, keep, out);
	fwrite(data, 1, size, out);
	fputs(file->text + lesser(keep + cut, length), out);
	fclose(out);
}

/* In the directory that the fuzzer runs in. */
static void make_host(struct snapshot *sound)
{
	mkdir("host", 0755);
	assert(chdir("host") == 0);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		restore(&files[i]);
	mkdir("proc/7/fd", 0755);
	assert(symlink("anon_inode:kvm-vm", "proc/7/fd/9") == 0 || errno == EEXIST);
	assert(symlink("anon_inode:kvm-vcpu:0", "proc/7/fd/10") == 0 || errno == EEXIST);
	assert(survey_host(".", &(struct snapshot){ 0 }, sound) == 0);
	assert(sound->nr_vms == 1 && sound->vms[0].vcpus[0].tid == 8);
}

static void read_the_rest(void)
{
	AUTO_CLOSE int proc_fd = file_open_dir(AT_FDCWD, "proc");
	AUTO(topology_free) struct topology topology = { 0 };
	AUTO(hint_device_close) struct hint_device device = { 0 };
	unsigned long addresses[MEMORY_SAMPLES];
	AUTO_FREE char *maps = NULL, *numa_maps = NULL;
	struct node_memory nodes[MAX_NODES];
	struct cpu_times times;
	cpu_set_t cpus;

	topology_read(".", &topology);
	hint_device_open(".", &device);
	schedstat_read_cpus(proc_fd, &times);
	cpuset_of_thread(AT_FDCWD, 7, 8, &cpus);
	assert(file_read(proc_fd, "7/maps", &maps, NULL) == 0);
	memory_choose_addresses(maps, addresses);
	assert(file_read(proc_fd, "7/numa_maps", &numa_maps, NULL) == 0);
	mover_plan(&(struct move){ .nodes = 1, .range = MEMORY_EVERYWHERE }, maps, numa_maps);
	nodes_read_memory(".", nodes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct snapshot sound;
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };
	const struct file *file;

	if (!sound.taken_ns)
		make_host(&sound);
	if (size < 3)
		return 0;
	file = &files[data[0] % ARRAY_SIZE(files)];
	edit(file, data[1], data[2], data + 3, size - 3);
	if (survey_host(".", &sound, &snapshot) == 0 &&
	    neighbours_survey(".", &sound, &snapshot) == 0) {
		AUTO(diagnosis_free) struct diagnosis diagnosis = { 0 };

		assert(diagnosis_make(&diagnosis, &snapshot) == 0);
		check_output(report_doctor_json(&snapshot, &diagnosis));
		check_output(report_vms_json(&snapshot));
		check_output(report_top_json(&snapshot));
		check_output(report_metrics(&snapshot));
		CHECK_PRINTED(report_vms_table, &snapshot);
		CHECK_PRINTED(report_status_table, &snapshot);
	}
	read_the_rest();
	restore(file);
	return 0;
}
