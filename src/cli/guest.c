// SPDX-License-Identifier: GPL-2.0-only
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "daemon/daemon.h"
#include "report/hint.h"

#define POLL_US 2000

static bool await_heartbeat(const struct hint_page *page)
{
	struct hint_pulse pulse = { .heartbeat = page->heartbeat };

	for (__u64 waited_ns = 0; waited_ns < HINT_STALE_NS; waited_ns += POLL_US * USEC) {
		usleep(POLL_US);
		if (hint_is_live(page, &pulse, clock_now_ns()))
			return true;
	}
	return false;
}

static int show(const struct arguments *args)
{
	AUTO(hint_device_close) struct hint_device device = { 0 };
	struct hint_view view = { .device = &device };
	struct hint_key keys[MAX_CPUS];
	int err = hint_device_open("/", &device);

	if (err)
		return err;
	view.live = await_heartbeat(device.page);
	hint_device_find_keys(&device, keys);
	for (unsigned int cpu = 0; view.live && cpu < MAX_CPUS; cpu++)
		view.states[cpu] = hint_state_in(device.page->slots[keys[cpu].slot], keys[cpu].id);

	if (args->json)
		return output_json(report_hint_json(&view));
	report_hint_table(&view, stdout);
	return 0;
}

int command_guest(const struct arguments *args)
{
	if (args->show)
		return show(args);
	if (args->json) {
		log_error("--json goes with --show");
		return EXIT_USAGE;
	}
	return run_backend(args, &backend_guest);
}
