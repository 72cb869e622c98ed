/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

/*
 * With this in RAX, a PAUSE stands for RCX nanoseconds of computing. An interrupt ends it early,
 * with the rest left in RCX. Anywhere but in lockstep it is a plain PAUSE, and RCX stays as it was.
 */
#define BURN_MAGIC 0x4255524e4255524eULL
