/* SPDX-License-Identifier: GPL-2.0-only */
/* What the history says of a span of time, which is all that its reports draw on. */
#pragma once

#include "base/when.h"
#include "stats/episode.h"

#define LINE_COLUMNS 48
#define LINE_NO_FIGURE (-1.0F)
/* Times are kept in whole seconds, and the recorder takes a moment to add a snapshot. */
#define CHRONICLE_SLACK_S 3

/* A comparison has two sides. Any other chronicle has only the first. */
enum side {
	SIDE_BEFORE,
	SIDE_AFTER,
	NR_SIDES,
};

/* One VM, through its restarts and changes of name. */
struct track {
	/* What it was called, the latest last. Each has only a pid and an identity. */
	const struct snapshot_vm **vms;
	size_t nr_vms;
	unsigned int nr_restarts;
	struct sums sums[NR_SIDES];
	float line[LINE_COLUMNS]; /* its highest steal in each equal part of the span */
	bool is_selected;
};

static inline const struct snapshot_vm *track_vm(const struct track *track)
{
	return track->vms[track->nr_vms - 1];
}

struct reign {
	char scheduler[sizeof(((struct snapshot *)0)->scheduler)];
	double seconds;
};

/* The whole host on one side. */
struct period {
	struct when_span span;
	double seconds;	     /* that were recorded */
	double cpus, demand; /* each multiplied by those */
	struct reign *reigns;
	size_t nr_reigns;
};

struct chronicle {
	/* These are filled in by the caller, beforehand. */
	struct when_span span;
	bool compares;
	struct when_span change;	   /* which lies between the sides, and may be empty */
	const struct selection *selection; /* NULL for all VMs */

	struct period periods[NR_SIDES];
	struct track *tracks; /* all VMs, whether or not they are selected */
	size_t nr_tracks;
	struct episodes episodes; /* of the selected VMs, by their beginnings */
	struct when_span *gaps;	  /* in which nothing was recorded */
	size_t nr_gaps;
	time_t thinned_until; /* if not 0, release 0.2 has kept only the worst snapshots up to then
			       */

	struct chronicle_label **labels; /* which the rest points into, by their ids */
	size_t nr_labels;
};

/* Whether it may have begun before the span, or gone on after it. */
static inline bool episode_is_cut(const struct episode *episode, struct when_span span)
{
	return episode->stretch.from <= (double)span.from || episode->stretch.to >= (double)span.to;
}
