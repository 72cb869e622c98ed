/* SPDX-License-Identifier: GPL-2.0-only */
/* Commands that change a VM, in the words of its manager. Each call adds to exam->command. */
#pragma once

#include "doctor/neighbour.h"

void remedy_lift_quota(const struct exam *exam, const struct snapshot_cgroup *group);

/* Gives the VM more against this neighbour, and sets the advice. */
void remedy_outweigh(struct exam *exam, const struct neighbour *neighbour);

void remedy_pin(const struct exam *exam, const struct snapshot_thread *thread, int cpu);

/* Gives each vCPU a CPU of its own, as far as there are any. */
void remedy_spread(const struct exam *exam);

void remedy_end_realtime(const struct exam *exam, pid_t tid);
void remedy_resize(const struct exam *exam, int nr_vcpus);
void remedy_end_pause_exits(const struct exam *exam);
