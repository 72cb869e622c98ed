// SPDX-License-Identifier: GPL-2.0-only
#include "config/selection.h"

#include <fnmatch.h>

#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "stats/snapshot.h"

#define ALL_MEANINGS ((1U << NR_MEANINGS) - 1)
#define TENANTS_MEANINGS (1U << MEANS_TITLE | 1U << MEANS_TAG)

static const struct {
	const char *prefix, *noun;
	enum rule_kind kind; /* of the section that matches alike; there is none for titles */
} meanings[NR_MEANINGS] = {
	[MEANS_NAME] = { "name:", "name", RULE_BY_NAME },
	[MEANS_VMID] = { "vmid:", "VMID", RULE_BY_VMID },
	[MEANS_UUID] = { "uuid:", "UUID", RULE_BY_UUID },
	[MEANS_TITLE] = { "title:", "title", NR_RULE_KINDS },
	[MEANS_TAG] = { "tag:", "tag", RULE_BY_TAG },
};

/* For a rule, which rewrites its pattern. */
struct pattern {
	char text[TAGS_SIZE];
};

static bool make_rule(enum meaning meaning, const char *text, struct pattern *pattern,
		      struct vm_rule *ret)
{
	text_copy(pattern->text, sizeof(pattern->text), text);
	*ret = (struct vm_rule){ .kind = meanings[meaning].kind, .pattern = pattern->text };
	return !rule_take_pattern(ret, &ret->pattern);
}

/* Titles are prose, in which brackets are common, so the very text matches too. */
static bool title_matches(const char *pattern, const char *title)
{
	return title && *title &&
	       (strcmp(pattern, title) == 0 || fnmatch(pattern, title, FNM_CASEFOLD) == 0);
}

static bool matches(enum meaning meaning, const char *text, const struct vm_label *label)
{
	struct pattern pattern;
	struct vm_rule rule;

	if (meaning == MEANS_TITLE)
		return title_matches(text, label->title);
	return make_rule(meaning, text, &pattern, &rule) && rule_matches(&rule, label);
}

static bool is_valid(const struct selector *selector)
{
	struct pattern pattern;
	struct vm_rule rule;

	return selector->meaning == MEANS_TITLE
		       ? *selector->pattern
		       : make_rule(selector->meaning, selector->pattern, &pattern, &rule);
}

int selection_add(struct selection *selection, const char *word, bool is_wary)
{
	struct selector added = { word, word,
				  .candidates = ALL_MEANINGS & ~(is_wary ? TENANTS_MEANINGS : 0) };

	for (int meaning = 0; meaning < NR_MEANINGS; meaning++) {
		const char *pattern = text_after(word, meanings[meaning].prefix);

		if (pattern)
			added = (struct selector){ word, pattern, .meaning = meaning };
	}
	/* A range of VMIDs needs its prefix, as "1-2" is as likely a name. */
	if (word[strspn(word, "0123456789")])
		added.candidates &= ~(1U << MEANS_VMID);
	if (is_valid(&added))
		return ARRAY_APPEND(selection->selectors, selection->nr, added);
	log_error("--vm takes a %s after '%s', not '%s'", meanings[added.meaning].noun,
		  meanings[added.meaning].prefix, added.pattern);
	return -EINVAL;
}

void selection_offer(struct selection selection, const struct vm_label *label)
{
	array_for_each(selector, selection.selectors, selection.nr) {
		for (int meaning = 0; meaning < NR_MEANINGS; meaning++) {
			if (selector->candidates & 1U << meaning &&
			    matches(meaning, selector->pattern, label)) {
				selector->seen |= 1U << meaning;
				break;
			}
		}
	}
}

bool selection_settle(struct selection selection)
{
	bool has_news = false;

	array_for_each(selector, selection.selectors, selection.nr) {
		const unsigned int others = selector->seen & (selector->seen - 1);

		if (!selector->seen)
			continue;
		selector->meaning = __builtin_ctz(selector->seen);
		selector->candidates = selector->seen = 0;
		has_news = true;
		/* The redaction of the log knows the word by what stands around it. */
		if (others)
			log_warning("--vm %s matches no VM by its %s, because a %s comes first; "
				    "put '%s' in front for that",
				    selector->word, meanings[__builtin_ctz(others)].noun,
				    meanings[selector->meaning].noun,
				    meanings[__builtin_ctz(others)].prefix);
	}
	return has_news;
}

bool selector_matches(const struct selector *selector, const struct vm_label *label)
{
	return matches(selector->meaning, selector->pattern, label);
}

bool selection_has(struct selection selection, const struct vm_label *label)
{
	array_for_each(selector, selection.selectors, selection.nr)
		if (selector_matches(selector, label))
			return true;
	return !selection.nr;
}

bool selection_needs_tags(struct selection selection)
{
	array_for_each(selector, selection.selectors, selection.nr)
		if ((selector->candidates | 1U << selector->meaning) & TENANTS_MEANINGS)
			return true;
	return false;
}

struct vm_label selection_label(const struct snapshot_vm *vm)
{
	const struct vm_identity *identity = &vm->identity;

	/* Release 0.2 has recorded a UUID only as the id. */
	return (struct vm_label){ .name = identity->name,
				  .cgroup = vm_cgroup_path(vm),
				  .uuid = identity->uuid[0] ? identity->uuid : identity->id,
				  .tags = vm->tags,
				  .title = identity->title,
				  .vmid = vm_vmid(vm) };
}

size_t selection_mark(struct selection selection, struct snapshot *snapshot)
{
	size_t nr_chosen = 0;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		const struct vm_label label = selection_label(vm);

		selection_offer(selection, &label);
	}
	selection_settle(selection);
	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		const struct vm_label label = selection_label(vm);

		vm->is_left_out = !selection_has(selection, &label);
		nr_chosen += !vm->is_left_out;
	}
	return nr_chosen;
}
