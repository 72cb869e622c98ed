// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/reread.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "config/marks.h"
#include "config/source.h"

#define EVERY_MS 5000
#define PATIENCE_MS 50
/* For a second reading of the file itself, after the first has failed. */
#define OWN_PATIENCE_MS 1000

enum extent {
	READ_ALL,
	READ_INCLUDED, /* by the text in force */
	READ_OWN,      /* the file without what it includes */
};

struct task {
	enum extent extent;
	const char *path;
	char *text;    /* of the file itself, as it is in force; may be NULL */
	char *earlier; /* the whole text from which lost patterns are recalled; may be NULL */
	struct reading reading;
};

static void read_config(void *data)
{
	struct task *task = data;
	struct reading *reading = &task->reading;
	AUTO_FREE char *text = NULL;

	if (task->extent == READ_INCLUDED && task->text) {
		config_parse_after(task->path, task->text, task->earlier, &reading->config,
				   &reading->errors);
		return;
	}
	source_read(task->path ?: CONFIG_DEFAULT_PATH, &text);
	reading->is_file_new = !text || !task->text || strcmp(text, task->text) != 0;
	if (text && task->extent == READ_OWN)
		config_parse(task->path, text, false, &reading->config, &reading->errors);
	else if (text)
		config_parse_after(task->path, text, task->earlier, &reading->config,
				   &reading->errors);
	else
		config_read(task->path, &reading->config, &reading->errors);
}

static void task_free(void *data)
{
	struct task *task = data;

	config_free(&task->reading.config);
	free(task->text);
	free(task->earlier);
	free(task);
}

static struct chore *begin(const struct daemon_settings *settings, enum extent extent,
			   const char *earlier)
{
	const char *text = settings->config.text;
	struct task *task = calloc(1, sizeof(*task));

	if (!task)
		return NULL;
	task->extent = extent;
	task->path = settings->config_path;
	task->text = text ? strdup(text) : NULL;
	task->earlier = earlier ? strdup(earlier) : NULL;
	return chore_start(read_config, task_free, task);
}

static const char *kept_name(const struct daemon_settings *settings)
{
	return settings->kept_name[0] ? settings->kept_name : "last-good.conf";
}

struct kept_path {
	char text[PATH_MAX];
};

static struct kept_path kept_path(const struct daemon_settings *settings)
{
	struct kept_path path;

	snprintf(path.text, sizeof(path.text), "%s/%s", settings->lasting_dir, kept_name(settings));
	return path;
}

/* From malloc(), or NULL if there is none. */
static char *read_kept(const struct daemon_settings *settings)
{
	char *text = NULL;

	if (settings->lasting_dir && !settings->dry_run)
		source_read(kept_path(settings).text, &text);
	return text;
}

void reread_keep(const struct daemon_settings *settings)
{
	AUTO_FREE char *text = NULL;
	int err;

	if (!settings->lasting_dir || settings->dry_run)
		return;
	err = asprintf(&text, "version = %d\n%s", CONFIG_VERSION,
		       settings->config.whole_text ?: "") < 0
		      ? -ENOMEM
		      : file_replace(settings->lasting_dir, kept_name(settings), text, false);
	if (err)
		log_warning("cannot save %s: %s", kept_path(settings).text, strerror(-err));
}

/* Gives the file's own settings, if those are good. Its text lets the rest be read later. */
static bool read_without_includes(const struct daemon_settings *settings, struct config *ret)
{
	AUTO(chore_end) struct chore *chore = begin(settings, READ_OWN, NULL);
	struct task *task = chore ? chore_result(chore, OWN_PATIENCE_MS) : NULL;

	if (!task || task->reading.errors.nr)
		return false;
	*ret = TAKE(task->reading.config);
	return true;
}

static bool fall_back(struct daemon_settings *settings, const char *kept,
		      const struct config_errors *errors)
{
	AUTO(config_free) struct config own = { 0 };
	const bool has_own = read_without_includes(settings, &own);
	const bool is_only_away = has_own && errors->nr == errors->nr_unreadable;
	struct config_errors unused;

	if (kept && (is_only_away || !settings->is_by_hand) &&
	    !config_parse(kept_path(settings).text, kept, false, &settings->config, &unused)) {
		log_warning("going on with the last good settings, which are in %s",
			    kept_path(settings).text);
		/* Parsing has cut the marks from the whole text, and the file's own has them. */
		free(settings->config.whole_text);
		settings->config.whole_text = settings->config.text;
		settings->config.text = TAKE(own.text);
		settings->config.nr_includes = own.nr_includes;
	} else if (is_only_away) {
		log_warning("going on without the included files, until they can be read");
		settings->config = TAKE(own);
	} else {
		return false;
	}
	config_describe_error(settings->config_error, sizeof(settings->config_error),
			      settings->config_path, &errors->items[0]);
	return true;
}

void reread_note_loss(const struct daemon_settings *settings, char *error, size_t size)
{
	char loss[sizeof(settings->config_error)] = "";

	if (settings->config.lost.line)
		config_describe_error(loss, sizeof(loss), settings->config_path,
				      &settings->config.lost);
	if (*loss && strcmp(loss, error) != 0)
		log_warning("%s", loss);
	text_copy(error, size, loss);
}

bool reread_first(struct daemon_settings *settings)
{
	AUTO_FREE char *kept = read_kept(settings);
	AUTO(chore_end) struct chore *chore = begin(settings, READ_ALL, kept);
	struct task *task = chore ? chore_result(chore, CONFIG_LATE_AFTER_MS) : NULL;
	struct config_errors late = { 0 };
	const struct config_errors *errors = task ? &task->reading.errors : &late;

	if (task && !errors->nr) {
		settings->config = TAKE(task->reading.config);
		reread_note_loss(settings, settings->config_error, sizeof(settings->config_error));
		return true;
	}
	if (!task)
		config_add_lateness(&late);
	config_log_errors(settings->config_path, errors);
	return fall_back(settings, kept, errors);
}

bool reread_step(struct reread *reread, const struct daemon_settings *settings, int64_t now_ms,
		 struct reading *ret)
{
	const struct config *config = &settings->config;
	const bool is_due = config->nr_includes && now_ms >= reread->began_ms + EVERY_MS;
	const bool is_wanted = reread->is_wanted;
	struct task *task;

	/* A reload leaves a chore that hangs behind, as the new file may do without its include. */
	if (is_wanted || (is_due && !reread->chore)) {
		chore_end(&reread->chore);
		*reread = (struct reread){
			.chore = is_wanted ? begin(settings, READ_ALL, NULL)
					   : begin(settings, READ_INCLUDED, config->whole_text),
			.began_ms = now_ms,
			.was_wanted = is_wanted,
		};
	}
	if (!reread->chore)
		return false;
	task = chore_result(reread->chore, is_wanted ? PATIENCE_MS : 0);
	if (task) {
		*ret = TAKE(task->reading);
		ret->was_wanted = reread->was_wanted;
		chore_end(&reread->chore);
		return true;
	}
	if (now_ms < reread->began_ms + CONFIG_LATE_AFTER_MS || reread->is_late)
		return false;
	*ret = (struct reading){ .was_wanted = reread->was_wanted };
	reread->is_late = true;
	config_add_lateness(&ret->errors);
	return true;
}
