/* SPDX-License-Identifier: GPL-2.0-only */
/* What the reports on a chronicle share. */
#pragma once

#include <stdio.h>

#include "stats/chronicle.h"

/*
 * The selected tracks, the one with the most steal on any side first. The array is from malloc()
 * and ends with NULL; without memory, there is none.
 */
const struct track **history_rank_tracks(const struct chronicle *chronicle);

/* Whether vms[index] is the last with its name, and that is not the track's name now. */
bool history_is_former_name(const struct track *track, size_t index);

void history_print_escaped(const char *text, FILE *out);

/* Its name, and what a reader must know to trust its figures. It ends the line. */
void history_print_track(const struct chronicle *chronicle, const struct track *track, FILE *out);

/* After a blank. A figure that is NAN shows as a dash. */
void history_print_percent(double share, int width, FILE *out);
void history_print_cpus(double cpus, int width, FILE *out);

/* Its span on one line, and below it the load and the schedulers. */
void history_print_period(const struct period *period, FILE *out);

/* The gaps in the recording, and what an earlier release has thinned out. */
void history_print_caveats(const struct chronicle *chronicle, FILE *out);
