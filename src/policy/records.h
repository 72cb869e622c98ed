/* SPDX-License-Identifier: GPL-2.0-only */
/* What the BPF scheduler keeps that the daemon reads or writes. */
#pragma once

#include "policy/bitmap.h"
#include "policy/contest.h"
#include "policy/counters.h"
#include "policy/hint.h"
#include "policy/ipi.h"
#include "policy/nearby.h"
#include "policy/quota.h"
#include "policy/scatter.h"
#include "policy/terms.h"

/*
 * Where a vCPU is about to poll. Linux 7.3 on x86 accepts a probe on kvm_vcpu_halt(), and never
 * runs it.
 */
#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#define HALT_HOOK "kvm_emulate_halt"
#else
#define HALT_HOOK "kvm_vcpu_halt"
#endif

/* Fixed at load, so the verifier drops the code of a mechanism that is off. */
struct settings {
	__u64 tick_ns;
	__u32 mechanisms;
	struct terms terms; /* of a VM that has none of its own */
	__u32 nr_cpus;	    /* online */
	__u32 nr_cpu_ids;   /* the highest online CPU's number, plus one */
	__u8 hint_role;
	bool has_nodes;	 /* more than one with CPUs */
	bool sets_speed; /* the host scales its clocks */
	__u8 padding[5];
	__u16 cpu_of_rank[MAX_CPUS];
	struct place places[MAX_CPUS];
};

struct exit_record {
	__s64 code;
	__u32 kind; /* 0 until the rest is valid */
	__u32 padding;
	char reason[128];
	char message[1024];
	char dump[32768];
};

/* Keyed by the address of its struct kvm. */
struct vm {
	__u64 usage;
	__u64 contact; /* see cosched.h */
	struct window window;
	__u64 born_at; /* tells it from an earlier VM at the same address */
	__u64 mm;
	__u32 pid;
	__u32 nr_vcpus;
	__u32 nr_waiting;
	__u32 id_limit; /* above every vCPU id */
	__u64 hint_due;
	__u32 hint_cursor;
	__u32 heartbeat;
	struct vm_counters counters;
	__u64 waiting[BITMAP_WORDS(MAX_VCPU_IDS)];
	struct seats seats;
};

struct vcpu_key {
	__u64 vm;
	__u64 id;
};

struct vcpu {
	__u32 tid;
	__u32 index;
	__u64 boosts;
	__u64 spins;
	struct ipi_record ipi;
};

/* In a guest. */
struct hint_reader {
	struct hint_pulse pulse;
	__u32 pid; /* that holds the page */
	struct hint_key keys[MAX_CPUS];
	__u32 padding;
};

struct quota_record {
	__u64 cgroup_id;
	struct bucket bucket;
};
