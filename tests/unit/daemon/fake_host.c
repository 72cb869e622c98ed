// SPDX-License-Identifier: GPL-2.0-only
#include "fake_host.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/cleanup.h"
#include "sched/mechanism.h"

struct backend fake;
struct daemon_settings fake_settings;

static int fake_start(const struct backend_settings *settings, struct backend **ret)
{
	assert_false(fake.loaded);
	if (fake.start_error)
		return fake.start_error;
	fake.loaded = true;
	fake.settings = *settings;
	*ret = &fake;
	return 0;
}

static unsigned int fake_lacks(const struct backend *backend)
{
	return backend->lacks;
}

static int fake_event_fd(const struct backend *backend)
{
	return -1;
}

static int fake_poll(struct backend *backend, struct backend_exit *ret)
{
	assert_true(backend->loaded);
	*ret = TAKE(backend->next_exit);
	return 0;
}

static int fake_set_terms(struct backend *backend, pid_t pid, const struct terms *terms)
{
	backend->nr_selections++;
	backend->last_pid = pid;
	backend->last_terms = terms ? *terms : backend->settings.terms;
	backend->terms[pid % FAKE_MAX_TERMS] = backend->last_terms;
	return 0;
}

static int fake_set_service_floor(struct backend *backend, uint64_t cgroup_id, unsigned int reserve)
{
	if (backend->floor_error)
		return backend->floor_error;
	backend->last_service = cgroup_id;
	backend->last_floor = reserve;
	return 0;
}

static int fake_report(struct backend *backend, struct sched_report *ret)
{
	backend->nr_reports++;
	*ret = (struct sched_report){ .nr_vms = backend->nr_vms };
	ret->vms = calloc(ret->nr_vms + 1, sizeof(*ret->vms));
	for (size_t i = 0; i < ret->nr_vms; i++) {
		struct sched_vm *vm = &ret->vms[i];

		*vm = (struct sched_vm){ .pid = backend->first_vm + i,
					 .nr_vcpus = backend->nr_vcpus };
		vm->counters.roles[0].run_ns = backend->run_ns;
		vm->vcpus = calloc(vm->nr_vcpus, sizeof(*vm->vcpus));
		for (size_t j = 0; j < vm->nr_vcpus; j++)
			vm->vcpus[j].tid = backend->vcpu_tid + j;
	}
	return 0;
}

static void fake_stop(struct backend *backend)
{
	assert_true(backend->loaded);
	backend->loaded = false;
}

static bool fake_sees_cookies(void)
{
	return false;
}

static const struct backend_ops fake_ops = {
	.name = "fake",
	.mechanisms = ALL_MECHANISMS,
	.start = fake_start,
	.sees_cookies = fake_sees_cookies,
	.lacks = fake_lacks,
	.event_fd = fake_event_fd,
	.poll = fake_poll,
	.set_terms = fake_set_terms,
	.set_service_floor = fake_set_service_floor,
	.report = fake_report,
	.stop = fake_stop,
};

int fake_host_setup(void **state)
{
	static char state_dir[100];

	if (fixture_setup(state))
		return -1;
	fixture_write("disabled\n", "sys/kernel/sched_ext/state");
	fixture_btf("");
	fixture_write("\n", "sys/devices/system/cpu/isolated");
	fixture_write("Name:\tkvmsched\nCapEff:\t000001ffffffffff\n", "proc/self/status");

	snprintf(state_dir, sizeof(state_dir), "%s/state", fixture_root());
	fake = (struct backend){ .nr_vcpus = 1 };
	free(fake_settings.vms.selectors);
	fake_settings = (struct daemon_settings){
		.root = fixture_root(),
		.state_dir = state_dir,
		.backend = &fake_ops,
		.mechanisms = MECHANISM_BIT(MECHANISM_SCATTER) | MECHANISM_BIT(MECHANISM_IO),
	};
	return 0;
}

void fake_select(const char *word)
{
	assert_int_equal(selection_add(&fake_settings.vms, word, true), 0);
}
