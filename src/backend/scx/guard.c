// SPDX-License-Identifier: GPL-2.0-only
#include "backend/scx/guard.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "backend/scx/bypass.h"
#include "backend/scx/complaints.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "host/traits.h"

#include "guard.skel.h"

static struct guard_bpf *skel;
static enum guard loaded_for;

static bool is_hook_of(const struct bpf_program *program, const struct scx_guard *guard)
{
	const struct kernel_traits traits = kernel_traits(guard->root);
	const char *name = bpf_program__name(program);

	if (program == skel->progs.lsm_holds)
		return guard->kind == GUARD_LSM;
	if (program == skel->progs.call_holds_ia32 && !traits.runs_ia32_programs)
		return false;
	return text_after(name, "call_") && traits.can_hold_prctl &&
	       (guard->kind == GUARD_CALL || guard->kind == GUARD_UNSOUND);
}

static int load(const struct scx_guard *guard)
{
	struct bpf_program *program;
	int err;

	guard_bpf__destroy(skel);
	skel = guard_bpf__open();
	if (!skel)
		return -errno;
	bpf_object__for_each_program(program, skel->obj)
		bpf_program__set_autoload(program, program == skel->progs.cookies_exist ||
							   is_hook_of(program, guard));
	err = guard_bpf__load(skel);
	if (err)
		guard_bpf__destroy(TAKE(skel));
	loaded_for = guard->kind;
	return err;
}

static int attach_hooks(struct scx_guard *guard)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, skel->obj) {
		struct bpf_link *link;

		if (!is_hook_of(program, guard))
			continue;
		link = bpf_program__attach(program);
		if (!link)
			return -errno;
		guard->links[guard->nr_links++] = link;
	}
	return 0;
}

int scx_guard_attach(struct scx_guard *guard, const struct backend_settings *settings)
{
	int err;

	*guard = (struct scx_guard){ .kind = settings->guard,
				     .root = settings->root,
				     .state_dir = settings->state_dir };
	if (guard->kind == GUARD_NEEDLESS)
		return 0;
	scx_forget_refusal();
	err = skel && loaded_for == guard->kind ? 0 : load(guard);
	if (!err && scx_guard_sees_cookies())
		return -EAGAIN;
	err = err ?: attach_hooks(guard);
	if (err) {
		log_error("cannot guard against core scheduling, which hangs this kernel: %s",
			  scx_refusal(err));
		return err;
	}
	if (guard->kind == GUARD_MOVES)
		return bypass_balancer_stop(guard->root, guard->state_dir, &guard->ready_ms);
	return 0;
}

int scx_guard_presence_fd(void)
{
	return bpf_map__fd(skel->maps.presence);
}

void scx_guard_await(const struct scx_guard *guard)
{
	while (clock_ms_until(guard->ready_ms))
		poll(NULL, 0, clock_ms_until(guard->ready_ms));
}

/* The kernel releases a dead process's files from the highest descriptor down, one at a time. */
int scx_guard_outlast(struct scx_guard *guard, const struct bpf_link *scheduler)
{
	int highest_fd = 0;

	for (unsigned int i = 0; i < guard->nr_links; i++)
		highest_fd = (int)greater(highest_fd, bpf_link__fd(guard->links[i]));
	if (highest_fd)
		guard->scheduler_fd =
			fcntl(bpf_link__fd(scheduler), F_DUPFD_CLOEXEC, highest_fd + 1);
	return guard->scheduler_fd < 0 ? log_errno("keep the guard behind the scheduler") : 0;
}

/* The preemption mode may have been misread, as where neither debugfs nor /boot tells of it. */
int scx_guard_check(const struct scx_guard *guard)
{
	struct bpf_prog_info info = { 0 };
	__u32 size = sizeof(info);

	if (guard->kind != GUARD_CALL ||
	    bpf_prog_get_info_by_fd(bpf_program__fd(skel->progs.call_refuses), &info, &size) ||
	    !info.recursion_misses)
		return 0;
	log_error(
		"the kernel has skipped the guard against core scheduling, so it preempts its own "
		"code. Boot with preempt=voluntary.");
	return -EOPNOTSUPP;
}

static void log_refusals(void)
{
	const unsigned long long nr_refused = TAKE(skel->data->nr_refused);

	if (nr_refused)
		log_warning(
			"%llu calls for a core scheduling cookie failed with EAGAIN, the last from "
			"pid %u: more came at once than could be held until the scheduler had "
			"gone. "
			"Another try will succeed.",
			nr_refused, skel->data->last_refused);
}

void scx_guard_let_go(struct scx_guard *guard)
{
	if (guard->scheduler_fd > 0)
		close(TAKE(guard->scheduler_fd));
}

void scx_guard_detach(struct scx_guard *guard)
{
	for (unsigned int i = 0; i < guard->nr_links; i++)
		bpf_link__destroy(guard->links[i]);
	if (guard->nr_links)
		log_refusals();
	if (guard->kind == GUARD_MOVES)
		bypass_balancer_restore(guard->root, guard->state_dir);
}

bool scx_guard_sees_cookies(void)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);

	return skel && !bpf_prog_test_run_opts(bpf_program__fd(skel->progs.cookies_exist), &run) &&
	       run.retval;
}
