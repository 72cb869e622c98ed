# SPDX-License-Identifier: GPL-2.0-only
"""The kernel's example schedulers, built from Debian's source into the lab's cache."""

import os
import shutil
from pathlib import Path

from lab import Machine, cache, kernel, root
from lab.archive import Archive
from lab.report import progress

NAMES = ("scx_simple", "scx_flatcg")
# Of the source, what their build reads.
NEEDED = ("tools", "scripts", "kernel/bpf", "include", "Makefile")


def _build(entry: Path, series: str, vmlinux: Path) -> None:
    package, unpacked = f"linux-source-{series}", entry / "unpacked"
    Archive(root.SUITE, f"{root.SUITE}-backports").unpack([package], unpacked)
    progress(f"building {' and '.join(NAMES)} from {package}")
    cache.run_tool("tar", "-xf", unpacked / f"usr/src/{package}.tar.xz", "-C", unpacked,
                   *(f"{package}/{name}" for name in NEEDED))
    source = unpacked / package / "tools/sched_ext"
    cache.run_tool("make", f"-j{os.cpu_count()}", f"LLVM={os.environ.get('LLVM', '-19')}",
                   f"VMLINUX_BTF={vmlinux}", *NAMES, cwd=source)
    programs = entry / "tree/usr/local/sbin"
    programs.mkdir(parents=True)
    for name in NAMES:
        shutil.copy(source / "build/bin" / name, programs)
    shutil.rmtree(unpacked)


def layer(series: str = Machine.kernel) -> Path:
    """For Machine.layers."""
    linux = kernel.fetch(root.fetch(), series)
    return cache.entry(f"examples-{linux.release}",
                       lambda entry: _build(entry, series, linux.tree / "boot/vmlinux")) / "tree"
