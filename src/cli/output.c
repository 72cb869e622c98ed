// SPDX-License-Identifier: GPL-2.0-only
#include "cli/output.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

int output_no_memory(void)
{
	log_error("out of memory");
	return -ENOMEM;
}

int output_text(char *text)
{
	if (!text)
		return output_no_memory();
	fputs(text, stdout);
	free(text);
	return 0;
}

int output_json(char *document)
{
	int err = output_text(document);

	if (!err)
		putchar('\n');
	return err;
}

int output_flush(void)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return 0;
	log_error("cannot write the output: %s", strerror(errno));
	return -EIO;
}
