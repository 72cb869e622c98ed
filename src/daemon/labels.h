/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds out what --vm and the configuration can know each VM by, and so its settings. */
#pragma once

#include "base/chore.h"
#include "daemon/settings.h"
#include "host/tags.h"

struct vm_labels {
	struct vm_settings settings;
	struct tags_query query;     /* has its name, its UUID and its cgroup */
	struct tags *tags;	     /* NULL until they have been read */
	char key[VM_NAME_SIZE + 32]; /* by which it is known again after a restart */
	uint64_t start_ticks;
	bool is_privileged, is_service; /* see struct vm_origin */
	bool is_known;
	bool is_pending;   /* its name was late */
	bool is_refused;   /* what only a privileged VM gets */
	bool has_changed;  /* since its settings were worked out */
	int64_t tagged_ms; /* when its tags were last asked for, or 0 */
	int tags_err;
};

struct labels_state {
	bool is_needed;	 /* the settings pick VMs */
	bool is_current; /* all VMs have been matched since the settings last changed */
	struct chore *tagging;
	int64_t late_ms; /* when to warn that the chore hangs; 0 once that is done */
};

extern const struct vm_feature labels_feature;
