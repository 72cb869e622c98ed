/* SPDX-License-Identifier: GPL-2.0-only */
/* Variables that release their resource when they go out of scope. Always initialise them. */
#pragma once

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

/* Calls release(&variable). */
#define AUTO(release) __attribute__((cleanup(release)))

#define AUTO_FREE AUTO(cleanup_free)
#define AUTO_CLOSE AUTO(cleanup_close)
#define AUTO_CLOSEDIR AUTO(cleanup_closedir)

/* Hands a resource on, and leaves the variable with nothing to release. */
#define TAKE(variable) TAKE_AND_LEAVE(variable, (typeof(variable)){ 0 })
#define TAKE_FD(variable) TAKE_AND_LEAVE(variable, -1)

#define TAKE_AND_LEAVE(variable, nothing)            \
	({                                           \
		typeof(variable) taken = (variable); \
		(variable) = (nothing);              \
		taken;                               \
	})

static inline void cleanup_free(void *pointer)
{
	free(*(void **)pointer);
}

static inline void cleanup_close(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

static inline void cleanup_closedir(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}
