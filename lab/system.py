# SPDX-License-Identifier: GPL-2.0-only
"""A writable Debian that boots under systemd, with dpkg and, on Debian 13, libvirt and rpm."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from . import cache
from .archive import Archive
from .machine import Machine
from .report import LabError, progress

BASE = (
    "base-files", "base-passwd", "bash", "dash", "coreutils", "diffutils", "findutils", "grep",
    "gzip", "sed", "tar", "util-linux", "mount", "procps", "kmod", "libc-bin", "dpkg", "perl-base",
    "init-system-helpers", "systemd",
    # What the package may depend on.
    "libbpf1", "libexpat1", "libjansson4", "libncursesw6", "libinih1", "libsqlite3-0",
)
PACKAGES = {
    "bookworm": (*BASE, "libmicrohttpd12"),
    "trixie": (*BASE, "libmicrohttpd12t64", "dbus", "systemd-container", "qemu-system-x86",
               "libvirt-daemon", "libvirt-daemon-driver-qemu", "libvirt-clients", "rpm"),
}
UNUSED = ("usr/share/doc/*", "usr/share/locale/*", "usr/share/man/*/*",
          "usr/bin/qemu-system-i386",  # libvirt would spend many seconds on probing it.
          "var/run", "var/lock")  # systemd makes them links.

AGENT_UNIT = """\
[Unit]
After=multi-user.target

[Service]
Environment=HOME=/root
ExecStart=sh -c 'exec agent <>$$(echo /dev/vport*p1) >&0'
# These make systemd enable the controllers that the lab's own cgroups need.
AllowedCPUs=0
CPUWeight=100
"""
UNITS = "etc/systemd/system"
# No package's scripts run. At boot, systemd makes the users and directories that it needs itself.
FILES = {
    "etc/machine-id": "6b766d73636865646b766d7363686564\n",
    "etc/hosts": "127.0.0.1 localhost host\n",
    "var/lib/dpkg/info/format": "1\n",
    f"{UNITS}/agent.service": AGENT_UNIT,
    f"{UNITS}/multi-user.target.d/lab.conf": "[Unit]\nWants=agent.service\n",
}
DIRECTORIES = ("usr/local/bin", "usr/lib/modules", f"{UNITS}/machine.slice.d")
MASKED = ("getty.target", "timers.target", "ldconfig.service", "systemd-logind.service",
          "systemd-firstboot.service", "systemd-journal-catalog-update.service",
          "systemd-random-seed.service", "systemd-binfmt.service", "modprobe@drm.service")


def _unpack(deb: Path, tree: Path) -> None:
    """Enters the package in dpkg's database too, so that dependencies and removals are real."""
    names = cache.run_tool("dpkg-deb", "--vextract", deb, tree).splitlines()
    name, architecture, multiarch = cache.run_tool(
        "dpkg-deb", "--show", "--showformat=${Package} ${Architecture} =${Multi-Arch}", deb).split()
    if multiarch == "=same":
        name += f":{architecture}"
    (tree / f"var/lib/dpkg/info/{name}.list").write_text(
        "".join(f"{path[1:].rstrip('/') or '/.'}\n" for path in names))
    control = cache.run_tool("dpkg-deb", "--field", deb)
    with open(tree / "var/lib/dpkg/status", "a") as status:
        status.write(f"{control}Status: install ok installed\n\n")


def _merge_usr(tree: Path) -> None:
    """Debian 12's packages leave this to the installer."""
    for name in ("bin", "sbin", "lib", "lib64"):
        if not (tree / name).is_symlink():
            cache.run_tool("cp", "-aln", tree / name, tree / "usr")
            shutil.rmtree(tree / name)
            (tree / name).symlink_to(f"usr/{name}")


def _fill(entry: Path, suite: str) -> None:
    tree = entry / "tree"
    for folder in [*map(Path, DIRECTORIES), *(Path(name).parent for name in FILES)]:
        (tree / folder).mkdir(parents=True, exist_ok=True)
    archive = Archive(suite)
    with archive.download(archive.closure(PACKAGES[suite])) as debs:
        for deb in debs:
            _unpack(deb, tree)
    _merge_usr(tree)
    cache.run_tool("rm", "-rf", *(path for pattern in UNUSED for path in tree.glob(pattern)))
    for name, text in FILES.items():
        (tree / name).write_text(text)
    for name in ("passwd", "group"):
        shutil.copy(tree / f"usr/share/base-passwd/{name}.master", tree / "etc" / name)
    for name in MASKED:
        (tree / UNITS / name).symlink_to("/dev/null")
    progress(f"making the disk of {suite}")
    # systemd distrusts directories that are not root's.
    cache.run_tool("fakeroot", cache.find_tool("mke2fs"), "-q", "-t", "ext4", "-O",
                   "^has_journal,^metadata_csum", "-d", tree, entry / "root.img", "2G")
    shutil.rmtree(tree)


def fetch(suite: str) -> Path:
    if suite not in PACKAGES:
        raise LabError(f"the lab has no system '{suite}': choose from {', '.join(PACKAGES)}")
    key = cache.key(PACKAGES[suite], UNUSED, FILES, DIRECTORIES, MASKED)
    return cache.entry(f"system-{suite}-{key}", lambda entry: _fill(entry, suite)) / "root.img"


@dataclass(frozen=True)
class SystemMachine(Machine):
    """It starts without kvmsched, and forgets every change when it ends."""

    suite: str = "trixie"
    cmdline: str = "lab_system=/dev/vdc systemd.unit=multi-user.target"

    def qemu_args(self) -> list[str]:
        # In a high slot, so that it comes after the two disks of every host.
        return [*super().qemu_args(),
                "-drive", f"id=system,if=none,format=raw,snapshot=on,file={fetch(self.suite)}",
                "-device", "virtio-blk-pci,drive=system,addr=0x10"]
