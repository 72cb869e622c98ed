/* SPDX-License-Identifier: GPL-2.0-only */
/* Who has sent a vCPU an IPI that it has not had the chance to answer. */
#pragma once

#include "policy/prelude.h"

/* A sender that still spins after this long is waiting for something else. */
#define IPI_EXPIRY_NS (50 * MSEC)

struct ipi_record {
	__u64 senders; /* the last four, 16 bits each: vCPU id plus one */
	__u64 sent_at;
};

/* last_ran_at is when the receiver last left a CPU. */
POLICY bool ipi_is_unanswered(const struct ipi_record *record, __u64 last_ran_at, __u64 now)
{
	return record->sent_at > last_ran_at && excess(now, record->sent_at) < IPI_EXPIRY_NS;
}

POLICY bool ipi_came_from(const struct ipi_record *record, __u32 sender)
{
	for (__u32 shift = 0; shift < 64; shift += 16) {
		if (((record->senders >> shift) & 0xffff) == sender + 1)
			return true;
	}
	return false;
}

POLICY void ipi_note(struct ipi_record *record, __u32 sender, __u64 last_ran_at, __u64 now)
{
	if (!ipi_is_unanswered(record, last_ran_at, now))
		record->senders = 0;
	if (!ipi_came_from(record, sender))
		record->senders = record->senders << 16 | (sender + 1);
	record->sent_at = now;
}
