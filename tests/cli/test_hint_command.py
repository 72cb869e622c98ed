# SPDX-License-Identifier: GPL-2.0-only
"""`kvmsched hint`, in a directory of its own."""

import os
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

KVMSCHED = Path(__file__).parents[2] / "build/kvmsched"


@pytest.fixture
def state():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as path:
        yield Path(path)


def hint(state, name):
    return subprocess.run([KVMSCHED, "hint", "--state-dir", state, "--", name],
                          capture_output=True, text=True)


def test_the_file_is_private_and_the_instructions_name_it(state):
    done, file = hint(state, "web-1"), state / "hints/web-1"
    assert done.returncode == 0
    assert (file.stat().st_mode & 0o777, file.stat().st_size) == (0o600, 2 << 20)
    assert done.stdout.count(f"mem-path={file} ") == 2
    xml = done.stdout[done.stdout.index("<maxMemory"):done.stdout.index("Proxmox")]
    assert ElementTree.fromstring(f"<domain>{xml}</domain>").findtext(".//path") == str(file)


def test_a_second_run_repairs_the_label_and_keeps_the_page(state):
    file = state / "hints/web"
    hint(state, "web")
    sound = file.read_bytes()[:65536]
    file.write_bytes(bytes(65536) + b"x" * ((2 << 20) - 65536))
    assert hint(state, "web").returncode == 0
    assert file.read_bytes()[:65540] == sound + b"xxxx"

    os.truncate(file, 1 << 20)
    assert hint(state, "web").returncode == 0 and file.stat().st_size == 2 << 20


@pytest.mark.parametrize("before, after", [(0o644, 0o600), (0o666, 0o660), (0o660, 0o660)])
def test_a_blank_file_of_qemus_is_closed_to_all_but_those_meant_to_write(state, before, after):
    file = state / "hints/web"
    hint(state, "web")
    file.write_bytes(bytes(2 << 20))
    file.chmod(before)
    assert hint(state, "web").returncode == 0 and file.stat().st_mode & 0o777 == after


def test_the_unit_is_not_advised_for_a_directory_that_it_does_not_fill(state):
    advice = hint(state, "web").stdout
    assert "lost at reboot" in advice and "systemctl" not in advice


def test_a_strict_umask_does_not_shut_the_vmm_out(state):
    subprocess.run([KVMSCHED, "hint", "--state-dir", state / "new", "web"], umask=0o077, check=True)
    assert {(state / name).stat().st_mode & 0o777 for name in ("new", "new/hints")} == {0o755}


@pytest.mark.parametrize("name", ["", "../x", "a/b", ".a", "-a", "a,share=off", "a'<", "a\x1b[2J",
                                  "é", "x" * 65])
def test_a_name_that_would_need_quoting_is_refused(state, name):
    done = hint(state, name)
    assert done.returncode == 2 and "letters" in done.stderr and "\x1b" not in done.stderr
    assert not any(state.iterdir())


@pytest.mark.parametrize("place", [Path.symlink_to, Path.hardlink_to,
                                   lambda path, other: path.write_bytes(other.read_bytes())])
def test_nothing_else_is_overwritten(state, place):
    hint(state, "first")
    (state / "precious").write_text("precious")
    place(state / "hints/web", state / "precious")
    done = hint(state, "web")
    assert done.returncode == 1 and "something else has that name" in done.stderr
    assert (state / "hints/web").read_text() == "precious"


def test_only_a_tmpfs_will_do():
    done = hint("/proc", "web")
    assert done.returncode == 1 and "not on a tmpfs" in done.stderr
