// SPDX-License-Identifier: GPL-2.0-only
#include "report/hint.h"

#include <string.h>

#include "hint/label.h"
#include "report/pack.h"

static const struct {
	const char *name;
	const char *meaning;
} states[NR_HINT_STATES] = {
	[HINT_UNKNOWN] = { "unknown", "unknown" },
	[HINT_RUNNING] = { "running", "running" },
	[HINT_READY] = { "ready", "would run at once" },
	[HINT_WAITING] = { "waiting", "would wait" },
	[HINT_THROTTLED] = { "throttled", "throttled" },
};

static void print_qemu_options(const char *path, const char *indent, FILE *out)
{
	fprintf(out,
		"-machine nvdimm=on -m slots=1,maxmem=MAXMEM \\\n"
		"%s-object memory-backend-file,id=hint,share=on,size=%dM,align=%dM,mem-path=%s \\\n"
		"%s-device nvdimm,memdev=hint",
		indent, HINT_DEVICE_MIB, HINT_DEVICE_MIB, path, indent);
}

void report_hint_instructions(const char *path, bool has_unit, FILE *out)
{
	fprintf(out,
		"Add %s to one VM, and run 'kvmsched guest' in it.\n"
		"MAXMEM is the VM's memory plus 1G, such as 9G. If the VM has memory slots "
		"already,\n"
		"add one to those instead.\n\n"
		"The file is lost at reboot, and the VM may not start without it.\n",
		path);
	if (has_unit)
		fprintf(out,
			"Have it created at each boot, on every host that may run the VM:\n\n"
			"  systemctl enable --now kvmsched-hint@%s\n",
			basename(path));
	else
		fputs("Run this again at each boot, before the VM starts.\n", out);
	fputs("\nQEMU, whose user must own the file:\n\n  ", out);
	print_qemu_options(path, "  ", out);

	fprintf(out,
		"\n\nlibvirt, with 'virsh edit'. The domain needs a NUMA cell:\n\n"
		"  <maxMemory slots='1' unit='GiB'>MAXMEM, without the G</maxMemory>\n"
		"  <devices>\n"
		"    <memory model='nvdimm' access='shared'>\n"
		"      <source><path>%s</path><alignsize unit='MiB'>%d</alignsize></source>\n"
		"      <target><size unit='MiB'>%d</size><node>0</node></target>\n"
		"    </memory>\n"
		"  </devices>\n"
		"\nProxmox, after any args that the VM has:\n\n  qm set VMID --args \"",
		path, HINT_DEVICE_MIB, HINT_DEVICE_MIB);
	print_qemu_options(path, "    ", out);
	fputs("\"\n", out);
}

void report_hint_table(const struct hint_view *view, FILE *out)
{
	const struct hint_page *page = view->device->page;

	fprintf(out, "/dev/%s: ", view->device->name);
	if (view->live)
		fputs("live\n", out);
	else if (page->magic == HINT_MAGIC && page->version != HINT_VERSION)
		fprintf(out, "the host writes version %u, and this kvmsched reads only %d\n",
			page->version, HINT_VERSION);
	else
		fputs("no heartbeat. Is kvmsched running on the host?\n", out);

	fputs("CPU   ID STATE\n", out);
	for (unsigned int cpu = 0; cpu < MAX_CPUS; cpu++)
		if (view->device->ids[cpu] != HINT_NO_ID)
			fprintf(out, "%3u %4u %s%s\n", cpu, view->device->ids[cpu],
				states[view->states[cpu] & HINT_STATE_MASK].meaning,
				view->states[cpu] & HINT_CONTENDED ? ", while others wait" : "");
}

char *report_hint_json(const struct hint_view *view)
{
	json_t *document = new_document(), *cpus = json_array();

	for (unsigned int cpu = 0; cpu < MAX_CPUS; cpu++)
		if (view->device->ids[cpu] != HINT_NO_ID)
			cpus = append(cpus,
				      json_pack("{s:i, s:i, s:s, s:b}", "cpu", cpu, "id",
						view->device->ids[cpu], "state",
						states[view->states[cpu] & HINT_STATE_MASK].name,
						"contended", view->states[cpu] & HINT_CONTENDED));
	document = put(document, "device", pack_text(view->device->name));
	document = put(document, "live", json_boolean(view->live));
	return finish_document(put(document, "cpus", cpus));
}
