/* SPDX-License-Identifier: GPL-2.0-only */
/* An episode is a stretch of time in which a VM waited or was held. */
#pragma once

#include "stats/findings.h"
#include "stats/waits.h"

/* The ways in which a VM loses time. */
enum loss {
	LOSS_WAIT, /* a vCPU waits */
	LOSS_HELD, /* any of its threads is held */
	LOSS_IO,   /* an I/O thread waits, while no vCPU waits badly */
	NR_LOSSES,
};

/* What doctor calls it. */
static inline enum finding_id finding_of_loss(enum loss loss)
{
	return loss == LOSS_WAIT   ? FINDING_CONTENDED
	       : loss == LOSS_HELD ? FINDING_THROTTLED
				   : FINDING_IO_STARVED;
}

/* A VM that loses less than this has recovered. */
#define NOTABLE_LOSS 0.05

/* One VM in one snapshot. */
struct reading {
	double wait, held;	 /* shares of the time, as means over its vCPUs */
	double worst[NR_LOSSES]; /* the share of the thread that lost most */
	double cpus, demand;	 /* what all its threads used and wanted, in CPUs */
	bool has_steal;		 /* false if its waiting could not be measured */
};

static inline bool reading_is_bad(const struct reading *reading, enum loss loss)
{
	return reading->worst[loss] >= (loss == LOSS_HELD ? HELD_THRESHOLD : WAIT_THRESHOLD);
}

/* Readings, each multiplied by its seconds. */
struct sums {
	double seconds;
	double steal_s; /* the part of those in which steal was measured */
	double wait, held, cpus, demand;
};

static inline void sums_add(struct sums *sums, const struct reading *reading, double seconds)
{
	sums->seconds += seconds;
	sums->steal_s += reading->has_steal ? seconds : 0;
	sums->wait += reading->wait * seconds;
	sums->held += reading->held * seconds;
	sums->cpus += reading->cpus * seconds;
	sums->demand += reading->demand * seconds;
}

/* Means, which are NAN if nothing was measured. */
struct means {
	double steal, wait, held, cpus, demand;
};

struct means sums_means(const struct sums *sums);

#define BLAME_UNKNOWN "unknown"

/* A culprit as doctor named it. Its strings are raw. */
struct blame {
	const char *kind, *name;
	bool is_meant;	    /* the VM is spare, or its own cap is at work */
	const char *cgroup; /* of a VM or a process; otherwise empty */
};

struct blame_share {
	const struct blame *blame;
	double lost_s;
};

/* Snapshots of one VM that follow each other. */
struct stretch {
	double from, to;
	unsigned int nr_snapshots;
	double seconds;
	double wait_s, held_s; /* lost by the mean vCPU */
	double lost_s;	       /* by the worst thread, in the episode's way */
	double worst;	       /* the most that a thread lost in one snapshot, as a share */
	double worst_at;       /* the middle of that snapshot */
};

static inline double stretch_steal(const struct stretch *stretch)
{
	return (stretch->wait_s + stretch->held_s) / stretch->seconds;
}

#define EPISODE_CULPRITS 3

struct episode {
	enum loss loss;
	const struct snapshot_vm *vm; /* as it was called then; it has only a pid and an identity */
	size_t track;		      /* see chronicle.h */
	struct stretch stretch;
	struct blame_share culprits[EPISODE_CULPRITS]; /* the largest first; at least one */
};

static inline bool episode_is_meant(const struct episode *episode)
{
	return episode->culprits[0].blame->is_meant;
}

struct episodes {
	struct episode *items;
	size_t nr;
};

/* Cuts one VM's snapshots into episodes of one kind. It starts zeroed, but for @episode. */
struct cutter {
	struct episode episode; /* so far, without the streak */
	struct stretch streak;	/* the latest snapshots that are alike */
	const struct blame *streak_blame;
	bool has_stood_in;   /* for a vague culprit, in the latest snapshot */
	struct stretch lull; /* those since the last bad one */
	struct blame_share *shares;
	size_t nr_shares;
};

static inline bool cutter_is_open(const struct cutter *cutter)
{
	return cutter->streak_blame;
}

/*
 * Takes the next snapshot, as a stretch of one. @blame is NULL unless the snapshot is bad. Both
 * calls append the episodes that have ended, and return 0 or -ENOMEM.
 */
int cutter_add(struct cutter *cutter, const struct stretch *next, const struct blame *blame,
	       struct episodes *episodes);
int cutter_close(struct cutter *cutter, struct episodes *episodes);
void cutter_free(struct cutter *cutter);
