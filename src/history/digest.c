// SPDX-License-Identifier: GPL-2.0-only
/*
 * A stored digest is a series of numbers in LEB128: the count of entries, and then for each entry
 *
 *   head    the flags below, and above them how far its VM's label is from the last, in zigzag
 *   cpus, demand, wait
 *   held                         with HAS_HELD
 *   worst, culprit               for each loss that has its HAS_LOSS bit
 *
 * A culprit's label is "!" for a fault or "=" for what is meant, the kind, a blank, the name, a
 * newline and the culprit's cgroup. The kernel allows no newline in the name of a cgroup.
 */
#include "history/digest.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "doctor/diagnosis.h"
#include "history/archive.h"
#include "stats/demand.h"

#define HAS_LOSS(loss) (1U << (loss))
#define HAS_HELD (1U << NR_LOSSES)
#define IS_UNMEASURED (2U << NR_LOSSES)
#define NR_FLAGS (NR_LOSSES + 2)

#define FINE_UNIT 1e-4
#define COARSE_UNIT 1e-3
#define MAX_NUMBER_SIZE 10
#define MIN_ENTRY_SIZE 4
#define MAX_ENTRY_SIZE ((size_t)MAX_NUMBER_SIZE * (5 + 2 * NR_LOSSES))

#define FAULT '!'
#define MEANT '='

/* Returns false for a VM that has not been seen twice yet, and so has no figures. */
static bool read_vm(const struct snapshot_vm *vm, struct reading *reading)
{
	const struct snapshot_thread *helper = waits_worst_helper(vm);
	bool has_figures = false;

	*reading = (struct reading){ .wait = vm->figures[FIGURE_WAIT].value,
				     .held = vm->figures[FIGURE_HELD].value,
				     .demand = demand_of(vm),
				     .has_steal = !vm->figures[FIGURE_WAIT].why_not };
	array_for_each(thread, vm->threads, vm->nr_threads) {
		const struct figure *figures = thread->figures;
		double *worst = reading->worst;

		has_figures |= !figures[FIGURE_RUN].why_not;
		reading->cpus += figures[FIGURE_RUN].value;
		if (thread->kind == THREAD_VCPU)
			worst[LOSS_WAIT] = fmax(worst[LOSS_WAIT], figures[FIGURE_WAIT].value);
		worst[LOSS_HELD] = fmax(worst[LOSS_HELD], figures[FIGURE_HELD].value);
	}
	/* On a full host all threads wait, and one episode for each VM says that. */
	if (helper && !reading_is_bad(reading, LOSS_WAIT))
		reading->worst[LOSS_IO] = helper->figures[FIGURE_WAIT].value;
	return has_figures;
}

static bool loses_time(const void *context, const struct snapshot_vm *vm, unsigned int *ret_ignored)
{
	struct reading reading;
	bool is_bad = false;

	*ret_ignored = 0;
	if (!read_vm(vm, &reading))
		return false;
	for (int loss = 0; loss < NR_LOSSES; loss++)
		is_bad |= reading_is_bad(&reading, loss);
	return is_bad;
}

static const struct finding *explanation_of(const struct diagnosis *diagnosis,
					    const struct snapshot_vm *vm, enum loss loss)
{
	/* A VM that is not contended waits for itself, for one of the later reasons. */
	static const enum finding_id of_waiting[] = { FINDING_CONTENDED, FINDING_STACKED,
						      FINDING_PIN_OVERLAP, FINDING_ISOLCPUS,
						      FINDING_OVERSIZED };
	const enum finding_id own = finding_of_loss(loss);
	const enum finding_id *ids = loss == LOSS_WAIT ? of_waiting : &own;
	const size_t nr_ids = loss == LOSS_WAIT ? ARRAY_SIZE(of_waiting) : 1;

	array_for_each(id, ids, nr_ids)
		array_for_each(finding, diagnosis->findings, diagnosis->nr_findings)
			if (finding->vm == vm && finding->id == *id && finding->culprit.kind)
				return finding;
	return NULL;
}

static const char *cgroup_of(const struct snapshot *snapshot, const struct culprit *culprit)
{
	const struct snapshot_vm *vm = snapshot_find_vm(snapshot, culprit->pid);
	const struct snapshot_cgroup *home = vm ? vm_home_cgroup(vm) : NULL;

	array_for_each(task, snapshot->tasks, snapshot->nr_tasks)
		if (task->pid == culprit->pid && task->cgroup)
			return task->cgroup;
	return home ? home->path : "";
}

static struct blame blame_for(const struct snapshot *snapshot, const struct diagnosis *diagnosis,
			      const struct snapshot_vm *vm, enum loss loss)
{
	const struct finding *finding = explanation_of(diagnosis, vm, loss);

	if (loss != LOSS_HELD && vm_is_spare(vm))
		return (struct blame){ "setting", vm->sched->credit.is_spent ? "baseline" : "class",
				       true, "" };
	if (!finding)
		return (struct blame){ BLAME_UNKNOWN, "", false, "" };
	return (struct blame){ finding->culprit.kind, finding->culprit.name, finding->is_meant,
			       cgroup_of(snapshot, &finding->culprit) };
}

static int label_culprit(struct blame blame, char **ret)
{
	char *label;

	if (asprintf(&label, "%c%s %s\n%s", blame.is_meant ? MEANT : FAULT, blame.kind, blame.name,
		     blame.cgroup) < 0)
		return -ENOMEM;
	*ret = label;
	return 0;
}

bool digest_culprit_is_meant(const char *label)
{
	return label && *label == MEANT;
}

int digest_parse_culprit(char *label, struct blame *ret)
{
	char *blank = strchr(label, ' '), *newline = blank ? strrchr(blank, '\n') : NULL;

	if (!newline || (*label != FAULT && *label != MEANT))
		return -EBADMSG;
	*blank = *newline = '\0';
	*ret = (struct blame){ label + 1, blank + 1, digest_culprit_is_meant(label), newline + 1 };
	return 0;
}

static int add_vm(struct digest *digest, const struct snapshot *snapshot,
		  const struct diagnosis *diagnosis, const struct snapshot_vm *vm)
{
	struct reading *reading = &digest->entries[digest->nr_entries].reading;
	struct digest_labels *labels = &digest->labels[digest->nr_entries];
	int err;

	if (!read_vm(vm, reading))
		return 0;
	digest->nr_entries++;
	digest->demand += reading->demand;
	labels->vm = archive_pack_identity(vm);
	err = labels->vm ? 0 : -ENOMEM;
	for (int loss = 0; !err && loss < NR_LOSSES; loss++)
		if (reading_is_bad(reading, loss))
			err = label_culprit(blame_for(snapshot, diagnosis, vm, loss),
					    &labels->culprits[loss]);
	return err;
}

static const char *scheduler_of(const struct snapshot *snapshot)
{
	if (snapshot->sched.affinity.on)
		return SCHEDULER_NAME "-affinity";
	return *snapshot->scheduler ? snapshot->scheduler : "default";
}

int digest_make(struct digest *digest, const struct snapshot *snapshot)
{
	AUTO(diagnosis_free)
	struct diagnosis diagnosis = { .selects = loses_time, .skips_advice = true };
	bool needs_doctor = false;
	unsigned int ignored;
	int err;

	*digest = (struct digest){
		.cpus = CPU_COUNT(&snapshot->online),
		.entries = calloc(snapshot->nr_vms + 1, sizeof(*digest->entries)),
		.labels = calloc(snapshot->nr_vms + 1, sizeof(*digest->labels)),
	};
	if (!digest->entries || !digest->labels)
		return -ENOMEM;
	text_copy(digest->scheduler, sizeof(digest->scheduler), scheduler_of(snapshot));
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		needs_doctor |= loses_time(NULL, vm, &ignored);
	err = needs_doctor ? diagnosis_make(&diagnosis, snapshot) : 0;
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		err = err ?: add_vm(digest, snapshot, &diagnosis, vm);
	return err;
}

void digest_free(struct digest *digest)
{
	array_for_each(labels, digest->labels, digest->nr_entries) {
		free(labels->vm);
		array_for_each(culprit, labels->culprits, NR_LOSSES)
			free(*culprit);
	}
	free(digest->labels);
	free(digest->entries);
	*digest = (struct digest){ 0 };
}

static uint8_t *put_number(uint8_t *at, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		*at++ = number | 0x80;
	*at++ = number;
	return at;
}

static uint8_t *put_real(uint8_t *at, double value, double unit)
{
	return put_number(at, llround(fmax(value, 0) / unit));
}

static uint8_t *put_entry(uint8_t *at, const struct digest_entry *entry, uint32_t last_vm)
{
	const struct reading *reading = &entry->reading;
	const uint64_t zigzag = entry->vm >= last_vm ? 2ULL * (entry->vm - last_vm)
						     : 2ULL * (last_vm - entry->vm) - 1;
	unsigned int flags =
		(reading->held > 0 ? HAS_HELD : 0) | (reading->has_steal ? 0 : IS_UNMEASURED);

	for (int loss = 0; loss < NR_LOSSES; loss++)
		flags |= reading->worst[loss] >= NOTABLE_LOSS ? HAS_LOSS(loss) : 0;
	at = put_number(at, zigzag << NR_FLAGS | flags);
	at = put_real(at, reading->cpus, FINE_UNIT);
	at = put_real(at, reading->demand, COARSE_UNIT);
	at = put_real(at, reading->wait, FINE_UNIT);
	if (flags & HAS_HELD)
		at = put_real(at, reading->held, FINE_UNIT);
	for (int loss = 0; loss < NR_LOSSES; loss++)
		if (flags & HAS_LOSS(loss))
			at = put_number(put_real(at, reading->worst[loss], COARSE_UNIT),
					entry->culprits[loss]);
	return at;
}

void *digest_encode(const struct digest *digest, size_t *ret_size)
{
	uint8_t *bytes = calloc(digest->nr_entries + 1, MAX_ENTRY_SIZE), *at;
	uint32_t last_vm = 0;

	if (!bytes)
		return NULL;
	at = put_number(bytes, digest->nr_entries);
	array_for_each(entry, digest->entries, digest->nr_entries) {
		at = put_entry(at, entry, last_vm);
		last_vm = entry->vm;
	}
	*ret_size = at - bytes;
	return bytes;
}

struct cursor {
	const uint8_t *at, *end;
	bool has_failed;
};

static inline int64_t take_number(struct cursor *cursor)
{
	int64_t number = 0;

	for (unsigned int shift = 0; shift < 63 && cursor->at < cursor->end; shift += 7) {
		number |= (int64_t)(*cursor->at & 0x7f) << shift;
		if (*cursor->at++ < 0x80)
			return number;
	}
	cursor->has_failed = true;
	return 0;
}

static inline double take_real(struct cursor *cursor, double unit)
{
	return (double)take_number(cursor) * unit;
}

static void take_entry(struct cursor *cursor, struct digest_entry *entry, uint32_t last_vm)
{
	const uint64_t head = take_number(cursor), zigzag = head >> NR_FLAGS;
	struct reading *reading = &entry->reading;

	entry->vm = zigzag & 1 ? last_vm - (zigzag + 1) / 2 : last_vm + zigzag / 2;
	reading->has_steal = !(head & IS_UNMEASURED);
	reading->cpus = take_real(cursor, FINE_UNIT);
	reading->demand = take_real(cursor, COARSE_UNIT);
	reading->wait = take_real(cursor, FINE_UNIT);
	reading->held = head & HAS_HELD ? take_real(cursor, FINE_UNIT) : 0;
	for (int loss = 0; loss < NR_LOSSES; loss++) {
		reading->worst[loss] = head & HAS_LOSS(loss) ? take_real(cursor, COARSE_UNIT) : 0;
		entry->culprits[loss] = head & HAS_LOSS(loss) ? take_number(cursor) : 0;
	}
}

int digest_decode(struct digest *digest, const void *bytes, size_t size)
{
	struct cursor cursor = { bytes, bytes ? (const uint8_t *)bytes + size : NULL, false };
	const size_t nr = take_number(&cursor);
	struct digest_entry *entries;

	if (cursor.has_failed || nr > size / MIN_ENTRY_SIZE)
		return -EBADMSG;
	entries = reallocarray(digest->entries, nr + 1, sizeof(*entries));
	if (!entries)
		return -ENOMEM;
	digest->entries = entries;
	digest->nr_entries = nr;
	for (size_t i = 0; i < nr; i++)
		take_entry(&cursor, &entries[i], i ? entries[i - 1].vm : 0);
	return cursor.has_failed || cursor.at != cursor.end ? -EBADMSG : 0;
}
