/* SPDX-License-Identifier: GPL-2.0-only */
/* What a configuration says, once it has been parsed. */
#pragma once

#include "base/address.h"
#include "config/errors.h"
#include "config/rule.h"

#define CONFIG_VERSION 1

/* All zeros is the same as an empty file. */
struct config {
	unsigned int disabled_mechanisms;
	bool allow_core_sched;
	enum share_by share_by;
	struct address listen;
	__u64 turn_ns[NR_CLASSES]; /* 0 for the class's usual length */
	struct vm_rule *rules;
	size_t nr_rules;
	char *text;	  /* of the file itself, as it was read; NULL if there is none */
	char *whole_text; /* its settings but `version`, with the included ones in their places */
	unsigned int nr_includes;
	struct config_error lost; /* of a pattern whose lines were recalled; on line 0 if none */
	unsigned int digest; /* of the settings as written, with what they include; 0 for none */
};
