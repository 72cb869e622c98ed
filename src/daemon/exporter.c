// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/exporter.h"

#include <errno.h>
#include <microhttpd.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/errand.h"
#include "base/log.h"
#include "host/survey.h"
#include "report/metrics.h"

/* Those that have been evicted count until the library has noticed. */
#define MAX_CONNECTIONS (2U * EXPORTER_MAX_CLIENTS)
/* Clients that keep reconnecting then take a quarter of a second to evict a scrape. */
#define EVICTION_PAUSE_US (250000 / EXPORTER_MAX_CLIENTS)
#define IDLE_TIMEOUT_S 10U
/* However many ask, the host is read no more often than this. */
#define PAGE_LIFETIME_MS 1000

static void drop_page(struct exporter *exporter)
{
	/* Connections that are still being sent it hold references of their own. */
	if (exporter->page)
		MHD_destroy_response(TAKE(exporter->page));
}

static void renew_page(struct exporter *exporter)
{
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };
	char *text;

	drop_page(exporter);
	errand_set_patience(ERRAND_OBSERVER_PATIENCE_MS);
	if (exporter->source.describe(exporter->source.context, &snapshot) ||
	    survey_host(exporter->source.root, &exporter->snapshot, &snapshot))
		return;
	snapshot_free(&exporter->snapshot);
	exporter->snapshot = TAKE(snapshot);
	snapshot_hide_narrowing(&exporter->snapshot);
	exporter->namer.skips_tags = true;
	namer_apply(&exporter->namer, exporter->source.root, &exporter->snapshot);

	text = report_metrics(&exporter->snapshot);
	if (text)
		exporter->page =
			MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE);
	if (exporter->page)
		MHD_add_response_header(exporter->page, MHD_HTTP_HEADER_CONTENT_TYPE,
					METRICS_CONTENT_TYPE);
	else
		free(text);
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned int status,
			      const char *text)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_PERSISTENT);
	enum MHD_Result result;

	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *url,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_size, void **request)
{
	struct exporter *exporter = context;

	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED,
			      "Only GET and HEAD are served.\n");
	if (strcmp(url, "/metrics") != 0)
		return refuse(connection, MHD_HTTP_NOT_FOUND, "The metrics are at /metrics.\n");
	if (!clock_ms_until(exporter->page_expires_ms)) {
		renew_page(exporter);
		exporter->page_expires_ms = clock_now_ms() + PAGE_LIFETIME_MS;
	}
	if (!exporter->page)
		return refuse(connection, MHD_HTTP_INTERNAL_SERVER_ERROR, "See the log.\n");
	return MHD_queue_response(connection, MHD_HTTP_OK, exporter->page);
}

static void forget_client(struct exporter *exporter, const struct MHD_Connection *gone)
{
	size_t nr_kept = 0;

	for (size_t i = 0; i < exporter->nr_clients; i++)
		if (exporter->clients[i] != gone)
			exporter->clients[nr_kept++] = exporter->clients[i];
	exporter->nr_clients = nr_kept;
}

/* A newcomer evicts the oldest client. A limit for each address would shut out a proxy's scrapes.
 */
static void note_client(void *context, struct MHD_Connection *connection, void **socket_context,
			enum MHD_ConnectionNotificationCode event)
{
	struct exporter *exporter = context;
	struct MHD_Connection *oldest = exporter->clients[0];

	if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
		forget_client(exporter, connection);
		return;
	}
	if (exporter->nr_clients == EXPORTER_MAX_CLIENTS) {
		shutdown(MHD_get_connection_info(oldest, MHD_CONNECTION_INFO_CONNECTION_FD)
				 ->connect_fd,
			 SHUT_RDWR);
		forget_client(exporter, oldest);
		usleep(EVICTION_PAUSE_US);
	}
	exporter->clients[exporter->nr_clients++] = connection;
}

/* libmicrohttpd could open the socket itself, but would not say why it cannot. */
static int open_socket(const struct address *address)
{
	const int family = address->any.sa_family, yes = 1, no = 0;
	AUTO_CLOSE int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) ||
	    (address->is_wildcard && setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof(no))) ||
	    bind(fd, &address->any,
		 family == AF_INET ? sizeof(address->v4) : sizeof(address->v6)) ||
	    listen(fd, SOMAXCONN))
		return -errno;
	return TAKE_FD(fd);
}

static int start(struct exporter *exporter, const struct address *address)
{
	int fd;

	if (!address->text[0])
		return 0;
	fd = open_socket(address);
	/* A kernel that was booted with ipv6.disable=1 has only IPv4's addresses. */
	if (fd == -EAFNOSUPPORT && address->is_wildcard)
		fd = open_socket(&(struct address){
			.v4 = { .sin_family = AF_INET, .sin_port = address->v6.sin6_port } });
	if (fd < 0) {
		log_error("cannot listen on %s: %s", address->text, strerror(-fd));
		return fd;
	}
	/* The socket is the library's from here on. */
	exporter->http = MHD_start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, exporter,
		MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
		MHD_OPTION_NOTIFY_CONNECTION, note_client, exporter, MHD_OPTION_CONNECTION_TIMEOUT,
		IDLE_TIMEOUT_S, MHD_OPTION_END);
	if (!exporter->http) {
		log_error("cannot start the HTTP server on %s", address->text);
		return -EIO;
	}
	exporter->address = *address;
	log_info("serving metrics at http://%s/metrics", address->text);
	return 0;
}

int exporter_listen(struct exporter *exporter, const struct address *address)
{
	const struct address old = exporter->address;
	int err;

	if (strcmp(address->text, old.text) == 0)
		return 0;
	/* First, because the two addresses may overlap. */
	exporter_close(exporter);
	err = start(exporter, address);
	if (err)
		start(exporter, &old);
	return err;
}

void exporter_close(struct exporter *exporter)
{
	if (exporter->http)
		MHD_stop_daemon(exporter->http);
	drop_page(exporter);
	namer_free(&exporter->namer);
	snapshot_free(&exporter->snapshot);
	*exporter = (struct exporter){ .source = exporter->source };
}
