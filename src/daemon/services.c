// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/services.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/file.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "host/limits.h"

#define SEARCH_EVERY_MS 2000
/* Below these, users, containers and VMs may name their own cgroups. */
#define DELEGATED "@(*.service|*.scope|user.slice|lxc|lxc.*|docker|kubepods*|kubelet*|libpod*)"

struct search {
	const struct config *config;
	struct services found;
};

static bool is_populated(int fd)
{
	char events[128];

	return !file_read_value(fd, "cgroup.events", events, sizeof(events)) &&
	       text_number_of(events, "populated");
}

static int visit(int fd, uint64_t id, const char *path, void *context)
{
	struct search *search = context;
	const unsigned int reserve = config_service_reserve(search->config, basename(path));
	struct service service = { .cgroup_id = id };
	char cpus[4096] = "";
	struct stat status;

	if (!path[1])
		return 0;
	if (!reserve || !is_populated(fd) || search->found.nr == MAX_SERVICES)
		return fnmatch(DELEGATED, basename(path), FNM_EXTMATCH) == 0 ||
				       fstat(fd, &status) || status.st_uid != geteuid()
			       ? CGROUP_PRUNE
			       : 0;
	text_copy(service.cgroup, sizeof(service.cgroup), path);
	file_read_value(fd, "cpuset.cpus.effective", cpus, sizeof(cpus));
	service.reservation.cpus = cpus_parse(cpus);
	service.reservation.asked = lesser(reserve, limits_own_cap(fd));
	return ARRAY_APPEND(search->found.items, search->found.nr, service) ?: CGROUP_PRUNE;
}

static struct service *find(const struct services *services, uint64_t cgroup_id)
{
	array_for_each(service, services->items, services->nr)
		if (service->cgroup_id == cgroup_id)
			return service;
	return NULL;
}

struct grant_name {
	char text[32];
};

static struct grant_name grant_name(const struct service *service)
{
	struct grant_name name;

	snprintf(name.text, sizeof(name.text), "cgroup %" PRIu64, service->cgroup_id);
	return name;
}

/* What the backend refuses is tried again at each update, and is logged once. */
static void tell(struct vm_table *table, struct service *service, unsigned int reserve)
{
	int err;

	if (reserve == service->told)
		return;
	err = table->settings->backend->set_service_floor(table->backend, service->cgroup_id,
							  reserve);
	if (err && !service->has_failed)
		log_warning("cannot give service %s its reservation: %s", service->cgroup,
			    strerror(-err));
	service->has_failed = err;
	service->told = err ? service->told : reserve;
}

static void grant(struct vm_table *table, struct service *service)
{
	const unsigned int asked = service->reservation.asked, before = service->told;

	tell(table, service, service->reservation.granted);
	if (service->told == before && asked == service->logged_asked)
		return;
	ledger_set(vm_table_grants(table), grant_name(service).text, service->reservation.granted);
	(service->told < asked ? log_warning : log_info)(
		"service %s: %.2f of %.2f CPUs are reserved", service->cgroup,
		(double)service->told / RESERVE_CPU, (double)asked / RESERVE_CPU);
	service->logged_asked = asked;
}

static void let_go(struct vm_table *table, struct service *service)
{
	tell(table, service, 0);
	ledger_set(vm_table_grants(table), grant_name(service).text, 0);
	if (config_service_reserve(&table->settings->config, basename(service->cgroup)) &&
	    absences_add(&table->terms.absences, service->cgroup, &service->reservation,
			 table->now_ms))
		log_info("service %s: it has stopped; its reservation is held for %d s",
			 service->cgroup, ABSENCE_MS / 1000);
}

/* Later than at the first search, a saved grant may have gone to another. */
static void welcome(struct vm_table *table, struct service *service)
{
	struct reservation *reservation = &service->reservation;

	if (!table->terms.services.is_searched)
		reservation->granted =
			fmax(fmin(ledger_get(vm_table_grants(table), grant_name(service).text),
				  reservation->asked),
			     0);
	absences_claim(&table->terms.absences, service->cgroup, reservation);
}

void services_search(struct vm_table *table)
{
	struct search search = { .config = &table->settings->config };
	struct services *services = &table->terms.services;

	if (table->now_ms < services->due_ms)
		return;
	if (config_has_rule(search.config, RULE_BY_SERVICE) &&
	    cgroup_walk(table->settings->root, false, visit, &search)) {
		free(search.found.items);
		return;
	}
	array_for_each(old, services->items, services->nr) {
		struct service *same = find(&search.found, old->cgroup_id);

		if (same) {
			same->told = old->told;
			same->logged_asked = old->logged_asked;
			same->has_failed = old->has_failed;
			same->reservation.granted = old->reservation.granted;
		} else {
			let_go(table, old);
		}
	}
	array_for_each(service, search.found.items, search.found.nr)
		welcome(table, service);
	free(services->items);
	*services = search.found;
	services->is_searched = true;
	services->due_ms = table->now_ms + SEARCH_EVERY_MS;
}

void services_tell(struct vm_table *table)
{
	array_for_each(service, table->terms.services.items, table->terms.services.nr)
		grant(table, service);
}

int services_describe(const struct services *services, struct sched_report *report)
{
	array_for_each(service, services->items, services->nr) {
		struct sched_service entry = { .asked = service->reservation.asked,
					       .granted = service->told };

		text_copy(entry.cgroup, sizeof(entry.cgroup), service->cgroup);
		if (ARRAY_APPEND(report->services, report->nr_services, entry))
			return -ENOMEM;
	}
	return 0;
}
