# SPDX-License-Identifier: GPL-2.0-only
"""The finished program on this machine, reading a tree of files that describes VMs."""

import json
import os
import re
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from bench.crowd import write_tree
from lab import prometheus
from lab.wait import REAL_TIME

TOP = Path(__file__).parents[2]
KVMSCHED = TOP / "build/kvmsched"
NAMES = ["web", "web", '\033]0;x\a"\\\n', "数据库" * 20, "starved"]
RED = "\033[31m"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    root = tmp_path_factory.mktemp("host")
    write_tree(root, NAMES)
    return ["--root", str(root), "--state-dir", "/nonexistent"]


def run(*args, **options):
    return subprocess.run(args, capture_output=True, text=True, timeout=60, **options)


def test_top_for_scripts(host):
    text = run(KVMSCHED, "top", "--once", "--interval=100ms", *host).stdout
    assert text.splitlines()[5].endswith(" starved") and "\033" not in text
    lines = run(KVMSCHED, "top", "--json", "--count=2", "--interval=100ms", *host).stdout
    _, vms = (json.loads(line)["vms"] for line in lines.splitlines())
    assert [round(vm["worst_wait"]) for vm in vms] == [0, 0, 0, 0, 1]
    assert vms[0]["spins_per_s"] is None and "daemon" in vms[0]["unavailable"]["spins_per_s"]
    refused = run(KVMSCHED, "top", *host)
    assert refused.returncode == 2 and "--once" in refused.stderr


def test_doctor_says_why_the_backend_cannot_be_used(host):
    done = run(KVMSCHED, "doctor", "--interval=100ms", *host)
    assert done.returncode == 3
    assert re.search(r"critical +contended: starved", done.stdout)
    assert re.search(r"scx cannot be used:\s+this kernel has no sched_ext", done.stdout)


def test_a_root_without_proc_is_an_error(tmp_path):
    done = run(KVMSCHED, "doctor", "--root", tmp_path)
    assert done.returncode == 1 and f"{tmp_path}/proc" in done.stderr


def test_a_file_with_an_endless_path_hides_nothing(tmp_path):
    """The kernel refuses to name such a descriptor."""
    fd = os.open(tmp_path, os.O_RDONLY)
    for _ in range(20):
        os.mkdir("d" * 250, dir_fd=fd)
        parent, fd = fd, os.open("d" * 250, os.O_RDONLY, dir_fd=fd)
        os.close(parent)
    done = run(KVMSCHED, "vms", "--json", "--state-dir", "/nonexistent")
    os.close(fd)
    assert done.returncode == 0 and "vms" in json.loads(done.stdout)


def test_metrics_pass_promtool(host):
    text = run(KVMSCHED, "metrics", *host).stdout
    assert text.count("\nkvmsched_vcpu_delay_seconds_total{") == 4 * len(NAMES)
    done = run(prometheus.program("promtool"), "check", "metrics", input=text)
    assert (done.returncode, done.stderr) == (0, "")


def test_alerts_fire_when_they_should():
    done = run(prometheus.program("promtool"), "test", "rules", TOP / "tests/cli/alerts.yml")
    assert done.returncode == 0, done.stdout + done.stderr


def test_alerts_and_docs_name_our_metrics(host):
    ours = set(re.findall(r"# TYPE (\w+)", run(KVMSCHED, "metrics", *host).stdout))
    rules = (TOP / "data/prometheus/kvmsched.rules.yml").read_text()
    assert set(re.findall(r"(?<!:)kvmsched_\w+", rules)) < ours | {"kvmsched_vm_wait_seconds_sum"}
    manual = (TOP / "docs/metrics.md").read_text()
    assert {name for name in ours if f"`{name.removeprefix('kvmsched_')}`" not in manual} == set()


def test_check_config(tmp_path):
    sample = run(KVMSCHED, "check-config", TOP / "data/kvmsched.conf", "--json")
    assert json.loads(sample.stdout)["settings"]["vms"][0]["class"] == "latency"
    bad = tmp_path / "bad.conf"
    bad.write_text("[vm a]\nclas = latency\nopt_out = perhaps\n")
    for command in (["check-config", bad], ["run", "--dry-run", "--config", bad]):
        done = run(KVMSCHED, *command)
        assert done.returncode == 2
        assert f"{bad}:2: unknown key 'clas'; did you mean 'class'?" in done.stderr
        assert f"{bad}:3: " in done.stderr


class Terminal:
    """A tmux server of our own, with one window."""

    def __init__(self, socket):
        self._socket = socket

    def tmux(self, *args):
        return run("tmux", "-u", "-f", "/dev/null", "-S", self._socket, *args).stdout

    def start(self, *command):
        self.tmux("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c",
                  '"$@"; echo "status $?"; read -r line', "sh", "env", "LC_ALL=C.UTF-8", *command)

    def shows(self, pattern, *keys):
        if keys:
            self.tmux("send-keys", *keys)
        deadline = time.monotonic() + 30
        while not re.search(pattern, screen := self.tmux("capture-pane", "-p"), re.M):
            assert time.monotonic() < deadline, f"no {pattern} in\n{screen}"
            time.sleep(0.02)
        return screen


@pytest.fixture
def terminal(tmp_path):
    terminal = Terminal(tmp_path / "tmux")
    yield terminal
    terminal.tmux("kill-server")


@pytest.mark.parametrize("no_color", ["", "1"])
def test_top_in_a_terminal(terminal, host, no_color):
    terminal.start(f"NO_COLOR={no_color}", KVMSCHED, "top", "--interval=200ms", *host)
    screen = terminal.shows(r"NAME\ne .* 100 .* starved$")
    assert "CPU  0:e " in screen and '\\x1b]0;x\\x07' in screen
    # Figures give way to the name, and what is still too long is cut between two characters.
    assert f" {'数据库' * 5}\n" in screen and "q quit" in screen.splitlines()[23]

    terminal.shows(r"NAME\nd .*\n(.*\n){3}e ", "r")
    assert (RED in terminal.tmux("capture-pane", "-p", "-e")) == (not no_color)
    assert "web" not in terminal.shows(r"/ filter: STAR$", "/", "STAR", "Enter")
    terminal.shows(r"^starved\n(.*\n)+ +503 vcpu 0 +0 +0 +100 ", "Enter")

    terminal.tmux("resize-window", "-x", "120", "-y", "40")
    terminal.shows(r"\A(.*\n){39}Esc back")
    terminal.tmux("resize-window", "-x", "10", "-y", "3")
    terminal.shows(r"\AVMs: 5   v\n")
    terminal.shows("status 0", "q")


def test_top_steps_through_the_history(terminal, host, tmp_path):
    def nr_snapshots():
        with closing(sqlite3.connect(file)) as history:
            return history.execute("SELECT count(*) FROM moments").fetchone()[0]

    file = tmp_path / "history.db"
    with subprocess.Popen([KVMSCHED, "record", "--interval=100ms", "--history", file, *host],
                          stderr=subprocess.PIPE) as recorder:
        recorder.stderr.readline()
        REAL_TIME.until(lambda: nr_snapshots() >= 3, "three snapshots", 60)
        recorder.terminate()
    with closing(sqlite3.connect(file)) as history, history:
        history.execute("UPDATE moments SET at = 1700000000 + id, recorded = 15 * id")

    terminal.start("TZ=UTC", KVMSCHED, "top", "--history", file, "--at", "2023-11-14 22:13:21")
    terminal.shows("22:13:2[12]")
    terminal.shows("22:13:21", "[")
    terminal.shows("22:13:22", "]")
    terminal.shows("22:13:21", "{")
