/* SPDX-License-Identifier: GPL-2.0-only */
/* Sets of CPUs or vCPUs, as arrays of words. */
#pragma once

#include "policy/prelude.h"

#define BITMAP_WORDS(nr_bits) ((nr_bits) / 64)

POLICY __u64 bitmap_bit(__u32 index)
{
	return 1ULL << index % 64;
}

/* The index of the lowest bit set in a word that is not 0. BPF has no instruction for it. */
POLICY __u32 lowest_bit(__u64 word)
{
	__u64 below = (word & -word) - 1;

	below -= (below >> 1) & 0x5555555555555555;
	below = (below & 0x3333333333333333) + ((below >> 2) & 0x3333333333333333);
	return ((below + (below >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}
