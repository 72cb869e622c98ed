/* SPDX-License-Identifier: GPL-2.0-only */
/* Hint pages, which the kernel pins for us: by the VMM on a host, by the daemon in a guest. */
#pragma once

#include "bpf/state.h"

struct pinned_page {
	struct hint_page __uptr *page;
};

/* Since 6.13. The daemon creates it only if we have a role, and then nothing else refers to it. */
MAP(hint_pages, TASK_STORAGE, int, struct pinned_page, 0, BPF_F_NO_PREALLOC);

INLINE struct hint_page *hint_page_of(__u32 pid)
{
	struct task_struct *p = bpf_task_from_pid((__s32)pid);
	struct pinned_page *pinned;

	if (!p)
		return NULL;
	pinned = bpf_task_storage_get(&hint_pages, p, NULL, 0);
	bpf_task_release(p);
	return pinned ? pinned->page : NULL;
}
