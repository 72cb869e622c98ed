// SPDX-License-Identifier: GPL-2.0-only
/*
 * Counts the kernel's BPF maps, programs and links, and the entries of each hash map, as NAME=N.
 * bpftool would take seconds on an emulated CPU.
 */
#include <err.h>
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_KEY_BYTES 512

static int bpf(enum bpf_cmd command, union bpf_attr *attr)
{
	return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
}

/* 0 after the last. */
static uint32_t next_id(enum bpf_cmd command, uint32_t id)
{
	union bpf_attr attr = { 0 };

	attr.start_id = id;
	return bpf(command, &attr) ? 0 : attr.next_id;
}

static void count_objects(const char *name, enum bpf_cmd command)
{
	unsigned int count = 0;

	for (uint32_t id = 0; (id = next_id(command, id));)
		count++;
	printf("%s=%u\n", name, count);
}

static unsigned int count_entries(int fd)
{
	static char key[MAX_KEY_BYTES];
	union bpf_attr attr = { 0 };
	unsigned int count = 0;

	attr.map_fd = fd;
	attr.next_key = (uintptr_t)key;
	for (; !bpf(BPF_MAP_GET_NEXT_KEY, &attr); attr.key = attr.next_key)
		count++;
	return count;
}

static void describe_map(uint32_t id)
{
	union bpf_attr by_id = { 0 }, query = { 0 };
	struct bpf_map_info info = { 0 };
	int fd;

	by_id.map_id = id;
	fd = bpf(BPF_MAP_GET_FD_BY_ID, &by_id);
	if (fd < 0)
		return; /* It has just been freed. */
	query.info.bpf_fd = fd;
	query.info.info_len = sizeof(info);
	query.info.info = (uintptr_t)&info;
	if (bpf(BPF_OBJ_GET_INFO_BY_FD, &query))
		err(EXIT_FAILURE, "map %u", id);
	if (info.type == BPF_MAP_TYPE_HASH && info.key_size <= MAX_KEY_BYTES)
		printf("entries.%s=%u\n", info.name, count_entries(fd));
	close(fd);
}

int main(void)
{
	count_objects("bpf.maps", BPF_MAP_GET_NEXT_ID);
	count_objects("bpf.programs", BPF_PROG_GET_NEXT_ID);
	count_objects("bpf.links", BPF_LINK_GET_NEXT_ID);
	for (uint32_t id = 0; (id = next_id(BPF_MAP_GET_NEXT_ID, id));)
		describe_map(id);
	return EXIT_SUCCESS;
}
