/* SPDX-License-Identifier: GPL-2.0-only */
/* The topology in the form that src/policy/nearby.h asks for. */
#pragma once

#include "host/topology.h"
#include "policy/records.h"

/* Fills in the CPUs of settings. Returns -E2BIG for a CPU numbered MAX_CPUS or higher. */
int places_from_topology(const struct topology *topology, struct settings *settings);
