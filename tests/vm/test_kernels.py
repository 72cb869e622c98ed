# SPDX-License-Identifier: GPL-2.0-only
"""One binary on each kernel with sched_ext. `make test-6.12` adds one that has to be built."""

import os
import re

import pytest
from support import until

from bench.scheduler import await_probes
from lab import Machine

VERIFIER_LIMIT = 1_000_000
OLDER = os.environ.get("KVMSCHED_OLDER_KERNELS", "6.16 6.18").split()


def verified(log):
    return {name: int(count)
            for count, name in re.findall(r"verified (\d+) instructions of (\w+)", log)}


@pytest.mark.parametrize("series", [pytest.param(series, marks=pytest.mark.machine(kernel=series))
                                    for series in [*OLDER, Machine.kernel]])
def test_guests_are_scheduled(stage, series):
    host, hint = stage.host, "/run/kvmsched/hints/kernels"
    pins_pages = not series.startswith("6.12")
    host.run("kvmsched hint kernels")
    daemon = host.start("KVMSCHED_DEBUG=1 kvmsched run")
    stage.vm("--vcpus 1")
    await_probes(host)

    vms = [stage.busy_vm(2, stage.group(cpu_weight=100), f"9<>{hint}"),
           stage.vm("--vcpus 2 0=ipi:1 1=busy-user", stage.group(cpu_weight=200)),
           stage.busy_vm(2, stage.group(cpu_weight=400, cpu_max="50000 100000"))]
    light, heavy, capped = stage.cpus_used(*(vm.pid for vm in vms))
    assert heavy / light == pytest.approx(2, rel=0.2) and 0.35 < capped < 0.53
    until(lambda: sum(stage.counters(vms[1])["boosts"].values()), "a boost", 20)
    assert ("kvmshint" in host.run(f"tail -c +65537 {hint} | head -c 8").stdout) == pins_pages

    status = stage.ask("status")["daemon"]
    assert (status["ejections"], status["reloads"]) == (0, 0)
    assert all(probe["live"] for probe in status["probes"])
    stage.clear()
    daemon.signal(15)
    log = daemon.wait().stderr
    assert {"kvmsched_dispatch", "spin"} <= verified(log).keys()
    assert max(verified(log).values()) < VERIFIER_LIMIT / 2
    assert ("without the hint" in log) != pins_pages

    if series != Machine.kernel:
        # It looks for the device only once the verifier has passed the guest's side.
        status, _, log = host.run("KVMSCHED_DEBUG=1 kvmsched guest", check=False)
        assert status == 1 and ("no hint device" if pins_pages else "too old") in log
        assert not pins_pages or max(verified(log).values()) < VERIFIER_LIMIT / 2
