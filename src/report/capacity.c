// SPDX-License-Identifier: GPL-2.0-only
#include "report/capacity.h"

#include "base/array.h"
#include "base/cpus.h"
#include "base/when.h"
#include "report/pack.h"
#include "report/view.h"
#include "stats/demand.h"

#define GIB (1024.0 * 1024 * 1024)
/* Demand is shown with its range if it may be off by more than this part. */
#define TOLERANCE 0.1
#define MOST_BYSTANDERS_SHOWN 3
/* In CPUs. Less room is shown as none, and VMs that want less are no measure of others. */
#define LEAST_SHOWN 0.05

struct pool_name {
	char text[64];
};

static struct pool_name name_of(const struct pool *pool)
{
	struct pool_name name;

	if (pool->node >= 0)
		snprintf(name.text, sizeof(name.text), "node %d", pool->node);
	else
		snprintf(name.text, sizeof(name.text), "CPU%s %.48s",
			 CPU_COUNT(&pool->cpus) == 1 ? "" : "s", cpus_format(&pool->cpus).text);
	return name;
}

static bool is_uncertain(const struct capacity *capacity)
{
	const double demand = capacity->host.demand;

	return fmax(demand - capacity->demand.least, capacity->demand.most - demand) >
	       fmax(TOLERANCE * demand, LEAST_SHOWN);
}

struct capacity_line report_capacity_line(const struct capacity *capacity)
{
	const struct pool *worst = capacity->bottlenecks;
	const double headroom = pool_headroom(&capacity->host);
	struct capacity_line line;
	char range[32] = "";
	int length;

	if (is_uncertain(capacity))
		snprintf(range, sizeof(range), " (%.1f to %.1f)", capacity->demand.least,
			 capacity->demand.most);
	length = snprintf(line.text, sizeof(line.text), "demand: %s%.1f CPUs%s   headroom: %.1f",
			  capacity->nr_unmeasured ? "at least " : "", capacity->host.demand, range,
			  fabs(headroom) < LEAST_SHOWN ? 0 : headroom);
	if (capacity->nr_bottlenecks)
		snprintf(line.text + length, sizeof(line.text) - length, ", but %.1f on %s",
			 pool_headroom(worst), name_of(worst).text);
	return line;
}

static void print_pool(FILE *out, const char *name, const struct pool *pool)
{
	fprintf(out, "%6d %7.2f %7.2f %8.2f  %s\n", CPU_COUNT(&pool->cpus), pool->demand,
		pool->others, pool_headroom(pool), name);
}

static void print_vm(FILE *out, const struct snapshot *snapshot, const struct snapshot_vm *vm)
{
	char name[TEXT_ESCAPED_SIZE(sizeof(struct vm_caption))];

	fprintf(out, "%7d %5zu %6.2f %6.2f %6.1fG  %s%s%s\n", vm->pid, vm->nr_vcpus,
		demand_claimed(snapshot, vm), demand_met(vm), (double)vm->memory_bytes / GIB,
		text_escape(name, sizeof(name), vm_caption(vm).text),
		vm->has_device ? " (passthrough)" : "",
		demand_gives_way(snapshot, vm) ? " (spare)" : "");
}

static void print_moves(FILE *out, const struct snapshot *snapshot, const struct capacity *capacity)
{
	if (capacity->nr_moves)
		fprintf(out, "\nMove %s away to %s the waiting:\n",
			capacity->nr_moves == 1 ? "this VM" : "these VMs",
			capacity->unrelieved > 0 || capacity->nr_unlisted ? "shorten" : "end");
	array_for_each(vm, capacity->moves, capacity->nr_moves)
		print_vm(out, snapshot, *vm);
	if (capacity->nr_unlisted)
		fprintf(out,
			"\n%zu more parts of the host are full. Ask again after these moves.\n",
			capacity->nr_unlisted);
	if (capacity->unrelieved > 0)
		fprintf(out,
			"\nNo VM is named for a lack of %.1f CPUs. It is due to the host's own "
			"processes,\nto VMs with passed-through devices, or to the baselines of "
			"spare VMs.\n",
			capacity->unrelieved);
}

static void print_bystanders(FILE *out, const struct bystanders *bystanders)
{
	if (bystanders->nr)
		fputs("\nThese are not VMs, and they take time from the VMs' CPUs:\n", out);
	array_for_each(each, bystanders->items, lesser(bystanders->nr, MOST_BYSTANDERS_SHOWN)) {
		char name[TEXT_ESCAPED_SIZE(VM_NAME_SIZE)];

		text_escape(name, sizeof(name), each->name);
		if (each->pid)
			fprintf(out, "%7.2f CPUs  %s (pid %d)\n", each->run, name, each->pid);
		else
			fprintf(out, "%7.2f CPUs  processes in %s\n", each->run, name);
	}
}

static bool is_peak_tighter(const struct capacity_answer *answer)
{
	return answer->peak_at && answer->room_at_peak.amount < answer->room.amount;
}

static double amount_of(const struct capacity_answer *answer)
{
	return is_peak_tighter(answer) ? answer->room_at_peak.amount : answer->room.amount;
}

static bool do_newcomers_fit(const struct capacity_answer *answer)
{
	return answer->room.with_newcomers.fits &&
	       (!answer->peak_at || answer->room_at_peak.with_newcomers.fits);
}

/* How many VMs of the mean demand the room holds, or -1 if the VMs are too idle to tell. */
static double nr_more_vms(const struct capacity_answer *answer)
{
	const struct pool *host = &answer->capacity.host;
	double nr = 0;

	array_for_each(vm, answer->snapshot->vms, answer->snapshot->nr_vms)
		nr += !demand_gives_way(answer->snapshot, vm);
	return nr && host->demand - host->others >= LEAST_SHOWN * nr
		       ? floor(amount_of(answer) * nr / (host->demand - host->others))
		       : -1;
}

static void print_verdict(FILE *out, const struct capacity_answer *answer)
{
	const struct capacity *capacity = &answer->capacity;
	const double amount = amount_of(answer), nr_vms = nr_more_vms(answer);
	const char *when = is_peak_tighter(answer) ? " at its peak" : "";
	struct pool pool = capacity->host;

	array_for_each(part, capacity->bottlenecks, capacity->nr_bottlenecks)
		if (cpus_contain(&part->cpus, &answer->room.cpus) &&
		    pool_excess(part) > pool_excess(&pool))
			pool = *part;
	if (pool_excess(&pool) > 0) {
		fprintf(out, "This host is full: it lacks %.1f CPUs.\n", -pool_headroom(&pool));
	} else if (amount < LEAST_SHOWN) {
		fprintf(out, "This host has no room%s.\n", when);
	} else {
		fprintf(out, "This host has room for %s%.1f CPUs more%s",
			capacity->nr_unmeasured ? "at most " : "", amount, when);
		if (nr_vms >= 1)
			fprintf(out, ", or %.0f VM%s like its average one", nr_vms,
				nr_vms > 1 ? "s" : "");
		fputs(capacity->nr_bottlenecks ? ", but a part of it is full.\n" : ".\n", out);
	}
	if (capacity->nr_unmeasured)
		fprintf(out,
			"How long %zu of its VMs wait is unknown, and 'kvmsched top' says why.\n",
			capacity->nr_unmeasured);
}

static void print_grounds(FILE *out, const struct capacity_answer *answer)
{
	const struct room *room = &answer->room, *peak = &answer->room_at_peak;
	const struct pool pool = { .cpus = room->cpus, .node = -1 };

	fprintf(out, "The VMs' steal is %.1f%%, and room ends at %.0f%%.\n", 100 * room->steal,
		100 * MOST_STEAL);
	fprintf(out, "%zu vCPU%s on %s", room->nr_vcpus, room->nr_vcpus == 1 ? " runs" : "s run",
		name_of(&pool).text);
	if (room->nr_cores < CPU_COUNT(&room->cpus))
		fprintf(out, " (%d core%s)", room->nr_cores, room->nr_cores == 1 ? "" : "s");
	fprintf(out, ", an overcommit of %.1f to 1.\n", room_overcommit(room));
	if (room->idle_reserve >= LEAST_SHOWN)
		fprintf(out, "%.1f idle CPUs are reserved, and so are no room.\n",
			room->idle_reserve);
	if (answer->peak_at)
		fprintf(out,
			"The peak was at %s, with %.1f%% steal.\n"
			"The room is %.1f CPUs at that load, and %.1f now.\n",
			when_format(answer->peak_at).text, 100 * peak->steal, peak->amount,
			room->amount);
}

static void print_forecast(FILE *out, const char *when, const struct forecast *forecast)
{
	fprintf(out, "%s, the steal would be %.1f%% (%.1f%% to %.1f%%)%s.\n", when,
		100 * forecast->steal, 100 * forecast->range.least, 100 * forecast->range.most,
		forecast->has_cpus ? "" : ", and there would be too few CPUs");
}

static void print_fit(FILE *out, const struct capacity_answer *answer)
{
	const bool is_one = answer->nr_newcomers == 1;

	if (is_one)
		fputs(do_newcomers_fit(answer) ? "The VM fits.\n" : "The VM does not fit.\n", out);
	else
		fprintf(out, "The %zu VMs %s.\n", answer->nr_newcomers,
			do_newcomers_fit(answer) ? "fit" : "do not fit");
	print_forecast(out, is_one ? "With it" : "With them", &answer->room.with_newcomers);
	if (answer->peak_at)
		print_forecast(out, "At the peak", &answer->room_at_peak.with_newcomers);
	fputc('\n', out);
}

static int by_demand(const void *a, const void *b)
{
	return COMPARE(demand_of(*(const struct snapshot_vm *const *)b),
		       demand_of(*(const struct snapshot_vm *const *)a));
}

int report_capacity_text(const struct capacity_answer *answer, FILE *out)
{
	const struct snapshot *snapshot = answer->snapshot;
	const struct capacity *capacity = &answer->capacity;
	AUTO(view_rows_free) struct rows rows = { 0 };

	if (view_rows(&VIEW_INITIAL, snapshot, &rows))
		return -ENOMEM;
	if (snapshot->recorded_at)
		fprintf(out, "At %s:\n", when_format(snapshot->recorded_at).text);
	if (answer->nr_newcomers)
		print_fit(out, answer);
	print_verdict(out, answer);
	print_grounds(out, answer);

	fputs("\n  CPUS  DEMAND  NOT VM HEADROOM\n", out);
	print_pool(out, "the host", &capacity->host);
	array_for_each(pool, capacity->bottlenecks, capacity->nr_bottlenecks)
		print_pool(out, name_of(pool).text, pool);
	if (is_uncertain(capacity))
		fprintf(out, "What VMs want is uncertain: the demand is from %.1f to %.1f CPUs.\n",
			capacity->demand.least, capacity->demand.most);
	if (rows.nr)
		fputs("\n    PID VCPUS  WANTS   GETS  MEMORY  NAME\n", out);
	array_sort(rows.vms, rows.nr, sizeof(const struct snapshot_vm *), by_demand);
	array_for_each(vm, rows.vms, rows.nr)
		print_vm(out, snapshot, *vm);
	print_moves(out, snapshot, capacity);
	print_bystanders(out, &answer->bystanders);
	return 0;
}

static json_t *pack_range(struct range range)
{
	return json_pack("[ff]", range.least, range.most);
}

static json_t *put_pool(json_t *object, const struct pool *pool)
{
	object = put(object, "cpus", json_integer(CPU_COUNT(&pool->cpus)));
	object = put(object, "demand", json_real(pool->demand));
	object = put(object, "not_vms", json_real(pool->others));
	return put(object, "headroom", json_real(pool_headroom(pool)));
}

static json_t *pack_vm(const struct snapshot *snapshot, const char *name_key,
		       const struct snapshot_vm *vm)
{
	json_t *object = put(json_object(), name_key, pack_text(vm->identity.name));

	object = put_aliases(put(object, "pid", json_integer(vm->pid)), vm);
	object = put(object, "demand", json_real(demand_claimed(snapshot, vm)));
	object = put(object, "demand_range",
		     pack_range(demand_meek_cgroup(snapshot, vm) ? (struct range){ 0 }
								 : demand_range(vm)));
	object = put(object, "gets", json_real(demand_met(vm)));
	object = put(object, "memory_bytes", pack_u64(vm->memory_bytes));
	object = put(object, "spare", json_boolean(demand_gives_way(snapshot, vm)));
	return put(object, "passthrough", json_boolean(vm->has_device));
}

static json_t *pack_forecast(const struct capacity_answer *answer, const struct forecast *forecast)
{
	if (!answer->nr_newcomers)
		return json_null();
	return json_pack("{s:b, s:f, s:o}", "fits", forecast->fits, "steal", forecast->steal,
			 "steal_range", pack_range(forecast->range));
}

static json_t *pack_room(const struct capacity_answer *answer, const struct room *room)
{
	return json_pack("{s:f, s:f, s:o}", "room", room->amount, "steal", room->steal, "fit",
			 pack_forecast(answer, &room->with_newcomers));
}

static json_t *put_room(json_t *document, const struct capacity_answer *answer)
{
	const struct room *room = &answer->room, *peak = &answer->room_at_peak;
	const double nr_vms = nr_more_vms(answer);
	struct forecast worst = room->with_newcomers;

	if (answer->peak_at && peak->with_newcomers.steal > worst.steal)
		worst = peak->with_newcomers;
	worst.fits = do_newcomers_fit(answer);
	document = put(document, "room", json_real(amount_of(answer)));
	document = put(document, "room_vms", nr_vms < 0 ? json_null() : pack_u64((uint64_t)nr_vms));
	document = put(document, "steal", json_real(room->steal));
	document = put(document, "fit", pack_forecast(answer, &worst));
	document = put(document, "usable_cpus", json_integer(CPU_COUNT(&room->cpus)));
	document = put(document, "usable_cpu_list", json_string(cpus_format(&room->cpus).text));
	document = put(document, "overcommit", json_real(room_overcommit(room)));
	document = put(document, "idle_reserve", json_real(room->idle_reserve));
	document = put(document, "now", pack_room(answer, room));
	return put(document, "peak",
		   answer->peak_at ? put(pack_room(answer, peak), "at",
					 json_string(when_format_utc(answer->peak_at).text))
				   : json_null());
}

static json_t *pack_bystanders(const struct bystanders *bystanders)
{
	json_t *array = json_array();

	array_for_each(each, bystanders->items, bystanders->nr)
		array = append(array,
			       json_pack("{s:o, s:o, s:f}", "name", pack_text(each->name), "pid",
					 pack_optional_number(each->pid), "cpus", each->run));
	return array;
}

char *report_capacity_json(const struct capacity_answer *answer)
{
	const struct snapshot *snapshot = answer->snapshot;
	const struct capacity *capacity = &answer->capacity;
	json_t *document = put_pool(put_time(new_document(), snapshot), &capacity->host);
	json_t *pools = json_array(), *vms = json_array(), *moves = json_array();

	array_for_each(pool, capacity->bottlenecks, capacity->nr_bottlenecks) {
		json_t *object =
			put(json_object(), "cpu_list", json_string(cpus_format(&pool->cpus).text));

		object = put(object, "node",
			     pool->node < 0 ? json_null() : json_integer(pool->node));
		pools = append(pools, put_pool(object, pool));
	}
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		vms = append(vms, pack_vm(snapshot, "name", vm));
	array_for_each(vm, capacity->moves, capacity->nr_moves)
		moves = append(moves, pack_vm(snapshot, "vm", *vm));
	document = put(document, "demand_range", pack_range(capacity->demand));
	document = put_room(document, answer);
	document = put(document, "processes", pack_bystanders(&answer->bystanders));
	document = put(document, "bottlenecks", pools);
	document = put(document, "unlisted_bottlenecks", pack_u64(capacity->nr_unlisted));
	document = put(document, "unmeasured_vms", pack_u64(capacity->nr_unmeasured));
	document = put(document, "vms", vms);
	document = put(document, "moves", moves);
	return finish_document(put(document, "unrelieved", json_real(capacity->unrelieved)));
}
