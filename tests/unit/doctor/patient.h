/* SPDX-License-Identifier: GPL-2.0-only */
/* A made-up host for doctor to examine. */
#pragma once

#include "doctor/diagnosis.h"
#include "fixture_vm.h"

#define SCOPE "/machine.slice/machine-qemu\\x2d1\\x2dweb.scope"
#define LIBVIRT "kvm|-name|guest=web|-uuid|u-1"
#define PROXMOX "kvm|-id|104|-name|web"
#define POD "/kubepods.slice/kubepods-pod1.slice"
#define VIRSH(words) "virsh " words " --live && { virsh " words " --config 2>/dev/null || true; }"

extern struct snapshot host;
extern struct diagnosis diagnosis;

int patient_setup(void **state);
int patient_teardown(void **state);

#define doctor_test(test) cmocka_unit_test_setup_teardown(test, patient_setup, patient_teardown)

const struct finding *diagnose(enum finding_id first_id);

/* NULL if the VM has no such finding. */
const struct finding *finding_of(pid_t pid, enum finding_id id);

/* All of the report's commands, in their order. */
const char *changes(void);
const char *text(void);

void weigh(const char *cgroup, const char *weight);

/* Its vCPUs want all the time, and get so many thousandths of it. All threads have one mask. */
void busy_vm(int pid, const char *arguments, int nr_vcpus, const char *cgroup, const char *cpus,
	     int gets);

/* A VM and a hog on CPU 1, which is all that their cpusets allow. */
void contend(const char *arguments, const char *home, struct fixture_thread hog, int gets);

#define CONTEND(arguments, home, gets, ...) \
	contend(arguments, home, (struct fixture_thread){ __VA_ARGS__ }, gets)
