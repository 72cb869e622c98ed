// SPDX-License-Identifier: GPL-2.0-only
#include "base/signals.h"

#include <sys/signalfd.h>

#include "base/log.h"

int signals_catch(const int *others)
{
	sigset_t signals;
	int fd;

	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	while (*others)
		sigaddset(&signals, *others++);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	fd = signalfd(-1, &signals, SFD_CLOEXEC);
	return fd < 0 ? log_errno("catch signals") : fd;
}
