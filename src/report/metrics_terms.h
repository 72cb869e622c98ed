/* SPDX-License-Identifier: GPL-2.0-only */
/* The writers of the metrics for reservations, limits and credit. metrics.c names and scopes them.
 */
#pragma once

#include "report/series.h"

void metrics_write_reserve(struct metrics_writer *w);
void metrics_write_limit(struct metrics_writer *w);
void metrics_write_baseline(struct metrics_writer *w);
void metrics_write_credit_balance(struct metrics_writer *w);
void metrics_write_credit_full(struct metrics_writer *w);
void metrics_write_credit_spent(struct metrics_writer *w);
void metrics_write_spare(struct metrics_writer *w);
void metrics_write_service_reserves(struct metrics_writer *w);
void metrics_write_free_to_reserve(struct metrics_writer *w);
