/* SPDX-License-Identifier: GPL-2.0-only */
/* The lines and sections of the configuration. */
#pragma once

#include "config/config.h"

/* Takes the text apart. Afterwards the caller frees the config, errors or not. */
void parse_config(char *text, struct config *config, struct config_errors *errors);
