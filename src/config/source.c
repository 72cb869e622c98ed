// SPDX-License-Identifier: GPL-2.0-only
#include "config/source.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"

/* What editors, word processors and web pages put in place of what was meant. None grows. */
static const struct {
	const char *found;
	const char *meant;
} substitutes[] = {
	{ "\r\n", "\n" },   { "\r", "\n" },    { "\ufeff", "" },
	{ "\u200b", "" },   { "\u00a0", " " }, { "\u201c", "\"" },
	{ "\u201d", "\"" }, { "\u2018", "'" }, { "\u2019", "'" },
};

static void normalise(char *text)
{
	char *out = text;

	while (*text) {
		const char *rest = NULL;

		for (size_t i = 0; !rest && i < ARRAY_SIZE(substitutes); i++) {
			rest = text_after(text, substitutes[i].found);
			if (rest && *substitutes[i].meant)
				*out++ = *substitutes[i].meant;
		}
		if (rest)
			text += rest - text;
		else
			*out++ = *text++;
	}
	*out = '\0';
}

/* Returns why the file is unfit, or NULL. */
static const char *read_text(const char *path, char *text)
{
	/* Opening a FIFO would otherwise wait for a writer. */
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;
	ssize_t size;

	if (fd < 0 || fstat(fd, &status))
		return strerror(errno);
	if (!S_ISREG(status.st_mode))
		return "it is not a regular file";
	size = read(fd, text, SOURCE_MAX_SIZE + 1);
	if (size < 0)
		return strerror(errno);
	if (size > SOURCE_MAX_SIZE)
		return "it is larger than 1 MiB, which is the limit";
	if (text_after(text, "\xff\xfe") || text_after(text, "\xfe\xff"))
		return "it is in UTF-16; save it as UTF-8";
	if (memchr(text, '\0', size))
		return "it holds NUL bytes, so it is not text; save it as UTF-8";
	return NULL;
}

const char *source_read(const char *path, char **ret)
{
	AUTO_FREE char *text = calloc(SOURCE_MAX_SIZE + 2, 1);
	const char *why_not = text ? read_text(path, text) : "out of memory";

	if (why_not)
		return why_not;
	normalise(text);
	*ret = TAKE(text);
	return NULL;
}
