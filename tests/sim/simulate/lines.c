// SPDX-License-Identifier: GPL-2.0-only
/*
 * Compiled with -fsanitize=thread, the core calls a function before each load and store. These
 * stand in for that sanitizer's library, so the core needs no marks, and no access is missed.
 *
 * A CPU holds a line from its first access until another CPU writes to it. Caches never fill up.
 */
#include "lines.h"

#include <string.h>

#include "parts.h"
#include "report/pack.h"

#define LINE_BYTES 64

/* An array in struct sim, and the part of each element that is the core's. */
#define REGION(name, array, core) \
	{ name, offsetof(struct sim, array), sizeof(sim->array), sizeof(*sim->array), sizeof(core) }

static const struct region {
	const char *name;
	size_t offset, size, stride, used;
} regions[] = {
	REGION("task", threads, struct task),
	REGION("cpu", core_cpus, struct cpu),
	REGION("idle_set", idle_sets, struct idle_set),
	REGION("domain", domains, struct domain),
	REGION("plan", plans, struct plan),
	REGION("group", core_groups, struct group),
	REGION("vm", vms, struct vm),
	REGION("vcpu", vcpus, struct vcpu),
	REGION("bucket", buckets, struct bucket),
	{ "host", offsetof(struct sim, host), sizeof(struct host), sizeof(struct host),
	  sizeof(struct host) },
};

#define NR_REGIONS (sizeof(regions) / sizeof(*regions))

static struct line {
	__u16 holder; /* the first, plus one */
	bool has_others, spans_caches;
} lines[sizeof(struct sim) / LINE_BYTES];

static struct {
	__u64 all, across_caches;
} counts[NR_REGIONS];

static bool has_seen_access;

static void touch(struct line *line, size_t region, bool writes)
{
	const unsigned int cpu = sim->context.cpu;

	if (line->holder && line->holder != cpu + 1) {
		line->has_others = true;
		line->spans_caches |=
			sim->cpus[line->holder - 1].place.cache != sim->cpus[cpu].place.cache;
	}
	if (writes) {
		counts[region].all += line->has_others;
		counts[region].across_caches += line->spans_caches;
	}
	if (writes || !line->holder)
		*line = (struct line){ .holder = cpu + 1 };
}

static void note_access(const void *address, size_t size, bool writes)
{
	const size_t offset = (uintptr_t)address - (uintptr_t)sim;

	has_seen_access = true;
	for (size_t i = 0; offset < sizeof(*sim) && i < NR_REGIONS; i++) {
		const size_t within = offset - regions[i].offset;

		if (within >= regions[i].size)
			continue;
		for (size_t line = offset / LINE_BYTES;
		     within % regions[i].stride < regions[i].used &&
		     line * LINE_BYTES < offset + size;
		     line++)
			touch(&lines[line], i, writes);
		return;
	}
}

void lines_forget(void)
{
	memset(counts, 0, sizeof(counts));
}

json_t *lines_pack(void)
{
	json_t *object = has_seen_access ? json_object() : json_null();

	for (size_t i = 0; has_seen_access && i < NR_REGIONS; i++)
		object = put(object, regions[i].name,
			     json_pack("{s:o, s:o}", "all", pack_u64(counts[i].all),
				       "across_caches", pack_u64(counts[i].across_caches)));
	return object;
}

/* The compiler's calls. No header declares them. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define HOOK(name, size, writes)                      \
	void __tsan_##name##size(const void *address) \
	{                                             \
		note_access(address, size, writes);   \
	}
#define HOOKS(size)                       \
	HOOK(read, size, false)           \
	HOOK(write, size, true)           \
	HOOK(unaligned_read, size, false) \
	HOOK(unaligned_write, size, true)

HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)

void *__tsan_memcpy(void *to, const void *from, size_t size)
{
	note_access(from, size, false);
	note_access(to, size, true);
	return memmove(to, from, size);
}

void *__tsan_memmove(void *to, const void *from, size_t size)
{
	return __tsan_memcpy(to, from, size);
}

void *__tsan_memset(void *to, int byte, size_t size)
{
	note_access(to, size, true);
	return memset(to, byte, size);
}

void __tsan_init(void)
{
}
