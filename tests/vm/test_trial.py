# SPDX-License-Identifier: GPL-2.0-only
"""`kvmsched trial` on running VMs."""

import json
import signal

import pytest
from affinity_support import beside_a_pinned_vm, launch, masks
from support import until

FIGURES = ("wait", "tail_wait_ms", "stacked", "spins_per_s", "cpu_share")
SHORT = "kvmsched trial --duration 12s"


def test_like_sides_show_no_difference(stage):
    vm = beside_a_pinned_vm(stage)
    _, stdout, log = stage.host.run(f"{SHORT} --control --json --probe 'echo 3 ms'", timeout=180)
    report = json.loads(stdout)
    assert (report["verdict"], report["pairs"]) == ("no difference shown", 6)
    assert report["backend"] is None and log.count(" left  default\n") == 12
    assert (report["probe"]["default"]["mean"], report["probe"]["unit"]) == (3, "ms")
    (found,) = (entry for entry in report["vms"] if entry["pid"] == vm.pid)
    assert [found[figure]["pairs"] for figure in FIGURES] == [6] * len(FIGURES)
    assert found["wait"]["default"]["mean"] > 0.2 and found["tail_wait_ms"]["default"]["mean"] > 1
    assert 0.7 < found["cpu_share"]["default"]["mean"] < 1.6


@pytest.mark.long
def test_the_sides_really_alternate(stage):
    """The probe asks the kernel which scheduler it runs."""
    stage.busy_vm(1)
    probe = "grep -c disabled /sys/kernel/sched_ext/state || true"
    text = stage.host.run(f"{SHORT} --probe '{probe}'", timeout=600).stdout
    assert "scx backend: 6 of 6 pairs" in text and "-1.00 [-1.00, -1.00] better" in text
    assert text.endswith("Verdict: better\n")
    assert not stage.ask("status")["active"]


@pytest.mark.parametrize("sig", [signal.SIGINT,
                                 pytest.param(signal.SIGKILL, marks=pytest.mark.long)])
def test_it_leaves_the_host_as_it_was(stage, sig):
    def caught_in_the_act():
        """The daemon would soon let go by itself, so it is stopped."""
        if len(masks(stage, tids)[0]) > 1:
            return False
        stage.host.run(f"pkill -STOP -P {trial.pid}", check=False)
        if len(masks(stage, tids)[0]) == 1:
            return True
        stage.host.run(f"pkill -CONT -P {trial.pid}", check=False)

    tids = beside_a_pinned_vm(stage).tids
    trial = launch(stage, "kvmsched trial --backend affinity --duration 36s")
    until(caught_in_the_act, "a change")
    trial.signal(sig)
    status, _, log = trial.wait()
    if sig == signal.SIGINT:
        assert status == 1 and "interrupted" in log
    else:
        stage.host.run("pkill -CONT -x kvmsched; flock /run/kvmsched/lock true")
    assert masks(stage, tids) == [set(stage.cpus)] * 2
    stage.host.run("test ! -e /run/kvmsched/journal && ! pgrep -x -r RSD kvmsched")


@pytest.mark.long
@pytest.mark.parametrize("probe, cause", [("exit 4", "failed with status 4"),
                                          ("echo 1,5", "it was '1,5'")])
def test_a_bad_probe_ends_it(stage, probe, cause):
    stage.vm("--vcpus 1")
    status, stdout, log = stage.host.run(f"{SHORT} --backend affinity --probe '{probe}'",
                                         check=False)
    assert (status, stdout) == (1, "") and cause in log
    assert not stage.ask("status")["active"]


def test_there_must_be_something_to_measure(stage):
    status, _, log = stage.host.run(SHORT, check=False)
    assert status == 1 and "no VM" in log
