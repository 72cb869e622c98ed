/* SPDX-License-Identifier: GPL-2.0-only */
/* The CPU frequency governors in use. */
#pragma once

#include "stats/trial.h"

struct governors governors_read(const char *root);
