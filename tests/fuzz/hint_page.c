// SPDX-License-Identifier: GPL-2.0-only
/* The hint page, as a guest reads it. A host reads nothing from it. */
#include "fuzz.h"
#include "report/hint.h"

#define NR_CPUS 8

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct hint_page page = { 0 };
	struct hint_device device = { .page = &page, .name = "dax0.0" };
	struct hint_view view = { .device = &device };
	struct hint_key keys[MAX_CPUS];

	memcpy(&page, data, lesser(size, sizeof(page)));
	memset(device.ids, 0xff, sizeof(device.ids));
	for (unsigned int cpu = 0; cpu < NR_CPUS; cpu++)
		device.ids[cpu] = cpu * (MAX_VCPU_IDS - 1) / (NR_CPUS - 1);

	view.live = hint_is_live(&page, &(struct hint_pulse){ 0 }, 0);
	hint_device_find_keys(&device, keys);
	for (unsigned int cpu = 0; cpu <= NR_CPUS; cpu++) {
		assert(keys[cpu].slot < HINT_SLOTS);
		view.states[cpu] = hint_state_in(page.slots[keys[cpu].slot], keys[cpu].id);
	}
	assert(view.states[NR_CPUS] == HINT_UNKNOWN);
	check_output(report_hint_json(&view));
	CHECK_PRINTED(report_hint_table, &view);
	return 0;
}
