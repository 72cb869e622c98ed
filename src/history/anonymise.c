// SPDX-License-Identifier: GPL-2.0-only
/* It goes by the history's own table of fields, so that a field which is added cannot be missed. */
#include "history/anonymise.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "config/config.h"
#include "history/fields.h"

/* Their copy of the title is dropped: reports take the identity's. */
static int anonymise_tags(struct redactor *redactor, struct tags *tags)
{
	const struct tags original = *tags;

	memset(tags, 0, sizeof(*tags));
	tags_for_each(tag, &original) {
		AUTO_FREE char *stand_in = redact(redactor, REDACT_TEXT, tag);

		if (!stand_in)
			return -ENOMEM;
		tags_append(tags, stand_in);
	}
	return 0;
}

static int anonymise_item(struct redactor *redactor, char *item, const struct field *fields)
{
	int err = 0;

	for (const struct field *field = fields; !err && field->name; field++) {
		void *place = item + field->offset;

		if (field->type == FIELD_TEXT)
			err = redact_buffer(redactor, field->kind, place, field->size);
		else if (field->type == FIELD_STRING)
			err = redact_string(redactor, field->kind, place);
		else if (field->type == FIELD_TAGS && *(struct tags **)place)
			err = anonymise_tags(redactor, *(struct tags **)place);
		else if (field->type == FIELD_LIST)
			for (size_t i = 0; !err && i < *(size_t *)(item + field->count_offset); i++)
				err = anonymise_item(redactor, *(char **)place + i * field->size,
						     field->fields);
	}
	return err;
}

/* The daemon keeps some of what it has logged. */
static int anonymise_message(struct redactor *redactor, char *buffer, size_t size)
{
	AUTO_FREE char *text = NULL;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	if (!out)
		return -ENOMEM;
	redact_log_line(redactor, buffer, out);
	if (fclose(out))
		return -ENOMEM;
	text_copy(buffer, size, text);
	return 0;
}

int anonymise_host(struct redactor *redactor, struct snapshot *snapshot)
{
	int err = anonymise_item(redactor, (char *)snapshot, snapshot_fields);

	for (size_t i = 0; snapshot->quota_paths && i < snapshot->sched.nr_quotas; i++)
		err = err ?: redact_string(redactor, REDACT_CGROUP, &snapshot->quota_paths[i]);
	/* The history keeps the daemon's report as one document, which the table does not cover. */
	array_for_each(vm, snapshot->sched.vms, snapshot->sched.nr_vms)
		err = err ?: redact_buffer(redactor, REDACT_VM, vm->name, sizeof(vm->name));
	array_for_each(service, snapshot->sched.services, snapshot->sched.nr_services)
		err = err
			      ?: redact_buffer(redactor, REDACT_CGROUP, service->cgroup,
					       sizeof(service->cgroup));
	snapshot_sort_groups(snapshot);
	return err;
}

int anonymise_daemon(struct redactor *redactor, struct daemon_state *daemon)
{
	int err = anonymise_message(redactor, daemon->last_exit, sizeof(daemon->last_exit));

	if (!err && strcmp(daemon->config_path, CONFIG_DEFAULT_PATH) != 0)
		err = redact_buffer(redactor, REDACT_TEXT, daemon->config_path,
				    sizeof(daemon->config_path));
	return err
		       ?: anonymise_message(redactor, daemon->config_error,
					    sizeof(daemon->config_error));
}
