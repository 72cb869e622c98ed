/* SPDX-License-Identifier: GPL-2.0-only */
/* The sched_ext backend. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <unistd.h>

#include "backend/scx/guard.h"
#include "backend/scx/hints.h"
#include "backend/scx/keeper.h"
#include "backend/scx/places.h"
#include "backend/scx/probes.h"
#include "backend/scx/report.h"
#include "backend/scx/tracer.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "hint/device.h"
#include "host/governors.h"
#include "sched/mechanism.h"
#include "sched/memory_key.h"

/* From the kernel's enum scx_exit_kind and enum scx_exit_code, which it keeps stable. */
#define EXIT_KIND_BPF 65
#define EXIT_KIND_SYSRQ 67
#define EXIT_CODE_RESTART (1LL << 48)

/* A large host has hundreds of governors to read, and they seldom change. */
#define GOVERNORS_EVERY_MS 10000

struct backend {
	struct sched_bpf *sched;
	struct bpf_link *link;
	struct ring_buffer *doorbell;
	struct scx_guard guard;
	struct scx_keeper keeper;
	struct scx_probes probes;
	struct scx_tracer tracer;
	struct hint_device device; /* in a guest */
	bool overflow_logged[NR_OVERFLOWS];
	bool had_kvm, had_kvm_intel; /* before the load, those modules showed their types */
	int64_t governors_due_ms;
};

static void scx_stop(struct backend *backend)
{
	scx_probes_detach(&backend->probes);
	bpf_link__destroy(backend->link);
	scx_guard_let_go(&backend->guard);
	scx_keeper_finish(&backend->keeper);
	scx_guard_detach(&backend->guard);
	scx_tracer_drain(&backend->tracer, backend->sched);
	scx_tracer_close(&backend->tracer);
	ring_buffer__free(backend->doorbell);
	sched_bpf__destroy(backend->sched);
	hint_device_close(&backend->device);
	free(backend);
}

static int ignore_ring(void *context, void *data, size_t size)
{
	return 0;
}

static int attach(struct backend *backend)
{
	const struct exit_record *record = &backend->sched->data->exit_record;
	int err;

	backend->doorbell = ring_buffer__new(bpf_map__fd(backend->sched->maps.doorbell),
					     ignore_ring, NULL, NULL);
	scx_guard_await(&backend->guard);
	if (backend->doorbell)
		backend->link = bpf_map__attach_struct_ops(scx_ops_map(backend->sched));
	err = -errno;
	if (backend->sched->data->saw_cookie)
		return -EAGAIN;
	if (backend->link)
		return scx_guard_outlast(&backend->guard, backend->link);
	log_error("cannot attach the scheduler: %s",
		  record->kind ? record->message : strerror(-err));
	return err;
}

static int read_hints(struct backend *backend)
{
	struct hint_reader *reader = &backend->sched->data->reader;
	int err = scx_hints_pin(backend->sched, getpid(), backend->device.page);

	if (err) {
		log_error("cannot pin the page of /dev/%s: %s", backend->device.name,
			  strerror(-err));
		return err;
	}
	reader->pulse.heartbeat = backend->device.page->heartbeat;
	reader->pid = getpid();
	hint_device_find_keys(&backend->device, reader->keys);
	return 0;
}

static bool shows_types(const char *module)
{
	AUTO_CLOSE int fd = file_open_dir(AT_FDCWD, "/sys/kernel/btf");

	return faccessat(fd, module, F_OK, 0) == 0;
}

/*
 * Some types come only with KVM's modules. If a module was there at the load and we lack its types
 * even so, as without CAP_SYS_ADMIN, then another load would lack them too.
 */
static const char *why_outdated(const struct backend *backend)
{
	const struct sched_bpf__data *data = backend->sched->data;

	if (!data->knows_kvm && !backend->had_kvm && shows_types("kvm"))
		return "kvm.ko has been loaded";
	if (!data->knows_kvm_intel && !backend->had_kvm_intel && shows_types("kvm_intel"))
		return "kvm-intel.ko has been loaded";
	return NULL;
}

static void follow_governors(struct backend *backend)
{
	if (clock_ms_until(backend->governors_due_ms))
		return;
	backend->governors_due_ms = clock_now_ms() + GOVERNORS_EVERY_MS;
	backend->sched->bss->hot.host.sets_speed = governors_follow_scheduler("/");
}

static int start_as(enum hint_role role, const struct backend_settings *settings,
		    struct backend **ret)
{
	struct backend *backend = calloc(1, sizeof(*backend));
	int err;

	if (!backend) {
		log_error("out of memory");
		return -ENOMEM;
	}
	if (!(settings->mechanisms & MECHANISM_BIT(MECHANISM_HINT)))
		role = HINT_NO_ROLE;
	backend->had_kvm = shows_types("kvm");
	backend->had_kvm_intel = shows_types("kvm_intel");
	err = scx_guard_attach(&backend->guard, settings)
		      ?: scx_load(settings, role, &backend->sched);
	if (!err && role == HINT_READER)
		err = hint_device_open("/", &backend->device) ?: read_hints(backend);
	err = err ?: scx_tracer_open(&backend->tracer, backend->sched);
	err = err ?: attach(backend);
	malloc_trim(0); /* Loading parses megabytes of BTF. */
	err = err
		      ?: scx_keeper_start(&backend->keeper, settings->root,
					  bpf_link__fd(backend->link));
	if (err) {
		scx_stop(backend);
		return err;
	}
	follow_governors(backend);
	*ret = backend;
	return 0;
}

static int scx_start(const struct backend_settings *settings, struct backend **ret)
{
	return start_as(HINT_WRITER, settings, ret);
}

static int guest_start(const struct backend_settings *settings, struct backend **ret)
{
	return start_as(HINT_READER, settings, ret);
}

static int scx_event_fd(const struct backend *backend)
{
	return ring_buffer__epoll_fd(backend->doorbell);
}

static void log_overflows(struct backend *backend)
{
	static const char *const texts[NR_OVERFLOWS] = {
		[OVERFLOW_VMS] = "more than 4096 VMs: the rest are scheduled as ordinary tasks",
		[OVERFLOW_VCPUS] = "more than 262144 vCPUs, or one with an id above 4095: "
				   "the rest are scheduled as ordinary tasks",
		[OVERFLOW_GROUPS] = "more than 65534 CPU cgroups, or one more than 16 levels deep: "
				    "the weights and quotas of the rest are NOT enforced",
	};

	for (int i = 0; i < NR_OVERFLOWS; i++) {
		if (backend->sched->data->overflows[i] && !backend->overflow_logged[i]) {
			backend->overflow_logged[i] = true;
			log_warning("%s", texts[i]);
		}
	}
}

static int scx_poll(struct backend *backend, struct backend_exit *ret)
{
	struct sched_bpf__data *data = backend->sched->data;
	const struct exit_record *record = &data->exit_record;
	unsigned int kind;

	ring_buffer__consume(backend->doorbell);
	log_overflows(backend);
	scx_tracer_drain(&backend->tracer, backend->sched);
	kind = __atomic_load_n(&record->kind, __ATOMIC_ACQUIRE);
	if (kind) {
		*ret = (struct backend_exit){
			.ended = true,
			.routine = record->code & EXIT_CODE_RESTART,
			.operator= kind == EXIT_KIND_SYSRQ,
			.for_cookie = kind == EXIT_KIND_BPF && record->code == EXIT_FOR_COOKIE,
			.reason = record->reason,
			.message = record->message,
			.dump = record->dump,
		};
	} else {
		*ret = (struct backend_exit){ .reason = why_outdated(backend) };
		ret->outdated = ret->reason;
		follow_governors(backend);
		if (backend->device.page)
			hint_device_find_keys(&backend->device, data->reader.keys);
		scx_probes_want(&backend->probes, backend->sched, data->nr_vms > 0);
	}
	return scx_guard_check(&backend->guard);
}

static int scx_set_terms(struct backend *backend, pid_t pid, const struct terms *terms)
{
	const struct bpf_map *map = backend->sched->maps.terms_of_pid;
	int err =
		terms ? bpf_map__update_elem(map, &pid, sizeof(pid), terms, sizeof(*terms), BPF_ANY)
		      : bpf_map__delete_elem(map, &pid, sizeof(pid), 0);

	backend->sched->data->terms_serial++;
	return err == -ENOENT ? 0 : err;
}

static int scx_set_service_floor(struct backend *backend, uint64_t id, unsigned int reserve)
{
	const struct bpf_map *map = backend->sched->maps.service_floors;
	struct floor floor = { .width = 1 };
	int err;

	/* A floor that changes keeps its account. */
	bpf_map__lookup_elem(map, &id, sizeof(id), &floor, sizeof(floor), 0);
	floor.reserve = reserve;
	err = reserve ? bpf_map__update_elem(map, &id, sizeof(id), &floor, sizeof(floor), BPF_ANY)
		      : bpf_map__delete_elem(map, &id, sizeof(id), 0);
	backend->sched->data->has_service_floors = true;
	backend->sched->data->terms_serial++;
	return err == -ENOENT ? 0 : err;
}

static int scx_set_hint_page(struct backend *backend, pid_t pid, void *page)
{
	return scx_hints_pin(backend->sched, pid, page);
}

static int scx_set_nodes(struct backend *backend, pid_t pid, int vcpu, uint64_t nodes)
{
	const struct sched_bpf *sched = backend->sched;
	const __u64 domains = places_domains_on(&sched->rodata->settings.layout, nodes);
	const struct memory_key key = { .pid = pid, .vcpu = vcpu };
	const struct bpf_map *map = sched->maps.memory_of_pid;
	int err = domains ? bpf_map__update_elem(map, &key, sizeof(key), &domains, sizeof(domains),
						 BPF_ANY)
			  : bpf_map__delete_elem(map, &key, sizeof(key), 0);

	sched->data->terms_serial++;
	return err == -ENOENT ? 0 : err;
}

static uint64_t scx_vms_serial(const struct backend *backend)
{
	return __atomic_load_n(&backend->sched->data->vms_serial, __ATOMIC_ACQUIRE);
}

static int scx_report(struct backend *backend, struct sched_report *ret)
{
	struct sched_report report = {};
	int err = scx_report_read(backend->sched, &report);

	if (err) {
		sched_report_free(&report);
		return err;
	}
	scx_probes_report(&backend->probes, backend->sched, &report);
	*ret = report;
	return 0;
}

static unsigned int scx_lacks(const struct backend *backend)
{
	const struct settings *settings = &backend->sched->rodata->settings;

	return settings->hint_role == HINT_NO_ROLE
		       ? settings->mechanisms & MECHANISM_BIT(MECHANISM_HINT)
		       : 0;
}

#define SHARED_OPS                                                              \
	.event_fd = scx_event_fd, .poll = scx_poll, .set_terms = scx_set_terms, \
	.set_service_floor = scx_set_service_floor, .set_nodes = scx_set_nodes, \
	.vms_serial = scx_vms_serial, .report = scx_report, .stop = scx_stop,   \
	.sees_cookies = scx_guard_sees_cookies

const struct backend_ops backend_scx = {
	.name = "scx",
	.mechanisms = ALL_MECHANISMS,
	.start = scx_start,
	.lacks = scx_lacks,
	.set_hint_page = scx_set_hint_page,
	SHARED_OPS,
};

const struct backend_ops backend_guest = {
	.name = "guest",
	.mechanisms = MECHANISM_BIT(MECHANISM_HINT),
	.start = guest_start,
	SHARED_OPS,
};
