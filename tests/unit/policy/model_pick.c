// SPDX-License-Identifier: GPL-2.0-only
/* The model's counterpart of src/bpf. Kicks take effect within the step. */
#include "model.h"
#include "policy/balance.h"

#define for_each_queued(task, cpu) \
	for (struct model_task *task = (cpu)->queue; task; task = task->next)

static bool enabled(const struct model *model, enum mechanism mechanism)
{
	return model->settings.mechanisms & MECHANISM_BIT(mechanism);
}

static const struct place *place_of(const struct model *model, unsigned int rank)
{
	return &model->settings.places[model->settings.cpu_of_rank[rank]];
}

static __u64 *account(struct model *model, struct claim *claim, const struct claim *rival,
		      __u64 *weight)
{
	__u32 group = claim_group_at(claim, claims_part_at(claim, rival));

	*weight = group ? model->groups[group].weight : claim->weight;
	if (group)
		return &model->groups[group].usage;
	return claim_rests_on_vm(claim, rival) ? &model->vms[claim->vm].usage : &claim->usage;
}

static struct match match_of(struct model *model, struct model_task *a, struct model_task *b)
{
	struct match match;

	match.challenger.value = usage_value(
		*account(model, &a->self.claim, &b->self.claim, &match.challenger.weight),
		model->now);
	match.holder.value = usage_value(
		*account(model, &b->self.claim, &a->self.claim, &match.holder.weight), model->now);
	return match;
}

static void look_at_window(struct model *model, struct model_task *task)
{
	task->self.window = window_seen_at(&model->vms[task->self.claim.vm].window, model->now);
}

static bool beats(struct model *model, struct model_task *challenger, struct model_task *holder)
{
	struct match match = match_of(model, challenger, holder);

	look_at_window(model, challenger);
	return !contender_is_left_to_finish(&holder->self, &challenger->self.claim, model->now) &&
	       contest_is_won(&challenger->self, &holder->self, &match, model->now);
}

static bool is_capped(const struct model *model, const struct model_task *task)
{
	const __u16 *path = task->self.claim.path;

	for (int level = 0; level < MAX_DEPTH && path[level]; level++) {
		if (model->groups[path[level]].quota_cpus > 0)
			return true;
	}
	return false;
}

__u64 model_parks_until(const struct model *model, const struct model_task *task)
{
	const __u16 *path = task->self.claim.path;
	__u64 closed_until = 0;

	for (int level = 0; level < MAX_DEPTH && path[level]; level++)
		closed_until =
			greater(closed_until, model->groups[path[level]].bucket.closed_until);
	return quota_parks_until(closed_until,
				 task->state == MODEL_RUNNING ? model->now : task->off_cpu_since,
				 model->now);
}

unsigned int model_siblings(const struct model *model, const struct model_task *task,
			    unsigned int rank)
{
	unsigned int cpu = model->settings.cpu_of_rank[rank];
	const struct seats *seats = &model->vms[task->self.claim.vm].seats;

	if (task->self.claim.vm == NO_VM)
		return 0;
	return seats_in_word(seats->words[seat_word(cpu)], cpu) -
	       (task->state != MODEL_ASLEEP && task->rank == rank);
}

static unsigned int siblings_heeded(const struct model *model, const struct model_task *task,
				    unsigned int rank)
{
	return enabled(model, MECHANISM_SCATTER) ? model_siblings(model, task, rank) : 0;
}

/* Takes a task off whatever it is on. */
static void withdraw(struct model *model, struct model_task *task)
{
	unsigned int number = model->settings.cpu_of_rank[task->rank];
	struct model_cpu *cpu = &model->cpus[task->rank];

	if (task->state == MODEL_WAITING) {
		struct model_task **link = &cpu->queue;

		while (*link != task)
			link = &(*link)->next;
		*link = task->next;
		cpu->nr_waiting--;
	} else if (task->state == MODEL_RUNNING) {
		cpu->current = NULL;
		task->self.turn_end = task->self.prompt_until = 0;
		task->self.out_of_turn = false;
		task->self.waiting_since = task->off_cpu_since = model->now;
	}
	if (task->state != MODEL_ASLEEP)
		model->vms[task->self.claim.vm].seats.words[seat_word(number)] -= seat_unit(number);
	task->state = MODEL_ASLEEP;
}

static void settle(struct model *model, struct model_task *task, unsigned int rank,
		   enum model_state state)
{
	unsigned int number = model->settings.cpu_of_rank[rank];

	withdraw(model, task);
	model->vms[task->self.claim.vm].seats.words[seat_word(number)] += seat_unit(number);
	task->rank = rank;
	task->state = state;
}

static void enqueue(struct model *model, struct model_task *task, unsigned int rank)
{
	struct model_cpu *cpu = &model->cpus[rank];
	struct model_task **link = &cpu->queue;
	__u64 lag_permille = 1000;

	settle(model, task, rank, MODEL_PARKED);
	task->key = model_parks_until(model, task);
	if (task->key)
		return;
	if ((task->self.just_woken || is_capped(model, task)) && cpu->current) {
		struct match match = match_of(model, task, cpu->current);

		lag_permille =
			contest_lag_permille(&task->self, &cpu->current->self, &match, model->now);
	}
	task->key = cpu->nr_waiting < QUEUE_WINDOW
			    ? greater(model->now, cpu->edge_key)
			    : turn_queue_key(task->self.claim.usage, lag_permille, cpu->nr_waiting,
					     cpu->edge_key, model->now);
	if (cpu->nr_waiting >= QUEUE_WINDOW && is_capped(model, task))
		task->key = quota_queue_key(task->key, lag_permille, cpu->edge_key, model->now);
	while (*link && (*link)->key <= task->key)
		link = &(*link)->next;
	task->next = *link;
	*link = task;
	task->state = MODEL_WAITING;
	cpu->nr_waiting++;
}

static bool is_idle(const struct model_cpu *cpu)
{
	return !cpu->current && !cpu->kicked;
}

static int nearest_idle(const struct model *model, const struct model_task *task)
{
	for (unsigned int n = 0; n < model->settings.nr_cpus; n++) {
		unsigned int rank = nearby_rank(place_of(model, task->rank), n);

		if (model_allows(task, rank) && is_idle(&model->cpus[rank]))
			return (int)rank;
	}
	return -1;
}

static unsigned int place_among_busy(struct model *model, struct model_task *task)
{
	unsigned int best_rank = MAX_CPUS, nr_usable = 0;
	struct spot best = {};

	for (unsigned int n = 0; n < model->settings.nr_cpus; n++) {
		unsigned int rank = nearby_rank(place_of(model, task->rank), n);
		const struct model_cpu *cpu = &model->cpus[rank];
		struct spot spot = { .nr_siblings = siblings_heeded(model, task, rank),
				     .nr_waiting = cpu->nr_waiting };

		if (!model_allows(task, rank))
			continue;
		spot.at_once = cpu->current && beats(model, task, cpu->current);
		nr_usable += spot_is_usable(&spot);
		if (best_rank == MAX_CPUS || spot_is_better(&spot, &best)) {
			best = spot;
			best_rank = rank;
		}
		if (spot_ends_search(&best, nr_usable))
			break;
	}
	return best_rank;
}

static void push(struct model *model, struct model_task *task)
{
	const struct place *place = place_of(model, task->rank);
	struct model_task *weakest = NULL;

	for (__u32 left = balance_push_draws(&task->self, place->nr_cpus, model->now); left;
	     left--) {
		unsigned int n = balance_neighbour(place, model_random(model, 1U << 30));
		unsigned int rank = nearby_rank(place, n);
		struct model_task *rival = model->cpus[rank].current;
		struct pull pull = { nearby_distance(place, n),
				     siblings_heeded(model, task, task->rank),
				     siblings_heeded(model, task, rank), false };
		struct match match;

		if (!n || !rival || !model_allows(task, rank) ||
		    !balance_may_push(&task->self.claim, &rival->self, &pull, model->now))
			continue;
		match = match_of(model, task, rival);
		if (!balance_pulls(&task->self, &rival->self, &pull, &match, model->now))
			continue;
		match = match_of(model, weakest ?: rival, rival);
		if (!weakest || standing_is_behind(match.challenger, match.holder))
			weakest = rival;
	}
	if (weakest) {
		enqueue(model, task, weakest->rank);
		model->cpus[weakest->rank].kicked = true;
	}
}

static bool unstack(struct model *model, struct model_task *task)
{
	unsigned int nr_siblings = siblings_heeded(model, task, task->rank);
	unsigned int better = nr_siblings ? place_among_busy(model, task) : task->rank;

	if (siblings_heeded(model, task, better) >= nr_siblings)
		return false;
	enqueue(model, task, better);
	model->cpus[better].kicked = true;
	return true;
}

static void offer(struct model *model, struct model_task *task, bool only_idle)
{
	int idle = nearest_idle(model, task);

	if (task->state != MODEL_WAITING)
		return;
	if (idle >= 0)
		model->cpus[idle].kicked = true;
	else if (!only_idle && !unstack(model, task))
		push(model, task);
}

void model_wake(struct model *model, struct model_task *task)
{
	unsigned int rank = task->rank;
	struct model_cpu *cpu;

	task->self.waiting_since = model->now;
	if (task->state == MODEL_ASLEEP) {
		int idle = nearest_idle(model, task);

		task->self.just_woken = true;
		task->off_cpu_since = model->now;
		rank = idle >= 0 ? (unsigned int)idle : place_among_busy(model, task);
	}
	enqueue(model, task, rank);
	cpu = &model->cpus[rank];
	if (is_idle(cpu))
		cpu->kicked = true;
	else
		offer(model, task, false);
	cpu->kicked = true;
}

void model_sleep(struct model *model, struct model_task *task)
{
	model->cpus[task->rank].kicked = true;
	withdraw(model, task);
}

static bool is_worth_pulling(struct model *model, struct model_task *task, struct model_task *local,
			     unsigned int rank, unsigned int n)
{
	struct pull pull = { nearby_distance(place_of(model, rank), n),
			     siblings_heeded(model, task, task->rank),
			     siblings_heeded(model, task, rank), false };
	struct match match = match_of(model, task, local);

	return balance_may_pull(&task->self, &local->self, &pull, model->now) &&
	       balance_pulls(&task->self, &local->self, &pull, &match, model->now);
}

/* local is this CPU's own choice, if it has one. */
static struct model_task *pull_from(struct model *model, unsigned int rank, unsigned int n,
				    struct model_task *local)
{
	struct model_task *best = NULL;
	unsigned int nr_seen = 0;

	for_each_queued(task, &model->cpus[nearby_rank(place_of(model, rank), n)]) {
		bool eligible = model_allows(task, rank) && !model_parks_until(model, task) &&
				(!local || is_worth_pulling(model, task, local, rank, n));

		if (eligible && (!best || beats(model, task, best)))
			best = task;
		if ((nr_seen += eligible || local) >= QUEUE_WINDOW)
			break;
	}
	return best;
}

static struct model_task *pull(struct model *model, unsigned int rank, struct model_task *local)
{
	const struct place *place = place_of(model, rank);
	struct model_task *task = NULL;

	for (unsigned int n = 1; !local && !task && n < model->settings.nr_cpus; n++)
		task = pull_from(model, rank, n, NULL);
	for (int draw = 0; local && draw < BALANCE_DRAWS; draw++) {
		unsigned int n = balance_neighbour(place, model_random(model, 1U << 30));

		if (model->cpus[nearby_rank(place, n)].nr_waiting)
			return n ? pull_from(model, rank, n, local) : NULL;
	}
	return task;
}

static void forfeit(struct model *model, struct model_task *holder, struct model_task *victim)
{
	struct match match = match_of(model, victim, holder);
	__u64 value = credit_forfeited_value(&match), weight;

	if (value > match.holder.value && credit_is_from_idling(&holder->self.claim, model->now))
		*account(model, &holder->self.claim, &victim->self.claim, &weight) =
			usage_from_value(value, model->now);
}

static struct model_task *choose(struct model *model, unsigned int rank, bool survey,
				 enum need *need)
{
	struct model_cpu *cpu = &model->cpus[rank];
	struct model_task *holder = cpu->current, *best = holder, *neediest = NULL;
	bool can_relieve = relief_is_available(cpu->relief_spent_until, model->now);
	unsigned int nr_seen = 0;
	enum need worst = NEED_NONE;

	for (struct model_task *task = cpu->queue, *next; task && nr_seen < QUEUE_WINDOW;
	     task = next) {
		enum need mine = need_of(&task->self, cpu->nr_waiting, can_relieve, model->now);

		next = task->next;
		if (model_parks_until(model, task)) {
			enqueue(model, task, rank);
			continue;
		}
		nr_seen++;
		cpu->edge_key = task->key;
		look_at_window(model, task);
		if (!best || beats(model, task, best))
			best = task;
		if (mine > worst || (mine && mine == worst &&
				     task->self.waiting_since < neediest->self.waiting_since)) {
			worst = mine;
			neediest = task;
		}
	}
	if (neediest && neediest != best && !contender_is_protected(&best->self, model->now)) {
		if (holder && worst == NEED_SUDDEN && model->now >= holder->self.turn_end)
			forfeit(model, holder, neediest);
		*need = worst;
		return neediest;
	}
	return (survey || !best ? pull(model, rank, best) : NULL) ?: best;
}

static void begin_turn(struct model *model, struct model_task *task, enum need need)
{
	struct model_vm *vm = &model->vms[task->self.claim.vm];

	task->self.out_of_turn = need != NEED_NONE;
	task->on_relief = need == NEED_RELIEF;
	task->self.just_woken = false;
	look_at_window(model, task);
	task->self.turn_end = contender_turn_end(&task->self, model->now, MODEL_TICK_NS);
	if (need == NEED_STARVED)
		task->self.turn_end = model->now + SHORT_TURN_NS;
	if (task->self.window.end || task->self.claim.vm == NO_VM ||
	    !enabled(model, MECHANISM_COSCHED) || contender_is_exception(&task->self, model->now))
		return;
	vm->window = task->self.window = (struct window){ model->now, task->self.turn_end };
	for (unsigned int rank = 0; rank < model->settings.nr_cpus; rank++)
		model->cpus[rank].kicked |= model_siblings(model, task, rank) > 0;
}

void model_dispatch(struct model *model, unsigned int rank)
{
	struct model_cpu *cpu = &model->cpus[rank];
	struct model_task *holder = cpu->current, *next;
	bool turn_over = !holder || model->now >= holder->self.turn_end;
	bool survey = turn_over && model->now - cpu->surveyed_at >= SURVEY_EVERY_NS;
	enum need need = NEED_NONE;
	bool is_brief;

	if (holder && model_parks_until(model, holder)) {
		enqueue(model, holder, rank);
		holder = NULL;
	} else if (holder && turn_over) {
		look_at_window(model, holder);
	}
	next = choose(model, rank, survey, &need);
	is_brief = next && balance_may_wait_for(&next->self, model->now);
	if (holder && next != holder)
		enqueue(model, holder, rank);
	if (next && next != holder) {
		settle(model, next, rank, MODEL_RUNNING);
		cpu->current = next;
	}
	if (next && (next != holder || turn_over))
		begin_turn(model, next, need);
	if (next)
		cpu->part_end = turn_part_end(next->self.turn_end, model->now, MODEL_TICK_NS);
	cpu->kicked = false;
	if (holder && next != holder)
		offer(model, holder, is_brief);
	if (survey) {
		struct model_task *task = cpu->queue;

		cpu->surveyed_at = model->now;
		for (int i = 0; task && i < QUEUE_WINDOW; i++, task = next) {
			next = task->next;
			offer(model, task, false);
		}
	}
}
