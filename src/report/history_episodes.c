// SPDX-License-Identifier: GPL-2.0-only
/*
 * Episodes as JSON. A week may have a hundred thousand, and a tree of them would take a second to
 * build. So they are printed one by one, and Jansson writes only the texts that need escaping.
 */
#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "report/history.h"
#include "report/pack.h"

static const char *const loss_names[NR_LOSSES] = {
	[LOSS_WAIT] = "waited", [LOSS_HELD] = "held", [LOSS_IO] = "io-waited"
};

/* The members that name a track's VM, as its latest episode had them. */
struct naming {
	const struct snapshot_vm *vm;
	char *object;
};

/* Leaves the object open for more members. Returns 0, or -ENOMEM if it is NULL. */
static int print_unclosed(const char *object, FILE *out)
{
	if (!object)
		return -ENOMEM;
	fwrite(object, 1, strlen(object) - strlen("}"), out);
	return 0;
}

static int print_vm(const struct snapshot_vm *vm, struct naming *naming, FILE *out)
{
	if (naming->vm != vm) {
		json_t *object = put(json_object(), "vm", pack_text(vm->identity.name));

		object = put_aliases(put(object, "pid", json_integer(vm->pid)), vm);
		free(naming->object);
		*naming = (struct naming){ vm, finish_document(object) };
	}
	return print_unclosed(naming->object, out);
}

static void print_share(const char *key, double share, FILE *out)
{
	fprintf(out, isfinite(share) ? ",\"%s\":%.4f" : ",\"%s\":null", key, share);
}

static void print_moment(const char *key, double at, FILE *out)
{
	fprintf(out, ",\"%s\":\"%s\"", key, when_format_utc(lround(at)).text);
}

static int print_culprits(const struct episode *episode, FILE *out)
{
	array_for_each(culprit, episode->culprits, EPISODE_CULPRITS) {
		const struct blame *blame = culprit->blame;
		AUTO_FREE char *object = NULL;

		if (!blame)
			break;
		object = finish_document(put(put(json_object(), "kind", pack_text(blame->kind)),
					     "name", pack_text(blame->name)));
		if (!object)
			return -ENOMEM;
		if (culprit == episode->culprits)
			fprintf(out, ",\"culprit\":%s,\"culprits\":[", object);
		else
			fputc(',', out);
		print_unclosed(object, out);
		print_share("share", culprit->lost_s / episode->stretch.lost_s, out);
		fputc('}', out);
	}
	fputc(']', out);
	return 0;
}

static int print_episode(const struct chronicle *chronicle, const struct episode *episode,
			 struct naming *naming, FILE *out)
{
	const struct stretch *stretch = &episode->stretch;
	int err = print_vm(episode->vm, naming, out);

	fprintf(out, ",\"kind\":\"%s\",\"meant\":%s,\"cut\":%s", loss_names[episode->loss],
		episode_is_meant(episode) ? "true" : "false",
		episode_is_cut(episode, chronicle->span) ? "true" : "false");
	print_moment("from", fmin(stretch->from, stretch->to - 1), out);
	print_moment("to", stretch->to, out);
	print_share("steal", stretch_steal(stretch), out);
	print_share("worst", stretch->worst, out);
	print_moment("worst_at", stretch->worst_at, out);
	err = err ?: print_culprits(episode, out);
	fputc('}', out);
	return err;
}

int report_episodes_json(const struct chronicle *chronicle, const char *document, FILE *out)
{
	AUTO_FREE struct naming *namings = calloc(chronicle->nr_tracks + 1, sizeof(*namings));
	int err = namings ? print_unclosed(document, out) : -ENOMEM;

	if (err)
		return err;
	fputs(",\"episodes\":[", out);
	array_for_each(episode, chronicle->episodes.items, chronicle->episodes.nr) {
		fputs(episode == chronicle->episodes.items ? "" : ",", out);
		err = err ?: print_episode(chronicle, episode, &namings[episode->track], out);
	}
	fputs("]}\n", out);
	array_for_each(naming, namings, chronicle->nr_tracks)
		free(naming->object);
	return err;
}
