// SPDX-License-Identifier: GPL-2.0-only
#include "base/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"

int child_fork(struct child *child, int captured)
{
	AUTO_CLOSE int output_fd = memfd_create("output", MFD_CLOEXEC);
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
	off_t excess;
	ssize_t length;

	kill(-pid, signal_number);
	kill(-pid, SIGCONT);
	waitpid(pid, &status, 0);
	excess = lseek(fd, 0, SEEK_END) - (off_t)(size - 1);
	length = pread(fd, output, size - 1, excess > 0 ? excess : 0);
	output[length > 0 ? length : 0] = '\0';
	return status;
}
