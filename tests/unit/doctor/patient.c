// SPDX-License-Identifier: GPL-2.0-only
#include "patient.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "report/doctor.h"

struct snapshot host;
struct diagnosis diagnosis;

int patient_setup(void **state)
{
	if (fixture_setup(state))
		return -1;
	fixture_write("", "proc/stat");
	return 0;
}

int patient_teardown(void **state)
{
	diagnosis_free(&diagnosis);
	snapshot_free(&host);
	return fixture_teardown(state);
}

const struct finding *diagnose(enum finding_id first_id)
{
	fixture_survey(&host);
	assert_int_equal(diagnosis_make(&diagnosis, &host), 0);
	assert_int_equal(diagnosis.nr_findings ? diagnosis.findings[0].id : NR_FINDINGS, first_id);
	return diagnosis.findings;
}

const struct finding *finding_of(pid_t pid, enum finding_id id)
{
	array_for_each(finding, diagnosis.findings, diagnosis.nr_findings)
		if (finding->vm->pid == pid && finding->id == id)
			return finding;
	return NULL;
}

const char *changes(void)
{
	static char all[1024];
	char *end = all;

	*end = '\0';
	array_for_each(finding, diagnosis.findings, diagnosis.nr_findings)
		if (*finding->command)
			end = stpcpy(stpcpy(end, end == all ? "" : "\n"), finding->command);
	return all;
}

const char *text(void)
{
	report_doctor_text(&host, &diagnosis, stderr);
	return fixture_take_log();
}

void weigh(const char *cgroup, const char *weight)
{
	fixture_write(weight, "sys/fs/cgroup%s/cpu.weight", cgroup);
}

void busy_vm(int pid, const char *arguments, int nr_vcpus, const char *cgroup, const char *cpus,
	     int gets)
{
	char name[24];

	if (!gets)
		fixture_vm(pid, arguments, nr_vcpus, cgroup);
	THREAD(pid, .tid = pid, .name = "vmm", .cgroup = cgroup, .cpus = cpus);
	for (int i = 0; i < nr_vcpus; i++) {
		snprintf(name, sizeof(name), "CPU %d/KVM", i);
		THREAD(pid, .tid = pid + 1 + i, .name = name, .cgroup = cgroup, .cpus = cpus,
		       .cpu = *cpus - '0' + i, .run_s = gets, .delay_s = gets ? 1000 - gets : 0);
	}
}

void contend(const char *arguments, const char *home, struct fixture_thread hog, int gets)
{
	hog.tid = 30;
	hog.name = "hog";
	hog.cpus = "1";
	hog.cpu = 1;
	fixture_write("1\n", "sys/fs/cgroup/cpuset.cpus.effective");
	busy_vm(10, arguments, 1, home, "1", 0);
	fixture_process(30, "hog", "hog");
	fixture_thread(30, hog);
	fixture_survey(&host);
	busy_vm(10, arguments, 1, home, "1", gets);
	hog.run_s = 1000 - gets;
	hog.delay_s = gets;
	fixture_thread(30, hog);
	diagnose(FINDING_CONTENDED);
}
