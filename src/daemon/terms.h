/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the backend the terms of each VM, by --vm and by the configuration. */
#pragma once

#include "daemon/reservations.h"
#include "daemon/settings.h"
#include "stats/vm.h"

struct vm_terms {
	char name[VM_NAME_SIZE];
	struct terms due;  /* by the settings */
	struct terms told; /* as the backend has them */
	struct reservation reservation;
	bool is_pending;  /* its name was late */
	bool must_retell; /* a backend may forget the terms of a VM whose vCPUs have all gone */
	bool is_refused;  /* what only a privileged VM gets */
};

struct terms_state {
	bool is_needed;	 /* the settings pick VMs, or some VM still has terms of its own */
	bool is_current; /* all VMs have been judged since the settings last changed */
	bool *matched;	 /* until then, for each pattern: first those of --vm, then the sections */
};

extern const struct vm_feature terms_feature;

/* Those of a VM that has not been judged. */
struct terms terms_usual(const struct daemon_settings *settings);
