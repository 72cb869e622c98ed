// SPDX-License-Identifier: GPL-2.0-only
#include "host/boot.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <systemd/sd-bus.h>

#include "base/cleanup.h"
#include "base/file.h"

#define PATIENCE_US 500000

/* On the socket that systemctl uses, which needs no D-Bus daemon. */
static int ask_systemd(const char *root, char **state)
{
	AUTO(sd_bus_close_unrefp) sd_bus *bus = NULL;
	char address[128];

	snprintf(address, sizeof(address), "unix:path=%s/run/systemd/private", root);
	if (sd_bus_new(&bus) < 0 || sd_bus_set_address(bus, address) < 0 ||
	    sd_bus_set_method_call_timeout(bus, PATIENCE_US) < 0 || sd_bus_start(bus) < 0)
		return -1;
	/* A call would wait 90 s for the greeting. */
	while (sd_bus_is_ready(bus) <= 0) {
		const int progress = sd_bus_process(bus, NULL);

		if (progress < 0 || (!progress && sd_bus_wait(bus, PATIENCE_US) <= 0))
			return -1;
	}
	return sd_bus_get_property_string(bus, NULL, "/org/freedesktop/systemd1",
					  "org.freedesktop.systemd1.Manager", "SystemState", NULL,
					  state);
}

/* A pod sees the host's first process, but not its /run. */
static bool has_systemd(int root_fd)
{
	char name[16] = "";

	file_read_value(root_fd, "proc/1/comm", name, sizeof(name));
	return strcmp(name, "systemd") == 0 ||
	       faccessat(root_fd, "run/systemd/system", F_OK, 0) == 0;
}

bool boot_is_under_way(const char *root)
{
	AUTO_CLOSE int fd = file_open_dir(AT_FDCWD, "%s", root);
	AUTO_FREE char *state = NULL;
	unsigned int uptime_s;

	if (!has_systemd(fd) || file_read_number(fd, "proc/uptime", &uptime_s) ||
	    uptime_s >= BOOT_MAX_S)
		return false;
	return ask_systemd(root, &state) < 0 || strcmp(state, "initializing") == 0 ||
	       strcmp(state, "starting") == 0;
}
