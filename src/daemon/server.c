// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/server.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "daemon/state_dir.h"

#define CLIENT_PATIENCE_MS 5000

int server_open(struct server *server, const char *state_dir, server_render *render, void *context)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	int err = fd < 0 ? -errno : state_dir_socket_address(state_dir, &address);

	if (err)
		return err;

	/* A daemon that was killed leaves its socket behind. */
	unlink(address.sun_path);
	/* The counters show what guests are doing, so they are for the daemon's owner alone. */
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    chmod(address.sun_path, 0600) || listen(fd, SOMAXCONN))
		return -errno;

	*server = (struct server){
		.fd = TAKE_FD(fd),
		.address = address,
		.render = render,
		.context = context,
	};
	return 0;
}

static void drop(struct server_client *client)
{
	close(client->fd);
	free(client->document);
	*client = (struct server_client){ 0 };
}

static void send_more(struct server_client *client)
{
	ssize_t sent = send(client->fd, client->document + client->sent,
			    client->size - client->sent, MSG_NOSIGNAL);

	if (sent > 0)
		client->sent += sent;
	if (client->sent == client->size || (sent < 0 && errno != EAGAIN))
		drop(client);
}

static int find_free_slot(const struct server *server)
{
	for (int i = 0; i < SERVER_MAX_CLIENTS; i++)
		if (!server->clients[i].document)
			return i;
	return -1;
}

static void admit(struct server *server, struct server_client *client, int64_t now_ms)
{
	AUTO_CLOSE int fd = accept4(server->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	char *document = fd < 0 ? NULL : server->render(server->context);

	if (!document)
		return;
	*client = (struct server_client){
		.fd = TAKE_FD(fd),
		.document = document,
		.size = strlen(document),
		.deadline_ms = now_ms + CLIENT_PATIENCE_MS,
	};
	send_more(client);
}

void server_fill_pollfds(const struct server *server, struct pollfd fds[SERVER_NR_FDS])
{
	/* While every slot is taken, newcomers wait in the backlog. */
	fds[0] = (struct pollfd){ .fd = find_free_slot(server) < 0 ? -1 : server->fd,
				  .events = POLLIN };
	for (int i = 0; i < SERVER_MAX_CLIENTS; i++) {
		const struct server_client *client = &server->clients[i];

		fds[1 + i] = (struct pollfd){ .fd = client->document ? client->fd : -1,
					      .events = POLLOUT };
	}
}

void server_step(struct server *server, const struct pollfd fds[SERVER_NR_FDS], int64_t now_ms)
{
	int slot;

	for (int i = 0; i < SERVER_MAX_CLIENTS; i++) {
		struct server_client *client = &server->clients[i];

		if (client->document && now_ms >= client->deadline_ms)
			drop(client);
		else if (client->document && fds[1 + i].revents)
			send_more(client);
	}

	slot = find_free_slot(server);
	if (fds[0].revents && slot >= 0)
		admit(server, &server->clients[slot], now_ms);
}

void server_close(struct server *server)
{
	if (!server->render)
		return;
	for (int i = 0; i < SERVER_MAX_CLIENTS; i++)
		if (server->clients[i].document)
			drop(&server->clients[i]);
	unlink(server->address.sun_path);
	close(server->fd);
	*server = (struct server){ 0 };
}
