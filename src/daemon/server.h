/* SPDX-License-Identifier: GPL-2.0-only */
/* The daemon's socket. It sends each client one document, reads nothing, and never blocks. */
#pragma once

#include <poll.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/un.h>

#define SERVER_MAX_CLIENTS 16
#define SERVER_NR_FDS (1 + SERVER_MAX_CLIENTS)

/* Returns text from malloc(), or NULL to turn the client away. */
typedef char *server_render(void *context);

struct server_client {
	int fd;
	char *document; /* NULL in a free slot */
	size_t size;
	size_t sent;
	int64_t deadline_ms;
};

struct server {
	int fd;
	struct sockaddr_un address;
	server_render *render;
	void *context;
	struct server_client clients[SERVER_MAX_CLIENTS];
};

/* The caller holds the directory's lock. Returns 0 or a negative errno. */
int server_open(struct server *server, const char *state_dir, server_render *render, void *context);

/* Says what to wait for. */
void server_fill_pollfds(const struct server *server, struct pollfd fds[SERVER_NR_FDS]);

/* Acts on what poll() found, and drops the clients that have taken too long. */
void server_step(struct server *server, const struct pollfd fds[SERVER_NR_FDS], int64_t now_ms);

/* Also takes a zeroed server that was never opened. */
void server_close(struct server *server);
