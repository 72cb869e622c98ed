// SPDX-License-Identifier: GPL-2.0-only
#include "hint/file.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "hint/label.h"

static bool is_plain(const char *text, const char *punctuation)
{
	for (; *text; text++)
		if (!(isascii(*text) && isalnum(*text)) && !strchr(punctuation, *text))
			return false;
	return true;
}

bool hint_file_name_is_valid(const char *name)
{
	return *name && !strchr(".-", *name) && is_plain(name, "_.-") &&
	       strlen(name) < sizeof((struct hint_file){ 0 }.name);
}

int hint_dir_open(const char *state_dir)
{
	AUTO_CLOSE int fd = file_open_dir(AT_FDCWD, "%s/" HINT_DIR, state_dir);
	struct stat dir;

	if (fd < 0)
		return fd;
	if (fstat(fd, &dir))
		return -errno;
	return dir.st_uid != geteuid() || dir.st_mode & (S_IWGRP | S_IWOTH) ? -EPERM : TAKE_FD(fd);
}

/* Whatever the umask, a VMM that is not root must be able to reach its file. */
static int make_public_dir(int parent_fd, const char *path)
{
	if (mkdirat(parent_fd, path, 0755))
		return errno == EEXIST ? 0 : -errno;
	return fchmodat(parent_fd, path, 0755, 0) ? -errno : 0;
}

static int make_dir(const char *state_dir, char ret_path[PATH_MAX])
{
	AUTO_CLOSE int parent_fd = -1;
	struct statfs fs;

	if (make_public_dir(AT_FDCWD, state_dir) || !realpath(state_dir, ret_path))
		return -errno;
	parent_fd = file_open_dir(AT_FDCWD, "%s", state_dir);
	if (parent_fd < 0)
		return parent_fd;
	if (fstatfs(parent_fd, &fs))
		return -errno;
	if (fs.f_type != TMPFS_MAGIC)
		return -EMEDIUMTYPE;
	if (!is_plain(ret_path, "/_.-"))
		return -EILSEQ;
	return make_public_dir(parent_fd, HINT_DIR) ?: hint_dir_open(state_dir);
}

static bool has_label(int fd, const struct hint_label *label)
{
	struct hint_label found;

	return pread(fd, &found, sizeof(found), HINT_LABEL_OFFSET) == sizeof(found) &&
	       memcmp(&found, label, sizeof(found)) == 0;
}

/* QEMU makes a missing file readable by all. A group that may write is taken to be the VMM's. */
static int make_private(int fd, mode_t mode)
{
	const mode_t unwanted = S_IRWXO | (mode & S_IWGRP ? 0 : S_IRWXG);

	return mode & unwanted ? fchmod(fd, mode & ACCESSPERMS & ~unwanted) : 0;
}

/* The page is left alone, so this is harmless while a guest reads it. */
static int format(int dir_fd, const char *name)
{
	AUTO_CLOSE int fd = openat(dir_fd, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	const struct hint_label label = hint_label();
	struct stat file;

	if (fd < 0 || fstat(fd, &file))
		return errno == ELOOP ? -EEXIST : -errno;
	if (!S_ISREG(file.st_mode) || file.st_nlink != 1 ||
	    (file.st_size && file.st_size != HINT_DEVICE_SIZE && !has_label(fd, &label)))
		return -EEXIST;
	if (make_private(fd, file.st_mode))
		return errno == EPERM ? -EACCES : -errno;
	/* All of it now: on a full tmpfs, the guest's first touch of a page would stop the VM. */
	if (fallocate(fd, 0, 0, HINT_DEVICE_SIZE) ||
	    pwrite(fd, &label, sizeof(label), HINT_LABEL_OFFSET) < 0)
		return -errno;
	/* That makes the daemon look again, as a truncated file has lost the page that it pinned.
	 */
	return futimens(dir_fd, NULL) ? -errno : 0;
}

static const char *explain(int err)
{
	switch (-err) {
	case EMEDIUMTYPE:
		return "it is not on a tmpfs, and the kernel pins no page of a disk";
	case EILSEQ:
		return "its path may have only letters, digits, '_', '.' and '-'";
	case EPERM:
		return "its directory '" HINT_DIR "' is another user's, or others can write to it";
	case EEXIST:
		return "something else has that name";
	default:
		return strerror(-err);
	}
}

int hint_file_create(const char *state_dir, const char *name, char ret_path[PATH_MAX])
{
	char parent[PATH_MAX];
	AUTO_CLOSE int dir_fd = make_dir(state_dir, parent);
	int err = dir_fd < 0 ? dir_fd : format(dir_fd, name);

	if (!err && snprintf(ret_path, PATH_MAX, "%s/" HINT_DIR "/%s", parent, name) >= PATH_MAX)
		err = -ENAMETOOLONG;
	if (err)
		log_error("cannot create the hint file %s in %s: %s", name, state_dir,
			  explain(err));
	return err;
}

/* A process chooses what its descriptors are called, so the name only says which to compare. */
static bool is_hint_file(int dir_fd, int fds_fd, const char *fd_name, struct hint_file *ret)
{
	char target[PATH_MAX] = "";
	struct statx theirs;
	struct stat ours, link;
	const char *name;

	if (readlinkat(fds_fd, fd_name, target, sizeof(target) - 1) < 0 || *target != '/')
		return false;
	name = strrchr(target, '/') + 1;
	if (!hint_file_name_is_valid(name) || fstatat(dir_fd, name, &ours, AT_SYMLINK_NOFOLLOW) ||
	    !S_ISREG(ours.st_mode) ||
	    statx(fds_fd, fd_name, AT_STATX_DONT_SYNC, STATX_INO, &theirs) ||
	    theirs.stx_ino != ours.st_ino ||
	    makedev(theirs.stx_dev_major, theirs.stx_dev_minor) != ours.st_dev)
		return false;
	/* Anyone can open it with O_PATH. The link's mode says how it was opened. */
	if (fstatat(fds_fd, fd_name, &link, AT_SYMLINK_NOFOLLOW) || !(link.st_mode & S_IWUSR))
		return false;
	ret->inode = ours.st_ino;
	text_copy(ret->name, sizeof(ret->name), name);
	return true;
}

int hint_file_find(int dir_fd, int proc_fd, pid_t pid, struct hint_file *ret)
{
	AUTO_CLOSE int pid_fd = file_open_dir(proc_fd, "%d", pid);
	AUTO_CLOSEDIR DIR *fds = NULL;
	const struct dirent *entry;
	int err = pid_fd < 0 ? pid_fd : file_list_dir(pid_fd, "fd", &fds);

	if (err)
		return err;
	while ((entry = readdir(fds)))
		if (is_hint_file(dir_fd, dirfd(fds), entry->d_name, ret))
			return 0;
	*ret = (struct hint_file){ 0 };
	return 0;
}

int hint_file_map(int dir_fd, const struct hint_file *file, void **ret)
{
	AUTO_CLOSE int fd = openat(dir_fd, file->name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	struct stat opened;
	void *page;

	if (fd < 0 || fstat(fd, &opened))
		return -errno;
	if (opened.st_ino != file->inode)
		return -ENOENT;
	page = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, HINT_PAGE_OFFSET);
	if (page == MAP_FAILED)
		return -errno;
	*ret = page;
	return 0;
}
