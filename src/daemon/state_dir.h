/* SPDX-License-Identifier: GPL-2.0-only */
/* The directory in which one daemon keeps its lock and its socket. */
#pragma once

#include <sys/un.h>

#define STATE_DIR_DEFAULT "/run/kvmsched"

/* Creates the directory if need be. Returns the descriptor that holds the lock, or logs why not. */
int state_dir_lock(const char *path);

/* Returns 0 or -ENAMETOOLONG. */
int state_dir_socket_address(const char *path, struct sockaddr_un *ret);
