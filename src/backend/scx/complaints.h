/* SPDX-License-Identifier: GPL-2.0-only */
/* Listens to libbpf's warnings, for every object that is loaded. */
#pragma once

/* Why libbpf has failed with @err, in one line, by what it has said since it last forgot. */
const char *scx_refusal(int err);
void scx_forget_refusal(void);
