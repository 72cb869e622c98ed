// SPDX-License-Identifier: GPL-2.0-only
#include "history/archive.h"

#include <string.h>
#include <zlib.h>

#include "base/array.h"
#include "base/cpus.h"
#include "history/fields.h"
#include "report/daemon_json.h"
#include "report/pack.h"

/* Reals are kept as integers, which are quicker to write and compress better. */
#define REAL_UNIT 1e4
/* Longer ones are annotations of Kubernetes, which would fill the history. */
#define MAX_TAG_LENGTH 160
#define MAX_TEXT_SIZE (1UL << 30)

/* Figures that are unavailable name their reasons by place, as negative numbers from -1. */
struct codec {
	json_t *reasons;
	const char *known[64];
	struct snapshot *snapshot;
	int err;
};

static json_t *pack_real(double value)
{
	return json_integer(llround(value * REAL_UNIT));
}

static json_t *pack_figure(struct codec *codec, struct figure figure)
{
	size_t place = 0;

	if (!figure.why_not)
		return pack_real(fmax(figure.value, 0));
	while (place + 1 < ARRAY_SIZE(codec->known) && codec->known[place] &&
	       codec->known[place] != figure.why_not)
		place++;
	if (!codec->known[place]) {
		codec->known[place] = figure.why_not;
		codec->reasons = append(codec->reasons, json_string(figure.why_not));
	}
	return json_integer(-1 - (json_int_t)place);
}

/* Names may hold any bytes, which a round through hexadecimal keeps as they are. */
static json_t *pack_bytes(const char *text)
{
	json_t *plain = json_string(text);
	AUTO_FREE char *hex = plain ? NULL : malloc(2 * strlen(text) + 1);

	for (size_t i = 0; hex && text[i]; i++)
		sprintf(hex + 2 * i, "%02x", (unsigned char)text[i]);
	return plain ?: json_pack("[s]", hex);
}

static json_int_t load_number(const void *place, size_t size)
{
	if (size == sizeof(bool))
		return *(const bool *)place;
	return size == sizeof(int32_t) ? *(const int32_t *)place : *(const int64_t *)place;
}

static json_t *pack_item(struct codec *codec, const char *item, const struct field *fields);

static json_t *pack_field(struct codec *codec, const char *item, const struct field *field)
{
	const void *place = item + field->offset;
	json_t *list;

	switch (field->type) {
	case FIELD_NUMBER:
		return json_integer(load_number(place, field->size));
	case FIELD_REAL:
		return pack_real(*(const double *)place);
	case FIELD_TAGS:
		list = json_array();
		tags_for_each(tag, *(struct tags *const *)place) {
			if (strlen(tag) <= MAX_TAG_LENGTH)
				list = append(list, pack_bytes(tag));
		}
		return list;
	case FIELD_TEXT:
		return pack_bytes(place);
	case FIELD_STRING:
		return pack_bytes(*(char *const *)place ?: "");
	case FIELD_CPUS:
		return json_string_nocheck(cpus_format(place).text);
	case FIELD_FIGURES:
		list = json_array();
		array_for_each(figure, (const struct figure *)place, NR_FIGURES)
			list = append(list, pack_figure(codec, *figure));
		return list;
	default:
		list = json_array();
		for (size_t i = 0; i < *(const size_t *)(item + field->count_offset); i++)
			list = append(list,
				      pack_item(codec, *(char *const *)place + i * field->size,
						field->fields));
		return list;
	}
}

static json_t *pack_item(struct codec *codec, const char *item, const struct field *fields)
{
	json_t *object = json_object();

	for (const struct field *field = fields; field->name; field++)
		if (field->type > FIELD_TAGS || load_number(item + field->offset, field->size))
			object = put(object, field->name, pack_field(codec, item, field));
	return object;
}

/* Idle tasks were listed only for their counters. */
static char *pack_text_of(const struct snapshot *snapshot)
{
	AUTO_FREE char *daemon = snapshot->has_daemon ? report_daemon_json(snapshot) : strdup("");
	AUTO_FREE struct snapshot_task *tasks = calloc(snapshot->nr_tasks + 1, sizeof(*tasks));
	struct codec codec = { .reasons = json_array() };
	struct snapshot kept = *snapshot;
	json_t *document;

	kept.tasks = tasks;
	kept.nr_tasks = 0;
	array_for_each(task, snapshot->tasks, tasks ? snapshot->nr_tasks : 0)
		if (task->cgroup)
			tasks[kept.nr_tasks++] = *task;
	document = pack_item(&codec, (const char *)&kept, snapshot_fields);
	document = put(document, "reasons", codec.reasons);
	return finish_document(put(document, "daemon", tasks ? json_string(daemon) : NULL));
}

int archive_pack(const struct snapshot *snapshot, struct archive *ret)
{
	AUTO_FREE char *text = pack_text_of(snapshot);
	const size_t text_size = text ? strlen(text) : 0;
	uLongf size = compressBound(text_size);
	AUTO_FREE Bytef *bytes = malloc(size);

	if (!text || !bytes || compress2(bytes, &size, (Bytef *)text, text_size, 3) != Z_OK)
		return -ENOMEM;
	*ret = (struct archive){ TAKE(bytes), size, text_size };
	return 0;
}

static char *unpack_bytes(struct codec *codec, const json_t *value)
{
	const char *hex = json_string_value(json_array_get(value, 0));
	char *text = strdup(hex ?: json_string_value(value) ?: "");
	size_t length = 0;

	codec->err = text ? codec->err : -ENOMEM;
	for (; text && hex && hex[0] && hex[1]; hex += 2)
		text[length++] = (char)strtoul((char[]){ hex[0], hex[1], '\0' }, NULL, 16);
	if (text && hex)
		text[length] = '\0';
	return text;
}

static struct tags *unpack_tags(struct codec *codec, const json_t *list)
{
	struct tags *tags = json_array_size(list) ? calloc(1, sizeof(*tags)) : NULL;

	codec->err = tags || !json_array_size(list) ? codec->err : -ENOMEM;
	for (size_t i = 0; tags && i < json_array_size(list); i++) {
		AUTO_FREE char *tag = unpack_bytes(codec, json_array_get(list, i));

		tags_append(tags, tag ?: "");
	}
	return tags;
}

static struct figure unpack_figure(const struct codec *codec, const json_t *value)
{
	const json_int_t number = json_integer_value(value);

	if (json_is_integer(value) && number >= 0)
		return figure_of((double)number / REAL_UNIT);
	return figure_unavailable(number < 0 && (size_t)(-1 - number) < codec->snapshot->nr_reasons
					  ? codec->snapshot->reasons[-1 - number]
					  : "it was not recorded");
}

static void store_number(void *place, size_t size, json_int_t number)
{
	if (size == sizeof(bool))
		*(bool *)place = number;
	else if (size == sizeof(int32_t))
		*(int32_t *)place = (int32_t)number;
	else
		*(int64_t *)place = number;
}

static void unpack_item(struct codec *codec, const json_t *object, char *item,
			const struct field *fields);

static void unpack_list(struct codec *codec, const json_t *list, char *item,
			const struct field *field)
{
	const size_t nr = json_array_size(list);
	char *items = nr ? calloc(nr, field->size) : NULL;

	codec->err = items || !nr ? codec->err : -ENOMEM;
	*(char **)(item + field->offset) = items;
	*(size_t *)(item + field->count_offset) = items ? nr : 0;
	for (size_t i = 0; items && i < nr; i++)
		unpack_item(codec, json_array_get(list, i), items + i * field->size, field->fields);
}

static void unpack_item(struct codec *codec, const json_t *object, char *item,
			const struct field *fields)
{
	for (const struct field *field = fields; field->name; field++) {
		const json_t *value = json_object_get(object, field->name);
		void *place = item + field->offset;
		AUTO_FREE char *text = NULL;

		switch (field->type) {
		case FIELD_NUMBER:
			store_number(place, field->size, json_integer_value(value));
			break;
		case FIELD_REAL:
			*(double *)place = (double)json_integer_value(value) / REAL_UNIT;
			break;
		case FIELD_TAGS:
			*(struct tags **)place = unpack_tags(codec, value);
			break;
		case FIELD_TEXT:
			text = unpack_bytes(codec, value);
			text_copy(place, field->size, text ?: "");
			break;
		case FIELD_STRING:
			*(char **)place = unpack_bytes(codec, value);
			break;
		case FIELD_CPUS:
			*(cpu_set_t *)place = cpus_parse(json_string_value(value) ?: "");
			break;
		case FIELD_FIGURES:
			for (int id = 0; id < NR_FIGURES; id++)
				((struct figure *)place)[id] =
					unpack_figure(codec, json_array_get(value, id));
			break;
		default:
			unpack_list(codec, value, item, field);
		}
	}
}

/* Reports index by these without a second look. */
static bool is_sound(const struct snapshot_vm *vm)
{
	bool sound = (unsigned int)vm->identity.manager < NR_MANAGERS;

	array_for_each(group, vm->cgroups, vm->nr_cgroups)
		sound &= group->parent >= NO_CGROUP && group->parent < group - vm->cgroups &&
			 *group->path == '/' && (group->period_us || !group->quota_us);
	array_for_each(thread, vm->threads, vm->nr_threads)
		sound &= (unsigned int)thread->kind < NR_THREAD_KINDS &&
			 thread->cgroup >= NO_CGROUP && thread->cgroup < (int)vm->nr_cgroups &&
			 (thread->kind != THREAD_VCPU || thread->vcpu < vm->nr_vcpus);
	return sound;
}

static int link_up(struct snapshot *snapshot)
{
	array_for_each(cpu, snapshot->cpus, snapshot->nr_cpus)
		if ((unsigned int)cpu->id >= CPU_SETSIZE)
			return -EBADMSG;
	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		const struct sched_vm *known = sched_report_find_vm(&snapshot->sched, vm->pid);

		if (!is_sound(vm))
			return -EBADMSG;
		*(known && known->uncounted ? &vm->steered : &vm->sched) = known;
		for (size_t i = 0; vm->sched && i < lesser(vm->nr_vcpus, known->nr_vcpus); i++)
			vm->vcpus[i].sched = &known->vcpus[i];
	}
	return 0;
}

int archive_unpack(const struct archive *archive, struct snapshot *snapshot)
{
	uLongf size = lesser(archive->text_size, MAX_TEXT_SIZE);
	AUTO_FREE Bytef *text = malloc(size + 1);
	struct codec codec = { .snapshot = snapshot };
	json_auto_t *document = NULL;
	const json_t *reasons;
	const char *daemon;

	if (!text)
		return -ENOMEM;
	if (uncompress(text, &size, archive->bytes, archive->size) == Z_OK)
		document = json_loadb((char *)text, size, 0, NULL);
	daemon = json_string_value(json_object_get(document, "daemon"));
	if (!daemon || (*daemon && report_parse_daemon_json(daemon, strlen(daemon), snapshot)))
		return -EBADMSG;
	reasons = json_object_get(document, "reasons");
	snapshot->reasons = calloc(json_array_size(reasons) + 1, sizeof(char *));
	if (!snapshot->reasons)
		return -ENOMEM;
	for (size_t i = 0; i < json_array_size(reasons); i++)
		snapshot->reasons[snapshot->nr_reasons++] =
			unpack_bytes(&codec, json_array_get(reasons, i));
	unpack_item(&codec, document, (char *)snapshot, snapshot_fields);
	return codec.err ?: link_up(snapshot);
}

/* The fields of a VM that say who it is, from malloc(); or NULL. */
static struct field *identity_fields(void)
{
	const size_t begin = offsetof(struct snapshot_vm, identity);
	const struct field *vms = snapshot_fields;
	struct field *chosen;
	size_t nr = 0;

	while (vms->offset != offsetof(struct snapshot, vms))
		vms++;
	while (vms->fields[nr].name)
		nr++;
	chosen = calloc(nr + 1, sizeof(*chosen));
	nr = 0;
	for (const struct field *field = vms->fields; chosen && field->name; field++)
		if (field->offset == offsetof(struct snapshot_vm, pid) ||
		    field->type == FIELD_TAGS ||
		    (field->offset >= begin && field->offset < begin + sizeof(struct vm_identity)))
			chosen[nr++] = *field;
	return chosen;
}

char *archive_pack_identity(const struct snapshot_vm *vm)
{
	AUTO_FREE struct field *fields = identity_fields();
	struct codec codec = { 0 };

	return fields ? finish_document(pack_item(&codec, (const char *)vm, fields)) : NULL;
}

int archive_unpack_identity(const char *text, struct snapshot_vm *vm)
{
	AUTO_FREE struct field *fields = identity_fields();
	json_auto_t *document = json_loads(text, 0, NULL);
	struct snapshot no_snapshot = { 0 };
	struct codec codec = { .snapshot = &no_snapshot };

	if (!fields)
		return -ENOMEM;
	unpack_item(&codec, document, (char *)vm, fields);
	return json_is_object(document) ? codec.err : -EBADMSG;
}
