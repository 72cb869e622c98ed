// SPDX-License-Identifier: GPL-2.0-only
#include "base/array.h"
#include "report/history.h"
#include "report/history_parts.h"
#include "report/pack.h"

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

int report_history_json(const struct chronicle *chronicle, FILE *out)
{
	AUTO_FREE char *document =
		finish(put_period(new_document(), chronicle->periods), chronicle);

	return report_episodes_json(chronicle, document, out);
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
