// SPDX-License-Identifier: GPL-2.0-only
#include "config/rule.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <systemd/sd-id128.h>

#include "base/array.h"
#include "base/text.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"
#define EN_DASH "\u2013"

const char *const rule_kind_names[NR_RULE_KINDS] = {
	[RULE_BY_NAME] = "vm", [RULE_BY_VMID] = "vmid", [RULE_BY_CGROUP] = "cgroup",
	[RULE_BY_TAG] = "tag", [RULE_BY_UUID] = "uuid", [RULE_BY_SERVICE] = "service",
};

const char *const when_spent_names[NR_WHEN_SPENT] = {
	[WHEN_SPENT_SPARE] = "spare",
	[WHEN_SPENT_LIMIT] = "limit",
};

/* Takes a path as `ls` or `systemd-cgls` shows it, too. */
static char *tidy_cgroup(char *pattern)
{
	if (text_after(pattern, CGROUP_MOUNT "/"))
		pattern += strlen(CGROUP_MOUNT);
	while (pattern[1] && text_ends_with(pattern, "/"))
		pattern[strlen(pattern) - 1] = '\0';
	return pattern;
}

/* The usual form has no blanks and no leading zeros, and so is never longer. */
static bool take_vmids(char *pattern, unsigned int *vmids)
{
	const char *rest = pattern, *last;

	if (!text_take_number(&rest, &vmids[0]))
		return false;
	vmids[1] = vmids[0];
	rest += strspn(rest, " \t");
	last = text_after(rest, "-") ?: text_after(rest, EN_DASH);
	if (*rest && !(last && text_match_number(last + strspn(last, " \t"), "", "", &vmids[1])))
		return false;
	if (vmids[0] == vmids[1])
		sprintf(pattern, "%u", vmids[0]);
	else
		sprintf(pattern, "%u-%u", vmids[0], vmids[1]);
	return vmids[0] <= vmids[1];
}

const char *rule_take_pattern(struct vm_rule *rule, char **pattern)
{
	static const char *const needs[NR_RULE_KINDS] = {
		[RULE_BY_NAME] = "a name or a pattern, as in [vm db-*]",
		[RULE_BY_VMID] = "one number or a rising range, as in [vmid 100] or [vmid 100-199]",
		[RULE_BY_CGROUP] = "a path or a pattern, as in [cgroup /machine.slice/*db*]",
		[RULE_BY_TAG] = "a tag or a pattern, as in [tag gold]",
		[RULE_BY_UUID] = "one UUID, as in [uuid 6f1c2a9e-3b7d-4c58-9a10-5e8f7d2b4c63]",
		[RULE_BY_SERVICE] = "the last part of a cgroup's path, as in [service ceph-osd@*]",
	};
	sd_id128_t uuid;

	if (!**pattern || (rule->kind == RULE_BY_VMID && !take_vmids(*pattern, rule->vmids)) ||
	    (rule->kind == RULE_BY_UUID && sd_id128_from_string(*pattern, &uuid) < 0) ||
	    (rule->kind == RULE_BY_SERVICE && strchr(*pattern, '/')))
		return needs[rule->kind];
	if (rule->kind == RULE_BY_CGROUP)
		*pattern = tidy_cgroup(*pattern);
	return NULL;
}

/* A pattern also picks all that lies below a match. systemd's names have backslashes. */
static bool cgroup_matches(const char *pattern, const char *cgroup)
{
	return *cgroup &&
	       fnmatch(pattern, cgroup + (*pattern != '/'), FNM_LEADING_DIR | FNM_NOESCAPE) == 0;
}

static bool vmid_matches(const unsigned int *vmids, const struct vm_label *label)
{
	const char *rest = text_after(label->cgroup, "/qemu.slice/");
	unsigned int vmid = label->vmid;

	return (vmid || (rest && text_take_number(&rest, &vmid) &&
			 fnmatch(".scope", rest, FNM_LEADING_DIR) == 0)) &&
	       vmid >= vmids[0] && vmid <= vmids[1];
}

static bool uuid_matches(const char *pattern, const char *uuid)
{
	sd_id128_t wanted, found;

	return sd_id128_from_string(pattern, &wanted) == 0 &&
	       sd_id128_from_string(uuid, &found) == 0 && sd_id128_equal(wanted, found);
}

/* Proxmox takes tags that differ in letter case for one. */
static bool tag_matches(const char *pattern, const struct tags *tags)
{
	tags_for_each(tag, tags) {
		if (fnmatch(pattern, tag, FNM_CASEFOLD) == 0)
			return true;
	}
	return false;
}

bool rule_matches(const struct vm_rule *rule, const struct vm_label *label)
{
	switch (rule->kind) {
	case RULE_BY_NAME:
		return label->name && fnmatch(rule->pattern, label->name, 0) == 0;
	case RULE_BY_VMID:
		return vmid_matches(rule->vmids, label);
	case RULE_BY_CGROUP:
		return cgroup_matches(rule->pattern, label->cgroup);
	case RULE_BY_TAG:
		return label->tags && tag_matches(rule->pattern, label->tags);
	case RULE_BY_UUID:
		return label->uuid && uuid_matches(rule->pattern, label->uuid);
	default:
		return false;
	}
}

/* As with systemctl, a unit's name may lack its ".service". */
bool rule_matches_service(const struct vm_rule *rule, const char *name)
{
	char stem[NAME_MAX + 1];

	text_copy(stem, sizeof(stem), name);
	if (text_ends_with(stem, ".service"))
		*strrchr(stem, '.') = '\0';
	return rule->kind == RULE_BY_SERVICE && (fnmatch(rule->pattern, name, FNM_NOESCAPE) == 0 ||
						 fnmatch(rule->pattern, stem, FNM_NOESCAPE) == 0);
}

void rule_apply(const struct vm_rule *rule, struct vm_settings *settings)
{
	const struct vm_settings *own = &rule->settings;

#define OVERRIDE(setting, field) \
	settings->field = settings_have(own, setting) ? own->field : settings->field
	OVERRIDE(SETTING_CLASS, class);
	OVERRIDE(SETTING_OPT_OUT, opted_out);
	OVERRIDE(SETTING_RESERVE, reserve);
	OVERRIDE(SETTING_WHOLE_CORES, whole_cores);
	OVERRIDE(SETTING_LIMIT, limit);
	OVERRIDE(SETTING_BASELINE, baseline);
	OVERRIDE(SETTING_CREDIT, credit_s);
	OVERRIDE(SETTING_WHEN_SPENT, when_spent);
#undef OVERRIDE
	settings->are_set |= own->are_set;
}

struct unkept rule_unkept_by_affinity(const struct vm_rule *rule)
{
	const struct vm_settings *settings = &rule->settings;
	const char *const keys[] = {
		settings->class == CLASS_SPARE ? "spare class" : NULL,
		settings->reserve.number ? "reserve" : NULL,
		settings->whole_cores ? "whole_cores" : NULL,
		settings->limit.number ? "limit" : NULL,
		settings->baseline.number ? "baseline" : NULL,
		settings->credit_s ? "credit" : NULL,
	};
	struct unkept unkept = { "" };
	char *end = unkept.text;

	array_for_each(key, keys, ARRAY_SIZE(keys))
		if (*key)
			end = stpcpy(stpcpy(end, end == unkept.text ? "" : " or "), *key);
	return unkept;
}

bool rule_is_lax(const struct vm_rule *rule)
{
	return rule->kind == RULE_BY_NAME && strpbrk(rule->pattern, "*?[") &&
	       (rule->settings.reserve.number || rule->settings.whole_cores);
}
