/* SPDX-License-Identifier: GPL-2.0-only */
/* A section of the configuration that picks some VMs, or some of the host's services. */
#pragma once

#include "config/amount.h"
#include "stats/tags.h"

enum rule_kind {
	RULE_BY_NAME,
	RULE_BY_VMID,
	RULE_BY_CGROUP,
	RULE_BY_TAG,
	RULE_BY_UUID,
	RULE_BY_SERVICE,
	NR_RULE_KINDS,
};

extern const char *const rule_kind_names[NR_RULE_KINDS];

/* What becomes of a VM's time beyond its baseline, once it has no credit. */
enum when_spent {
	WHEN_SPENT_SPARE,
	WHEN_SPENT_LIMIT,
	NR_WHEN_SPENT,
};

extern const char *const when_spent_names[NR_WHEN_SPENT];

/* The keys that bear on scheduling. */
enum setting {
	SETTING_CLASS,
	SETTING_OPT_OUT,
	SETTING_RESERVE,
	SETTING_WHOLE_CORES,
	SETTING_LIMIT,
	SETTING_BASELINE,
	SETTING_CREDIT,
	SETTING_WHEN_SPENT,
	NR_SETTINGS,
};

/* All zeros for a VM that no section picks. */
struct vm_settings {
	unsigned int are_set; /* a bit for each enum setting */
	enum vm_class class;
	enum when_spent when_spent;
	struct amount reserve, limit, baseline;
	double credit_s;
	bool opted_out, whole_cores;
};

static inline bool settings_have(const struct vm_settings *own, enum setting setting)
{
	return own->are_set >> setting & 1;
}

struct vm_rule {
	enum rule_kind kind;
	char *pattern;
	unsigned int vmids[2]; /* the first and the last */
	char *file;	       /* that it was included from, or NULL */
	unsigned int line;
	struct vm_settings settings;
	unsigned int ignored; /* a bit for each enum finding_id */
};

/* What a section can know a VM by. All but the cgroup may be NULL. */
struct vm_label {
	const char *name;
	const char *cgroup; /* of its first thread */
	const char *uuid;
	const struct tags *tags;
	const char *title;
	unsigned int vmid; /* by its command line, which is enough to look at it; 0 to go by its
			      cgroup */
};

/* Checks the pattern of a heading, and brings it into its usual form. Returns what it needs. */
const char *rule_take_pattern(struct vm_rule *rule, char **pattern);

bool rule_matches(const struct vm_rule *rule, const struct vm_label *label);
/* @name is the last part of a cgroup's path. */
bool rule_matches_service(const struct vm_rule *rule, const char *name);

/* Sets in @settings what the rule sets. */
void rule_apply(const struct vm_rule *rule, struct vm_settings *settings);

struct unkept {
	char text[96]; /* as "reserve or limit"; empty if it keeps all */
};

struct unkept rule_unkept_by_affinity(const struct vm_rule *rule);

/* Whether a tenant could get what it grants by choosing a name. */
bool rule_is_lax(const struct vm_rule *rule);

#define RULE_LAX_WARNING                                                                   \
	"a tenant who names a VM to match gets its reserve or whole cores; use [vmid N], " \
	"[tag GLOB] or [cgroup GLOB]"
