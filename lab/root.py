# SPDX-License-Identifier: GPL-2.0-only
"""A Debian tree that is the root of hosts and guests, and the home of the guests' QEMU."""

import json
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import cache
from .archive import Archive

SUITE = "trixie"
PACKAGES = (
    "qemu-system-x86", "busybox-static", "base-files", "bash", "dash", "coreutils", "findutils",
    "grep", "sed", "mawk", "util-linux", "mount", "procps", "iproute2", "kmod", "libc-bin",
    "ncurses-base", "zstd", "pbzip2", "stress-ng", "bpftool",
    # What build/kvmsched may link.
    "libbpf1", "libelf1t64", "zlib1g", "libzstd1", "libjansson4", "libsystemd0", "libncursesw6",
    "libexpat1", "libinih1", "libmicrohttpd12t64", "libsqlite3-0",
)
UNUSED = ("usr/share/doc", "usr/share/info", "usr/share/locale", "usr/share/man")
LIBRARIES = "usr/lib/x86_64-linux-gnu"

# What the packages' own scripts would have made; none of them runs.
FILES = {
    "etc/passwd": "root:x:0:0::/tmp:/bin/bash\nnobody:x:65534:65534::/tmp:/bin/bash\n",
    "etc/group": "root:x:0:\nnogroup:x:65534:\n",
    "etc/hosts": "127.0.0.1 localhost\n",
}
LINKS = {"usr/bin/awk": "mawk", "etc/mtab": "../proc/self/mounts"}


@dataclass(frozen=True)
class Root:
    tree: Path
    versions: dict[str, str]

    def command(self, program: str) -> list[str]:
        """Returns the words that run a program of the tree here, whatever our own libc is."""
        libraries = self.tree / LIBRARIES
        return [str(libraries / "ld-linux-x86-64.so.2"), "--library-path", str(libraries),
                str(self.tree / program)]

    def firmware_args(self) -> list[str]:
        return ["-L", f"{self.tree}/usr/share/qemu", "-L", f"{self.tree}/usr/share/seabios"]

    def qemu(self) -> list[str]:
        return [cache.find_tool("env"), f"QEMU_MODULE_DIR={self.tree / LIBRARIES}/qemu",
                *self.command("usr/bin/qemu-system-x86_64"), *self.firmware_args()]


def _unpack(entry: Path, archive: Archive, packages: Sequence[str],
            present: Collection[str] = ()) -> None:
    versions = archive.unpack([name for name in archive.closure(packages) if name not in present],
                              entry / "tree")
    (entry / "versions.json").write_text(json.dumps(versions, indent=1))
    for name in UNUSED:
        shutil.rmtree(entry / "tree" / name, ignore_errors=True)


def _fill(entry: Path, architecture: str, packages: Sequence[str]) -> None:
    tree = entry / "tree"
    _unpack(entry, Archive(SUITE, architecture=architecture), packages)
    (tree / "usr/local/bin").mkdir(parents=True, exist_ok=True)
    for name, text in FILES.items():
        (tree / name).write_text(text)
    for name, target in LINKS.items():
        (tree / name).symlink_to(target)


def _open(entry: Path) -> Root:
    return Root(entry / "tree", json.loads((entry / "versions.json").read_text()))


def fetch(architecture: str = "amd64") -> Root:
    packages = [name for name in PACKAGES if architecture == "amd64" or "x86" not in name]
    return _open(cache.entry(f"root-{cache.key(SUITE, tuple(packages), UNUSED, FILES, LINKS)}",
                             lambda entry: _fill(entry, architecture, packages)))


def arm_emulator() -> Root:
    """A backport, since QEMU 10.0 never traps WFE, and so no spin would reach KVM."""
    def fill(entry: Path) -> None:
        archive = Archive(SUITE, f"{SUITE}-backports")
        wanted = archive.closure(["--target-release", f"{SUITE}-backports", "qemu-system-arm"])
        archive.unpack(["--target-release", f"{SUITE}-backports", *wanted], entry / "tree")

    return Root(cache.entry(f"arm-emulator-{SUITE}", fill) / "tree", {})


def layer(packages: Sequence[str]) -> Root:
    """Further packages, with whatever they need that the root lacks, for Machine.layers."""
    present = fetch().versions
    return _open(cache.entry(f"layer-{cache.key(present, packages)}",
                             lambda entry: _unpack(entry, Archive(SUITE), [*PACKAGES, *packages],
                                                   present)))
