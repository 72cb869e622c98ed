/* SPDX-License-Identifier: GPL-2.0-only */
/* TCP connections to and from an endpoint written as IPV4:PORT. */
#pragma once

#include "program.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#define CONNECT_PATIENCE_S 30

static inline struct sockaddr_in tcp_endpoint(char *text)
{
	struct sockaddr_in addr = { .sin_family = AF_INET };
	const char *host = strsep(&text, ":");
	double port = text ? parse_number(text) : 0;

	if (port < 1 || port > UINT16_MAX || inet_pton(AF_INET, host, &addr.sin_addr) != 1)
		errx(EXIT_USAGE, "an endpoint is written IPV4:PORT");
	addr.sin_port = htons((uint16_t)port);
	return addr;
}

static inline int tcp_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		err(EXIT_FAILURE, "socket");
	return fd;
}

static inline void tcp_enable(int fd, int level, int option)
{
	const int on = 1;

	if (setsockopt(fd, level, option, &on, sizeof(on)))
		err(EXIT_FAILURE, "setsockopt");
}

static inline int tcp_listen(char *endpoint)
{
	struct sockaddr_in addr = tcp_endpoint(endpoint);
	int fd = tcp_socket();

	tcp_enable(fd, SOL_SOCKET, SO_REUSEADDR);
	if (bind(fd, (struct sockaddr *)&addr, sizeof(addr)) || listen(fd, 1))
		err(EXIT_FAILURE, "cannot listen on %s", endpoint);
	return fd;
}

static inline int tcp_accept(int listener)
{
	int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	if (fd < 0)
		err(EXIT_FAILURE, "accept");
	return fd;
}

/* Waits for the listener, so that the two ends may start in either order. */
static inline int tcp_connect(char *endpoint)
{
	struct sockaddr_in addr = tcp_endpoint(endpoint);
	double deadline_s = now_s() + CONNECT_PATIENCE_S;

	for (;;) {
		int fd = tcp_socket();

		if (!connect(fd, (struct sockaddr *)&addr, sizeof(addr)))
			return fd;
		if (errno != ECONNREFUSED || now_s() > deadline_s)
			err(EXIT_FAILURE, "cannot connect to %s", endpoint);
		close(fd);
		sleep_for(0.05);
	}
}
