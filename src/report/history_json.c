// SPDX-License-Identifier: GPL-2.0-only
#include "base/array.h"
#include "report/history.h"
#include "report/history_parts.h"
#include "report/pack.h"

static const char *const loss_names[NR_LOSSES] = {
	[LOSS_WAIT] = "waited", [LOSS_HELD] = "held", [LOSS_IO] = "io-waited"
};

/* The history keeps four decimals. */
static json_t *pack_mean(double value)
{
	return isfinite(value) ? json_real(round(value * 1e4) / 1e4) : json_null();
}

static json_t *pack_moment(double at)
{
	return json_string_nocheck(when_format_utc(lround(at)).text);
}

static json_t *put_span(json_t *object, struct when_span span)
{
	return put(put(object, "from", pack_moment((double)span.from)), "to",
		   pack_moment((double)span.to));
}

static json_t *pack_blame(const struct blame *blame)
{
	return put(put(json_object(), "kind", pack_text(blame->kind)), "name",
		   pack_text(blame->name));
}

static json_t *pack_episode(const struct chronicle *chronicle, const struct episode *episode)
{
	const struct stretch *stretch = &episode->stretch;
	json_t *object = json_object(), *culprits = json_array();

	array_for_each(culprit, episode->culprits, EPISODE_CULPRITS)
		if (culprit->blame)
			culprits =
				append(culprits, put(pack_blame(culprit->blame), "share",
						     pack_mean(culprit->lost_s / stretch->lost_s)));
	object = put(object, "vm", pack_text(episode->vm->identity.name));
	object = put(object, "pid", json_integer(episode->vm->pid));
	object = put_aliases(object, episode->vm);
	object = put(object, "kind", json_string(loss_names[episode->loss]));
	object = put(object, "meant", json_boolean(episode_is_meant(episode)));
	object = put(object, "from", pack_moment(fmin(stretch->from, stretch->to - 1)));
	object = put(object, "to", pack_moment(stretch->to));
	object = put(object, "cut", json_boolean(episode_is_cut(episode, chronicle->span)));
	object = put(object, "steal",
		     pack_mean((stretch->wait_s + stretch->held_s) / stretch->seconds));
	object = put(object, "worst", pack_mean(stretch->worst));
	object = put(object, "worst_at", pack_moment(stretch->worst_at));
	object = put(object, "culprit", pack_blame(episode->culprits->blame));
	return put(object, "culprits", culprits);
}

static json_t *put_episodes(json_t *document, const struct chronicle *chronicle)
{
	json_t *episodes = json_array();

	array_for_each(episode, chronicle->episodes.items, chronicle->episodes.nr)
		episodes = append(episodes, pack_episode(chronicle, episode));
	return put(document, "episodes", episodes);
}

static json_t *put_sums(json_t *object, const struct sums *sums)
{
	const struct means means = sums_means(sums);

	object = put(object, "seconds", json_real(sums->seconds));
	object = put(object, "steal", pack_mean(means.steal));
	object = put(object, "wait", pack_mean(means.wait));
	object = put(object, "held", pack_mean(means.held));
	object = put(object, "cpus", pack_mean(means.cpus));
	object = put(object, "cpu_seconds", json_real(sums->cpus));
	return put(object, "demand", pack_mean(means.demand));
}

static json_t *pack_side(const struct sums *sums)
{
	return sums->seconds > 0 ? put_sums(json_object(), sums) : json_null();
}

static json_t *pack_line(const struct track *track)
{
	json_t *line = json_array();

	array_for_each(steal, track->line, LINE_COLUMNS)
		line = append(line, pack_mean(*steal < 0 ? NAN : *steal));
	return line;
}

static json_t *pack_track(const struct chronicle *chronicle, const struct track *track)
{
	json_t *object = json_object(), *former_names = json_array();

	for (size_t i = 0; i < track->nr_vms; i++)
		if (history_is_former_name(track, i))
			former_names =
				append(former_names, pack_text(track->vms[i]->identity.name));
	object = put(object, "name", pack_text(track_vm(track)->identity.name));
	object = put(object, "pid", json_integer(track_vm(track)->pid));
	object =
		put(put_aliases(object, track_vm(track)), "tags", pack_tags(track_vm(track)->tags));
	object = put(object, "former_names", former_names);
	object = put(object, "restarts", json_integer(track->nr_restarts));
	if (!chronicle->compares)
		return put(put_sums(object, track->sums), "line", pack_line(track));
	object = put(object, "before", pack_side(&track->sums[SIDE_BEFORE]));
	return put(object, "after", pack_side(&track->sums[SIDE_AFTER]));
}

static json_t *put_period(json_t *object, const struct period *period)
{
	json_t *schedulers = json_array();

	array_for_each(reign, period->reigns, period->nr_reigns)
		schedulers = append(schedulers,
				    json_pack("{s:o, s:f}", "name", pack_text(reign->scheduler),
					      "seconds", reign->seconds));
	object = put_span(object, period->span);
	object = put(object, "seconds", json_real(period->seconds));
	object = put(object, "cpus", pack_mean(period->cpus / period->seconds));
	object = put(object, "demand", pack_mean(period->demand / period->seconds));
	return put(object, "schedulers", schedulers);
}

static char *finish(json_t *document, const struct chronicle *chronicle)
{
	AUTO_FREE const struct track **tracks = history_rank_tracks(chronicle);
	json_t *vms = tracks ? json_array() : NULL, *gaps = json_array();

	for (const struct track **track = tracks; track && *track; track++)
		vms = append(vms, pack_track(chronicle, *track));
	array_for_each(gap, chronicle->gaps, chronicle->nr_gaps)
		gaps = append(gaps, put_span(json_object(), *gap));
	document = put(put(document, "vms", vms), "gaps", gaps);
	return finish_document(put(document, "thinned_until",
				   chronicle->thinned_until
					   ? pack_moment((double)chronicle->thinned_until)
					   : json_null()));
}

char *report_history_json(const struct chronicle *chronicle)
{
	return finish(put_episodes(put_period(new_document(), chronicle->periods), chronicle),
		      chronicle);
}

char *report_comparison_json(const struct chronicle *chronicle)
{
	json_t *document = new_document();

	document = put(document, "before",
		       put_period(json_object(), &chronicle->periods[SIDE_BEFORE]));
	document =
		put(document, "after", put_period(json_object(), &chronicle->periods[SIDE_AFTER]));
	return finish(document, chronicle);
}

char *report_nearby_json(const struct chronicle *chronicle, const char *document)
{
	return finish_document(put_episodes(json_loads(document ?: "", 0, NULL), chronicle));
}
