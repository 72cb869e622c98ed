// SPDX-License-Identifier: GPL-2.0-only
#include "host/cmdline.h"

#include <string.h>

#include "base/text.h"

const char *cmdline_next(struct cmdline *args)
{
	const char *argument = args->next;

	if (argument >= args->end)
		return NULL;
	args->next += strlen(argument) + 1;
	return argument;
}

const char *cmdline_next_value(struct cmdline *args, const char *option)
{
	const char *argument;

	while ((argument = cmdline_next(args))) {
		const char *rest = text_after(argument, option);

		if (!rest && option[1] != '-' && argument[0] == '-')
			rest = text_after(argument + 1, option);
		if (rest && *rest == '=')
			return rest + 1;
		if (rest && !*rest)
			return cmdline_next(args);
	}
	return NULL;
}

const char *cmdline_take_item(const char *list, char *item, size_t size)
{
	size_t length = 0;

	for (; *list; list++) {
		if (*list == ',' && *++list != ',')
			break;
		if (length + 1 < size)
			item[length++] = *list;
	}
	item[length] = '\0';
	return list;
}
