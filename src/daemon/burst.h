/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps the credit of the VMs that have a baseline, by the scheduler's count of their CPU time. */
#pragma once

#include <stdint.h>

#include "daemon/credit.h"
#include "daemon/ledger.h"

struct vm_burst {
	struct credit_rule rule; /* all zeros if it has no baseline */
	struct credit credit;
	uint64_t run_ns; /* as last counted */
	int64_t counted_ms;
};

struct burst_state {
	struct ledger ledger;
	int64_t counted_ms, saved_ms;
};

extern const struct vm_feature burst_feature;
