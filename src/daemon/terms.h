/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the backend the terms of each VM, by its settings, its credit and the room to reserve. */
#pragma once

#include "daemon/vm_state.h"

extern const struct vm_feature terms_feature;

/* Those of a VM that has not been judged. */
struct terms terms_usual(const struct daemon_settings *settings);
