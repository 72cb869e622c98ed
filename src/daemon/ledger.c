// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/ledger.h"

#include <jansson.h>
#include <limits.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

static void set_aside(const char *path, const char *why)
{
	char aside[PATH_MAX + sizeof(".unread")];

	snprintf(aside, sizeof(aside), "%s.unread", path);
	if (rename(path, aside) == 0)
		log_warning("starting anew, as %s %s; it is now %s", path, why, aside);
}

void ledger_open(struct ledger *ledger, const char *folder, const char *name)
{
	json_auto_t *document = NULL;
	char path[PATH_MAX];
	json_t *entries;

	if (ledger->entries)
		return;
	*ledger = (struct ledger){ .folder = folder, .name = name };
	if (folder) {
		snprintf(path, sizeof(path), "%s/%s", folder, name);
		document = json_load_file(path, 0, NULL);
	}
	entries = json_object_get(document, "entries");
	if (json_integer_value(json_object_get(document, "version")) == LEDGER_VERSION &&
	    json_is_object(entries)) {
		ledger->entries = json_incref(entries);
		return;
	}
	if (folder)
		set_aside(path, document ? "has a format of another version" : "is damaged");
	ledger->entries = json_object();
}

double ledger_get(const struct ledger *ledger, const char *name)
{
	AUTO_FREE char *key = text_escaped(name);

	return key ? json_number_value(json_object_get(ledger->entries, key)) : 0;
}

/* An object keeps the order in which its keys were added, so the stalest entry is the first. */
void ledger_set(struct ledger *ledger, const char *name, double number)
{
	AUTO_FREE char *key = text_escaped(name);
	json_t *entries = ledger->entries;

	if (!key || number == ledger_get(ledger, name))
		return;
	json_object_del(entries, key);
	if (number)
		json_object_set_new(entries, key, json_real(number));
	if (json_object_size(entries) > LEDGER_MAX_ENTRIES)
		json_object_del(entries, json_object_iter_key(json_object_iter(entries)));
	ledger->has_changed = true;
}

void ledger_save(struct ledger *ledger)
{
	json_auto_t *document = NULL;
	AUTO_FREE char *text = NULL;
	int err;

	if (!ledger->has_changed || !ledger->folder)
		return;
	document = json_pack("{s:i, s:O}", "version", LEDGER_VERSION, "entries", ledger->entries);
	text = json_dumps(document, JSON_INDENT(1) | JSON_REAL_PRECISION(12));
	err = text ? file_replace(ledger->folder, ledger->name, text, false) : -ENOMEM;
	if (err && !ledger->has_failed)
		log_warning("cannot save %s/%s: %s", ledger->folder, ledger->name, strerror(-err));
	ledger->has_changed = ledger->has_failed = err;
}

void ledger_close(struct ledger *ledger)
{
	ledger_save(ledger);
	json_decref(ledger->entries);
	*ledger = (struct ledger){ 0 };
}
