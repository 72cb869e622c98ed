# SPDX-License-Identifier: GPL-2.0-only
"""The commands that keep running: exporters under a real Prometheus, and the recorder."""

import json
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from bench.crowd import write_tree
from lab import prometheus
from lab.wait import REAL_TIME

KVMSCHED = Path(__file__).parents[2] / "build/kvmsched"


@contextmanager
def serving(root, nr_busy, *args):
    """On a host of 8 CPUs, where so many VMs each want one."""
    write_tree(root, [f"vm{n}" for n in range(nr_busy)], nr_busy)
    (root / "proc").mkdir(exist_ok=True)
    with subprocess.Popen([KVMSCHED, *args, "--root", root, "--state-dir", root]) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_the_dashboard_ranks_hosts_and_names_the_vms_to_move(tmp_path):
    def ranking(panel):
        return [(busy[row["metric"]["instance"]], round(float(row["value"][1])))
                for row in query(panel)]

    busy = {prometheus.free_address(): nr for nr in (9, 0, 11, 5)}
    with ExitStack() as stack:
        exporters = [stack.enter_context(serving(tmp_path / str(nr), nr, "metrics", "--listen", at))
                     for at, nr in busy.items()]
        query = stack.enter_context(prometheus.scraping(list(busy), tmp_path))
        full, roomy, to_move = prometheus.dashboard_queries(["bargauge"])
        REAL_TIME.until(lambda: len(query(full) + query(roomy)) == 3 and len(query(to_move)) == 4,
                        "the rankings", 60)
        assert ranking(full) == [(11, 3), (9, 1)]
        # The host of five has idle CPUs, but its VMs starve beside them.
        (empty, room), = ranking(roomy)
        assert empty == 0 and 6 <= room <= 8
        assert sorted(ranking(to_move)) == [(9, 1)] + [(11, 1)] * 3
    assert [exporter.returncode for exporter in exporters] == [0] * 4


def test_what_a_killed_recorder_saw_can_be_asked_about(tmp_path):
    def ask(*command):
        return subprocess.run([KVMSCHED, *command, "--history", file], capture_output=True,
                              text=True, timeout=60)

    file = tmp_path / "history.db"
    assert "'kvmsched record' makes it" in ask("capacity", "--at", "now").stderr
    with serving(tmp_path, 10, "record", "--interval=200ms", "--history", file) as recorder:
        REAL_TIME.until(lambda: ask("capacity", "--at", "now").returncode == 0, "a snapshot", 60)
        recorder.send_signal(signal.SIGKILL)

    capacity = json.loads(ask("capacity", "--at", "1 min ago", "--json").stdout)
    assert (round(capacity["headroom"]), len(capacity["moves"])) == (-2, 2)
    assert " vm9\n" in ask("top", "--once", "--at", "now").stdout
    doctor = ask("doctor", "--at", "now")
    assert doctor.returncode == 3 and doctor.stdout.startswith("10 of 10 VMs wait")
    assert "nothing was recorded" in ask("doctor", "--at", "2 days ago").stderr
    assert ask("doctor", "--at", "teatime").returncode == 2


def capacity(root, *args):
    return subprocess.run([KVMSCHED, "capacity", "--interval=100ms", "--root", root, "--state-dir",
                           root, *args], capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("word", ["", "x", "0", "2@", "@50", "2@101", "2@-1", "2@nan", "2@1e1",
                                  "2@5x", "2.5", "2@1.2.3", "5000", "99999999999999999999"])
def test_a_vm_that_cannot_be_is_refused(tmp_path, word):
    done = capacity(tmp_path, "--fit", "1", word)
    assert (done.returncode, done.stdout) == (2, "") and "--fit" in done.stderr


def test_vms_fit_only_where_the_slices_cpuset_has_room(tmp_path):
    def fit(*vms):
        return json.loads(capacity(tmp_path, "--json", "--fit", *vms).stdout)["fit"]

    write_tree(tmp_path, ["a", "b"], 0)
    assert fit("2", "4@25%")["fits"] and not fit("9")["fits"]
    assert fit("10")["steal"] == pytest.approx(2 / 10, abs=0.03)
    (tmp_path / "sys/fs/cgroup/machine.slice/cpuset.cpus.effective").write_text("5-7\n")
    assert "CPUs 5-7" in capacity(tmp_path).stdout
    assert capacity(tmp_path, "--fit", "4").stdout.startswith("The VM does not fit.")


def test_room_is_that_at_the_peak_less_the_vms_that_came_since(tmp_path):
    def ask(root):
        return json.loads(capacity(root, "--json", "--history", file, "--fit", "3").stdout)

    file = tmp_path / "history.db"
    assert capacity(tmp_path, "--history", file).returncode == 1
    with serving(tmp_path / "night", 6, "record", "--interval=200ms", "--history", file):
        REAL_TIME.until(lambda: not capacity(tmp_path, "--at=now", "--history", file).returncode,
                        "a snapshot", 60)
    write_tree(tmp_path / "day", [f"vm{n}" for n in range(6)], 0)
    write_tree(tmp_path / "later", ["vm0", "new"], 1)
    day, later = ask(tmp_path / "day"), ask(tmp_path / "later")
    assert day["now"]["room"] > 6 and day["now"]["fit"]["fits"]
    assert day["room"] == day["peak"]["room"] <= 2 and not day["fit"]["fits"]
    assert later["peak"]["fit"]["steal"] > day["peak"]["fit"]["steal"]
