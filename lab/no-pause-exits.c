// SPDX-License-Identifier: GPL-2.0-only
/*
 * Preloaded into a VMM, switches pause-loop exits off for its VM. KVM's module parameters would
 * need a reload, and QEMU's cpu-pm=on switches halt exits off too.
 */
#include <err.h>
#include <linux/kvm.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int ioctl(int fd, unsigned long request, ...)
{
	const struct kvm_enable_cap cap = { .cap = KVM_CAP_X86_DISABLE_EXITS,
					    .args = { KVM_X86_DISABLE_EXITS_PAUSE } };
	va_list arguments;
	long result;

	va_start(arguments, request);
	result = syscall(SYS_ioctl, fd, request, va_arg(arguments, void *));
	va_end(arguments);
	if (request == KVM_CREATE_VM && result >= 0 &&
	    syscall(SYS_ioctl, result, KVM_ENABLE_CAP, &cap))
		err(EXIT_FAILURE, "cannot switch pause-loop exits off");
	return (int)result;
}
