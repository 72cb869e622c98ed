# SPDX-License-Identifier: GPL-2.0-only
"""doctor's exit code, on trees of files."""

import json
import subprocess
from pathlib import Path

KVMSCHED = Path(__file__).parents[2] / "build/kvmsched"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def add_vm(root, pid, schedstat):
    """One of Proxmox's, with an idle vCPU."""
    process, scope = root / f"proc/{pid}", f"/qemu.slice/{pid}.scope"
    write(root / "sys/devices/system/cpu/online", "0-3")
    write(root / f"sys/fs/cgroup{scope}/cpu.weight", 100)
    write(process / "cmdline", f"kvm\0-id\0{pid}\0-name\0vm{pid}\0")
    (process / "fd").mkdir()
    (process / "fd/9").symlink_to("anon_inode:kvm-vm")
    (process / "fd/10").symlink_to("anon_inode:kvm-vcpu:0")
    fields = " ".join(str({3: "S", 20: 2, 22: 100}.get(n, 0)) for n in range(3, 53))
    for folder, tid, name in ((process, pid, "kvm"), (process / f"task/{pid}", pid, "kvm"),
                              (process / f"task/{pid + 1}", pid + 1, "CPU 0/KVM")):
        for file, text in (("comm", name), ("stat", f"{tid} ({name}) {fields}"),
                           ("schedstat", schedstat), ("cgroup", f"0::{scope}"),
                           ("status", "Cpus_allowed_list:\t0-3")):
            write(folder / file, text)


def doctor(root, *options):
    return subprocess.run([KVMSCHED, "doctor", "--json", "--interval=100ms", "--root", root,
                           *options], capture_output=True, text=True, timeout=60)


def test_a_run_that_measures_nothing_is_no_all_clear(tmp_path):
    add_vm(tmp_path, 100, "0 0 0")
    done = doctor(tmp_path)
    assert done.returncode == 1 and "contended" not in json.loads(done.stdout)["checked"]

    add_vm(tmp_path, 200, "1 1 1")
    done = doctor(tmp_path)
    assert done.returncode == 0 and "cannot be measured" in json.loads(done.stdout)["summary"]
    assert doctor(tmp_path, "--vm", "vm100").returncode == 1


STALL = r"""
#define _GNU_SOURCE
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int openat(int dir, const char *path, int flags)
{
    while (strstr(path, "etc/pve"))
        pause();
    return syscall(SYS_openat, dir, path, flags, 0);
}
int openat64(int, const char *, int) __attribute__((alias("openat")));
"""


def test_a_stalled_cluster_file_system_does_not_hang_it(tmp_path, monkeypatch):
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", tmp_path / "stall.so", "-"], input=STALL,
                   text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "stall.so"))
    for pid in (100, 200, 300):
        add_vm(tmp_path, pid, "1 1 1")
    write(tmp_path / "conf", "[tag batch]\nignore = contended")
    done = doctor(tmp_path, "--config", tmp_path / "conf")
    assert json.loads(done.stdout)["vms"] == 3 and done.stderr.count("tags could not be read") == 1
