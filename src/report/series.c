// SPDX-License-Identifier: GPL-2.0-only
#include "report/series.h"

#include "base/cleanup.h"
#include "base/text.h"

void series_label(struct metrics_writer *w, const char *key, const char *value)
{
	AUTO_FREE char *escaped = text_escaped(value);

	w->failed |= !escaped;
	fprintf(w->out, "%c%s=\"", w->has_labels ? ',' : '{', key);
	for (const char *at = escaped; at && *at; at++) {
		if (*at == '"' || *at == '\\')
			fputc_unlocked('\\', w->out);
		fputc_unlocked(*at, w->out);
	}
	fputc('"', w->out);
	w->has_labels = true;
}

void series_number_label(struct metrics_writer *w, const char *key, unsigned int number)
{
	fprintf(w->out, ",%s=\"%u\"", key, number);
}

/* Names may repeat, so the pid goes with them. */
void series_begin(struct metrics_writer *w, const char *suffix)
{
	fprintf(w->out, "kvmsched_%s%s", w->name, suffix);
	w->has_labels = false;
	if (w->vm) {
		series_label(w, "vm", w->vm->identity.name);
		series_number_label(w, "pid", w->vm->pid);
	}
}

void series_end(struct metrics_writer *w, double value)
{
	fprintf(w->out, "%s %.15g\n", w->has_labels ? "}" : "", value);
}

void series_write(struct metrics_writer *w, const char *key, const char *text, double value)
{
	series_begin(w, "");
	if (key)
		series_label(w, key, text);
	series_end(w, value);
}
