/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the backend which of its VMs match --vm. */
#pragma once

#include "daemon/settings.h"

/* The VMs that have been judged already. It starts zeroed. */
struct selection {
	struct judged_vm *vms; /* sorted by pid */
	size_t nr_vms;
};

/* Reads /proc only for VMs that are new since the last call. Returns 0 or a negative errno. */
int selection_update(struct selection *selection, const struct daemon_settings *settings,
		     struct backend *backend);

/* Frees the selection, so that the next update judges every VM again. */
void selection_reset(struct selection *selection);
