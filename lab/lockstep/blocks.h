/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finds translated blocks, in place of QEMU's jump cache. That is emptied with each TLB flush, and
 * so several times for each exit of a guest. An entry here outlives a flush, and is then checked
 * against the physical address.
 */
#pragma once

#include "accel/tcg/tb-context.h"
#include "exec/exec-all.h"
#include "exec/lockstep.h"

#define NR_RECENT_BLOCKS (1 << 14)

struct recent_block {
	TranslationBlock *block;
	uint64_t pc;
	uint64_t mapping;	 /* In which it was last seen at that pc. */
	unsigned int generation; /* Of all blocks: QEMU now and then frees them together. */
};

typedef TranslationBlock *search_fn(CPUState *cpu, vaddr pc, uint64_t cs_base, uint32_t flags,
				    uint32_t cflags);

static inline bool block_fits(const TranslationBlock *block, uint64_t cs_base, uint32_t flags,
			      uint32_t cflags)
{
	return block->cs_base == cs_base && block->flags == flags && tb_cflags(block) == cflags;
}

static inline TranslationBlock *find_block(search_fn *search, CPUState *cpu, vaddr pc,
					   uint64_t cs_base, uint32_t flags, uint32_t cflags)
{
	static __thread struct recent_block *recents;
	const uint64_t mapping = lockstep_mapping(cpu);
	struct recent_block *recent;

	if (unlikely(!recents))
		recents = g_new0(struct recent_block, NR_RECENT_BLOCKS);
	recent = &recents[(pc ^ pc >> 14 ^ flags >> 8) % NR_RECENT_BLOCKS];
	if (likely(recent->pc == pc && recent->block)) {
		TranslationBlock *block = recent->block;

		if (recent->mapping == mapping && block_fits(block, cs_base, flags, cflags))
			return block;
		if (recent->generation == qatomic_read(&tb_ctx.tb_flush_count) &&
		    block_fits(block, cs_base, flags, cflags) && tb_page_addr1(block) == -1 &&
		    tb_page_addr0(block) == get_page_addr_code(cpu_env(cpu), pc)) {
			recent->mapping = mapping;
			return block;
		}
	}
	*recent = (struct recent_block){ search(cpu, pc, cs_base, flags, cflags), pc, mapping,
					 qatomic_read(&tb_ctx.tb_flush_count) };
	return recent->block;
}
