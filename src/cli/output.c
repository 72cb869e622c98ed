// SPDX-License-Identifier: GPL-2.0-only
#include "cli/output.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

int output_json(char *document)
{
	if (!document) {
		log_error("out of memory");
		return -ENOMEM;
	}
	puts(document);
	free(document);
	return 0;
}

int output_flush(void)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return 0;
	log_error("cannot write the output: %s", strerror(errno));
	return -EIO;
}
