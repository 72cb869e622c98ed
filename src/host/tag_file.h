/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading a manager's file, which unlike the kernel's may be of any kind and any size. */
#pragma once

#include <stddef.h>

#include "base/log.h"

/*
 * As file_read(), for a formatted path. A link gives -ELOOP, anything else that is no regular file
 * -EINVAL, and a file of more than TAGS_MAX_FILE_SIZE -EFBIG.
 */
int tag_file_read(int dir_fd, char **ret, size_t *ret_size, const char *format, ...) PRINTF_LIKE(4);
