// SPDX-License-Identifier: GPL-2.0-only
#include "cli/probe.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"

/* Far beyond any measurement, and its square is still a number. */
#define MAX_VALUE 1e30

int probe_start(struct child *probe, const char *command)
{
	int result = child_fork(probe, STDOUT_FILENO);
	sigset_t none;

	if (result < 0)
		log_error("cannot start the probe: %s", strerror(-result));
	if (result)
		return result < 0 ? result : 0;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	signal(SIGTTOU, SIG_IGN); /* It may write to the terminal from the background. */
	execl("/bin/sh", "sh", "-c", command, NULL);
	_exit(127);
}

int probe_parse(char *output, struct probe_reading *ret)
{
	char *end = output + strlen(output), *line, *unit;

	while (end > output && isspace((unsigned char)end[-1]))
		*--end = '\0';
	for (line = end; line > output && !strchr("\r\n", line[-1]);)
		line--;
	ret->value = strtod(line, &unit);
	/* "1,5" and "3 of 7" would be misread. */
	if (unit == line || !(fabs(ret->value) < MAX_VALUE) || strpbrk(unit, "0123456789")) {
		log_error("the probe's last line must be one number, such as 1.5, and perhaps a "
			  "unit; it was '%.200s'",
			  line);
		return -EINVAL;
	}
	text_copy(ret->unit, sizeof(ret->unit), unit + strspn(unit, " \t"));
	return 0;
}

int probe_finish(struct child *probe, struct probe_reading *ret)
{
	char output[4096];
	const int status = child_finish(probe, SIGKILL, output, sizeof(output));

	if (!status)
		return probe_parse(output, ret);
	if (WIFEXITED(status))
		log_error("the probe failed with status %d", WEXITSTATUS(status));
	else
		log_error("the probe was ended by signal %d", WTERMSIG(status));
	return -ECANCELED;
}

void probe_abandon(struct child *probe)
{
	char output[1];

	if (probe->pid)
		child_finish(probe, SIGKILL, output, sizeof(output));
}
