// SPDX-License-Identifier: GPL-2.0-only
#include "base/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/text.h"

#define MAX_OUTPUT (16 << 20)

/* Writes fail once it is full. On a host that runs out of memory, a VM would be killed. */
static int open_output(void)
{
	AUTO_CLOSE int fd = memfd_create("output", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || ftruncate(fd, MAX_OUTPUT) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK))
		return -1;
	return TAKE_FD(fd);
}

static void read_tail(int fd, char *output, size_t size)
{
	const off_t end = lseek(fd, 0, SEEK_CUR), room = (off_t)size - 1;
	const off_t start = end > room ? end - room : 0;
	const ssize_t length = pread(fd, output, end - start, start);

	output[length > 0 ? length : 0] = '\0';
	if (end > MAX_OUTPUT - getpagesize())
		text_copy(output, size, "(too much output)\n");
}

int child_fork(struct child *child, int captured)
{
	AUTO_CLOSE int output_fd = open_output();
	AUTO_CLOSE int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	const pid_t parent = getpid(), pid = output_fd < 0 || null_fd < 0 ? -1 : fork();

	if (pid < 0)
		return -errno;
	/* On both sides, since either may run first. */
	setpgid(pid, pid);
	if (pid) {
		*child = (struct child){ pid, TAKE_FD(output_fd) };
		return 1;
	}
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != parent || dup2(null_fd, STDIN_FILENO) < 0 ||
	    dup2(null_fd, STDOUT_FILENO) < 0 || dup2(output_fd, captured) < 0)
		_exit(EXIT_FAILURE);
	return 0;
}

/* It is left unreaped, so that its id cannot be reused before child_finish() signals it. */
bool child_has_ended(const struct child *child)
{
	siginfo_t info = { 0 };

	return waitid(P_PID, child->pid, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid;
}

int child_finish(struct child *child, int signal_number, char *output, size_t size)
{
	AUTO_CLOSE int fd = child->output_fd;
	const pid_t pid = TAKE(*child).pid;
	int status = W_EXITCODE(EXIT_FAILURE, 0);

	kill(-pid, signal_number);
	kill(-pid, SIGCONT);
	waitpid(pid, &status, 0);
	read_tail(fd, output, size);
	return status;
}
