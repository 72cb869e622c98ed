/* SPDX-License-Identifier: GPL-2.0-only */
/* The subcommands. Each logs its own errors, and returns an exit code or a negative errno. */
#pragma once

#include "cli/arguments.h"

int command_run(const struct arguments *args);
int command_reload(const struct arguments *args);
int command_restore(const struct arguments *args);
int command_trial(const struct arguments *args);
int command_selftest(const struct arguments *args);
int command_status(const struct arguments *args);
int command_vms(const struct arguments *args);
int command_top(const struct arguments *args);
int command_doctor(const struct arguments *args);
int command_capacity(const struct arguments *args);
int command_record(const struct arguments *args);
int command_history(const struct arguments *args);
int command_metrics(const struct arguments *args);
int command_check_config(const struct arguments *args);
int command_report(const struct arguments *args);
int command_hint(const struct arguments *args);
int command_guest(const struct arguments *args);

struct backend_ops;

/* Runs the daemon as the command line and the configuration say. A NULL backend is chosen. */
int run_backend(const struct arguments *args, const struct backend_ops *backend);

/* MECHANISM_BIT() of each mechanism that is on unless it is disabled. */
unsigned int command_mechanisms(bool in_guest);
