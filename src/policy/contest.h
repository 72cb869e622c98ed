/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Which of two tasks gets a CPU. The one that is behind does, except that a mechanism may favour
 * a task: it then wins while it is ahead by a small fraction. Its time is charged as ever, so a
 * favour moves a turn forward and adds none, and the fraction bounds what a guest can gain.
 */
#pragma once

#include "policy/claim.h"
#include "policy/turn.h"

enum favour {
	FAVOUR_NONE,
	FAVOUR_WINDOW, /* cosched: its siblings are running */
	FAVOUR_PROMPT, /* boost and io: something is waiting for it */
};

/* How far ahead a favoured task may be, in 1024ths of its usage. */
#define WINDOW_LEAD 16
#define PROMPT_LEAD 25
#define PROMPT_NS (2 * MSEC) /* how long that favour lasts */

struct window {
	__u64 opened_at;
	__u64 end;
};

struct contender {
	struct claim claim;
	struct window window; /* its VM's */
	__u64 prompt_until;
	__u64 turn_end; /* 0 unless it is running */
	__u64 waiting_since;
	bool out_of_turn; /* running because it was overdue */
	bool yielded;
	bool just_woken;
	bool background;
	__u16 deficit; /* see deficit.h */
	__u16 turn_us; /* see terms.h and cosched.h */
};

_Static_assert(sizeof(struct contender) == 104, "no implicit padding");

/* It would lose its next contest at once, having gained nothing. */
POLICY bool contender_is_protected(const struct contender *task, __u64 now)
{
	return task->out_of_turn && now < task->turn_end;
}

/*
 * Light tasks of one cgroup do not interrupt each other. The holder will soon sleep anyway, and if
 * it feeds the other, each message would cost two switches.
 */
POLICY bool contender_is_left_to_finish(const struct contender *holder, const struct claim *rival,
					__u64 now)
{
	const struct claim *claim = &holder->claim;

	return !claim->vm && !rival->vm && now < holder->turn_end &&
	       claim->weight >= rival->weight && usage_is_light(claim->usage, now) &&
	       claims_part_at(claim, rival) == MAX_DEPTH;
}

POLICY enum favour favour_of(const struct contender *task, __u64 now)
{
	if (now < task->prompt_until)
		return FAVOUR_PROMPT;
	return now < task->window.end ? FAVOUR_WINDOW : FAVOUR_NONE;
}

/* Whether a task runs only because it was overdue, or because something is waiting for it. */
POLICY bool contender_is_exception(const struct contender *task, __u64 now)
{
	return task->out_of_turn || favour_of(task, now) == FAVOUR_PROMPT;
}

/* For a turn that begins. It ends with its VM's window, and an exception's is never a long one. */
POLICY __u64 contender_turn_end(const struct contender *task, __u64 now, __u64 tick_ns)
{
	__u16 turn_us = task->turn_us;
	__u64 end;

	if (contender_is_exception(task, now))
		turn_us = lesser(turn_us, TURN_NS / USEC);
	end = turn_end(turn_us, now, tick_ns);
	return task->window.end ? lesser(task->window.end, end) : end;
}

/* Of two windows the older counts, so that CPUs which choose at once come to agree. */
POLICY bool favour_outranks(const struct contender *a, const struct contender *b, __u64 now)
{
	enum favour mine = favour_of(a, now), theirs = favour_of(b, now);

	if (mine == FAVOUR_WINDOW && theirs == FAVOUR_WINDOW)
		return a->window.opened_at < b->window.opened_at;
	return mine > theirs;
}

/*
 * A contender's standing for a contest. Usage rises during a turn, so it is taken at the middle
 * of the coming one; otherwise small shares would come out too large. A task that is in its turn,
 * or favoured, is spared that half. One that has waited for a long turn is given the time to take
 * it.
 */
POLICY struct standing contest_standing(struct standing standing, const struct contender *task,
					const struct contender *rival, __u64 now)
{
	__u64 overhang = turn_overhang(task->turn_us, task->claim.usage, standing.value, now);
	bool favoured = favour_outranks(task, rival, now);
	__u64 lead = task->deficit;

	if (favoured)
		lead = greater(lead,
			       favour_of(task, now) == FAVOUR_PROMPT ? PROMPT_LEAD : WINDOW_LEAD);
	if (!favoured && (now >= task->turn_end || favour_outranks(rival, task, now)))
		standing.value += usage_worth(TURN_NS / 2, now) + overhang;
	else if (now >= task->prompt_until)
		standing.value = excess(standing.value, overhang);
	standing.value -= standing.value * lead / 1024;
	return standing;
}

struct match {
	struct standing challenger;
	struct standing holder;
};

/* The holder is the running task, or the best so far. It keeps the CPU in a tie. */
POLICY bool contest_is_won(const struct contender *challenger, const struct contender *holder,
			   const struct match *match, __u64 now)
{
	if (holder->yielded)
		return true;
	if (contender_is_protected(holder, now))
		return false;
	/* Within a VM, a favour costs nobody else anything. */
	if (claims_share_vm(&challenger->claim, &holder->claim) &&
	    (now < challenger->prompt_until) != (now < holder->prompt_until))
		return now < challenger->prompt_until;
	return standing_is_behind(contest_standing(match->challenger, challenger, holder, now),
				  contest_standing(match->holder, holder, challenger, now));
}

/* The challenger's virtual time over the holder's, up to 1000. */
POLICY __u64 match_lag_permille(const struct match *match)
{
	__u64 mine = match->challenger.value * match->holder.weight;
	__u64 theirs = match->holder.value * match->challenger.weight;

	return lesser(mine / (theirs / 1000 + 1), 1000);
}

/* A waker that is behind, and was only made to let the holder finish, comes next. */
POLICY __u64 contest_lag_permille(const struct contender *challenger,
				  const struct contender *holder, const struct match *match,
				  __u64 now)
{
	__u64 lag_permille = match_lag_permille(match);
	bool deferred = challenger->just_woken && lag_permille < 1000 &&
			contender_is_left_to_finish(holder, &challenger->claim, now);

	return deferred ? 0 : lag_permille;
}
