/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the backend the terms of each VM, by its settings, its credit and the room to reserve. */
#pragma once

#include "daemon/ledger.h"
#include "daemon/services.h"
#include "daemon/settings.h"

struct vm_terms {
	struct terms told; /* as the backend has them */
	struct reservation reservation;
	unsigned int cap;   /* what its cgroups let it use; known only if it reserves */
	unsigned int lacks; /* of its reservation, as last logged */
	bool is_placed;	    /* its cap and its CPUs have been read */
	bool must_retell;   /* a backend may forget the terms of a VM whose vCPUs have all gone */
};

struct terms_state {
	struct services services;
	struct ledger grants; /* so that they stand after a restart */
	unsigned int free_to_reserve;
	bool is_current; /* the settings have not changed since the last update */
};

extern const struct vm_feature terms_feature;

/* Those of a VM that has not been judged. */
struct terms terms_usual(const struct daemon_settings *settings);
