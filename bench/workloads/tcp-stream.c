// SPDX-License-Identifier: GPL-2.0-only
/* Streams of 1 KiB messages. One sink measures all its senders over the same window. */
#include "tcp.h"
#include "workers.h"

#define USAGE "tcp-stream send IPV4:PORT | sink IPV4:PORT... " WINDOW_USAGE
#define MESSAGE_BYTES 1024
#define MESSAGES_PER_READ 16 /* Keeps the sink from being the bottleneck. */

static int *streams;

static void send_until_closed(int fd)
{
	static const char message[MESSAGE_BYTES];

	while (send(fd, message, sizeof(message), MSG_NOSIGNAL) > 0)
		;
	if (errno != EPIPE && errno != ECONNRESET)
		err(EXIT_FAILURE, "send");
}

static void drain(struct worker *self)
{
	char buffer[MESSAGES_PER_READ * MESSAGE_BYTES];

	if (recv(streams[self->index], buffer, sizeof(buffer), MSG_WAITALL) != sizeof(buffer))
		errx(EXIT_FAILURE, "sender %d stopped early", self->index);
}

static void sink(char **endpoints, int count, const struct window *window)
{
	const struct worker *workers;

	streams = zalloc((size_t)count, sizeof(*streams));
	for (int i = 0; i < count; i++)
		streams[i] = tcp_listen(endpoints[i]);
	for (int i = 0; i < count; i++)
		streams[i] = tcp_accept(streams[i]);

	workers = workers_run(count, drain, window);
	for (int i = 0; i < count; i++)
		printf("mbit.%d=%f\n", i,
		       workers[i].rate * MESSAGES_PER_READ * MESSAGE_BYTES * 8 / 1e6);
}

int main(int argc, char **argv)
{
	struct window window = { .seconds = 2 };
	const struct knob knobs[] = { WINDOW_KNOBS(window), { 0 } };

	argc = parse_knobs(argv, knobs, USAGE);
	if (argc == 2 && strcmp(argv[0], "send") == 0)
		send_until_closed(tcp_connect(argv[1]));
	else if (argc >= 2 && strcmp(argv[0], "sink") == 0)
		sink(argv + 1, argc - 1, &window);
	else
		errx(EXIT_USAGE, "usage: " USAGE);
	return 0;
}
