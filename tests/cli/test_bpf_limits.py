# SPDX-License-Identifier: GPL-2.0-only
"""The BPF programs' calls stay within what the oldest supported verifier allows."""

import functools
import re
import subprocess

import pytest

from lab.image import BUILD

MAX_FRAMES, MAX_STACK = 8, 512
FRAME_ALIGNMENT = 16


def functions_of(path):
    """The stack and the callees of each."""
    strip = re.search(r"LLVM_STRIP \?= (.*)", (BUILD / "config.mk").read_text())[1]
    listing = subprocess.check_output([strip.replace("strip", "objdump"), "-dr", path], text=True)
    _, *parts = re.split(r"^[0-9a-f]+ <(?!LBB)(\w+)>:", listing, flags=re.MULTILINE)
    return {name: (max((int(offset, 0) for offset in re.findall(
                        r"(?:r10 - |= r10\n.*\+= -)(\w+)", body)), default=0),
                   set(re.findall(r"R_BPF_64_32\s+(\w+)", body)))
            for name, body in zip(parts[::2], parts[1::2])}


@pytest.mark.parametrize("program", ["sched", "probes"])
def test_no_chain_of_calls_is_too_deep(program):
    functions = functions_of(BUILD / f"bpf/{program}.bpf.o")

    @functools.cache
    def deepest(name, cost):
        stack, callees = functions[name]
        return cost(stack) + max((deepest(callee, cost) for callee in callees & functions.keys()),
                                 default=0)

    def rounded(stack):
        return -(-max(stack, 1) // FRAME_ALIGNMENT) * FRAME_ALIGNMENT

    assert 2 < max(deepest(name, lambda stack: 1) for name in functions) <= MAX_FRAMES
    assert 100 < max(deepest(name, rounded) for name in functions) <= MAX_STACK
