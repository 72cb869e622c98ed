# SPDX-License-Identifier: GPL-2.0-only
"""The history of real vCPUs against what was done to them, and against the kernel's counters."""

import pytest
from support import until

FILE = "--history /tmp/episodes.db"


def test_history_tells_who_starved_a_vm_and_for_how_long(stage):
    def disturb(start):
        rival = start()
        stage.sleep(3)
        rival.kill()
        stage.sleep(2)

    one, other = stage.cpus[:2]
    shop = stage.named_vm("shop", "--vcpus 1 0=busy-user", stage.group(cpuset_cpus=one))
    stage.named_vm("cheap", "--vcpus 1 0=busy-user",
                   stage.group(cpuset_cpus=other, cpu_max="25000 100000"))
    recorder = stage.process(f"exec kvmsched record --interval 1 {FILE}")
    until(lambda: stage.host.run(f"kvmsched history {FILE}", check=False).status == 0, "a snapshot")
    waited = stage.schedstat(shop.tids[0]).waited
    disturb(lambda: stage.named_vm("ci", "--vcpus 1 0=busy-user", stage.group(cpuset_cpus=one)))
    disturb(lambda: stage.hog(stage.group(cpuset_cpus=one)))
    waited = stage.schedstat(shop.tids[0]).waited - waited
    recorder.kill()

    report = stage.ask(f"history {FILE}")
    stage.host.run("rm /tmp/episodes.db")
    episodes = {name: [each for each in report["episodes"] if each["vm"] == name]
                for name in ("shop", "cheap")}
    assert [each["culprit"] for each in episodes["shop"]] == [
        {"kind": "vm", "name": "ci"}, {"kind": "process", "name": "hog"}], episodes
    assert [each["worst"] for each in episodes["shop"]] == pytest.approx([0.5, 0.5], abs=0.1)
    [cap] = episodes["cheap"]
    assert (cap["kind"], cap["meant"]) == ("held", True)
    assert cap["steal"] == pytest.approx(0.75, abs=0.05)
    [totals] = (vm for vm in report["vms"] if vm["name"] == "shop")
    assert totals["wait"] * totals["seconds"] == pytest.approx(waited, rel=0.05)
