/* SPDX-License-Identifier: GPL-2.0-only */
/* A host that passes the preflight, and a backend for it that loads nothing. */
#pragma once

#include "daemon/settings.h"
#include "fixture.h"

#define fake_host_test(test) \
	cmocka_unit_test_setup_teardown(test, fake_host_setup, fixture_teardown)

#define FAKE_MAX_TERMS 8

struct backend {
	/* Set by the test. */
	int start_error;
	unsigned int lacks;
	struct backend_exit next_exit;
	pid_t first_vm; /* the pids of the others follow */
	size_t nr_vms;
	pid_t vcpu_tid; /* the same in each VM; those of further vCPUs follow */
	size_t nr_vcpus;
	uint64_t run_ns; /* of each VM */
	int floor_error;
	bool chores_hang;	   /* for ever, if they start while this is set */
	bool chores_need_patience; /* as when two updates come at once */

	/* Set by the backend. */
	bool loaded;
	struct backend_settings settings;
	unsigned int nr_reports;
	unsigned int nr_selections;
	pid_t last_pid;
	struct terms last_terms;
	struct terms terms[FAKE_MAX_TERMS]; /* by the remainder of the pid */
	uint64_t last_service;
	unsigned int last_floor;
};

extern struct backend fake;
extern struct daemon_settings fake_settings;

int fake_host_setup(void **state);

/* As `run --vm` does. */
void fake_select(const char *word);
