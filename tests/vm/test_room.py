# SPDX-License-Identifier: GPL-2.0-only
"""`kvmsched capacity` on the generator's hosts: its forecasts of steal, and its demand.

The hosts are the first of their kind from FIRST_SEED on. The model was shaped on lower seeds, so
raise that to judge a change to it. Each run leaves its raw figures in build/capacity, with a
history of the host before anything was added. `kvmsched capacity --history FILE --at WHEN --fit
...` replays that.
"""

import base64
import itertools
import json
import math
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean

import pytest

from bench.scheduler import kvmsched
from hunt.generator import draw_host, groups_for
from hunt.lab import CONFIG, PATIENCE_S, deploy, machine_for
from hunt.model import HostSpec, Tenant, Threads, Topology
from lab import boot

pytestmark = pytest.mark.long

RAW = Path(__file__).parents[2] / "build/capacity"
FIRST_SEED = 5000
SECONDS = 5
BURST_US = 5000
# Of each machine, so many hosts with room and so many without.
SAMPLE = {Topology(4): (3, 3), Topology(8): (3, 3), Topology(8, threads=2): (3, 0),
          Topology(16, caches=2): (2, 1), Topology(32, caches=2): (1, 0)}
# What is added takes turns at these: the percentage, and whether its work comes by the clock.
SHAPES = [(100, False), (50, True), (30, False)]
TOLERANCE = 0.02
DEMAND_TOLERANCE = 0.15
# The demand of these misses that, as docs/capacity.md reports, and must get no worse. Their cores
# are shared, and their work takes longer beside busy siblings than the range allows for.
KNOWN_DEMAND_MISSES = {645017: 0.25, 645028: 0.25}


def hosts(machine, least_load, most_load, count):
    """Steady ones, and none that wakes so often that emulating it takes minutes."""
    def steady(spec):
        return replace(spec, changes=(), tenants=tuple(
            replace(tenant, start_s=0, end_s=None) for tenant in spec.tenants))

    specs = (draw_host(seed, machine=machine)
             for seed in itertools.count(10_000 * machine.cpus * machine.threads ** 3 + FIRST_SEED))
    return map(steady, itertools.islice(
        (spec for spec in specs if least_load <= spec.load <= most_load
         and spec.wakeups_per_s <= 400 * machine.cpus), count))


def claims(spec, scheduled):
    """The VMs that are not spare, each with its cap."""
    groups = {group.path: group for group in spec.groups}
    for vm in spec.tenants:
        group = groups[vm.group]
        is_spare = group.weight <= 1 and not (scheduled and vm.reserve)
        if vm.kind == "vm" and not is_spare and not (scheduled and vm.class_ == "spare"):
            yield vm, min(group.quota or math.inf, (scheduled and vm.limit) or math.inf)


def true_steal(vms, run):
    """By the tenants' own instrument. It cannot tell waiting from a cap, so it skips capped VMs."""
    pairs = [(threads.duty, fmean(thread.waited)) for vm, cap in vms if cap >= vm.width
             for (threads, _), thread in zip(vm.each_thread(), run[vm.name].threads)]
    return sum(duty * waited for duty, waited in pairs) / sum(duty for duty, _ in pairs)


def newcomers(room, percent, paced):
    """VMs of up to four vCPUs that fill the room. The last has one vCPU, for what is left."""
    def vm(number, vcpus, percent):
        def around(us):
            return round(us / 2), round(us * 3 / 2)

        threads = Threads(vcpus, "computes") if percent == 100 else Threads(
            vcpus, "bursts", around(BURST_US), around(BURST_US * (100 - percent) / percent), paced)
        return Tenant(f"new{number}", "vm", f"machine/new{number}", (threads,))

    vcpus, rest = divmod(int(100 * room), percent)
    sizes = [(min(4, vcpus - first), percent) for first in range(0, vcpus, 4)]
    return [vm(n, *size) for n, size in enumerate(sizes + [(1, rest)] * (rest >= 5))]


class Trial:
    def __init__(self, host, daemon):
        self.host, self.daemon = host, daemon

    @contextmanager
    def deployed(self, spec):
        with deploy(self.host, spec) as tenants:
            if self.daemon:
                tenants.grant_terms(self.daemon)
            yield tenants

    def measure(self, deployments, *commands):
        """The tenants' figures, for the same seconds in which the commands run.

        The load starts over each time, with the same bursts. Where those are long, the steal of
        one host would otherwise differ by several points from one sample to the next.
        """
        for each in reversed(deployments):
            each.play()
        commands += tuple(f"{each.measure_command(0, SECONDS)} >/tmp/run{n}"
                          for n, each in enumerate(deployments))
        self.host.run_all(["sleep 0.5", *(f"{command} &" for command in commands), "wait"],
                          PATIENCE_S)
        return {name: run for n, each in enumerate(deployments)
                for name, run in each.parse(self.host.read(f"/tmp/run{n}")).items()}

    def ask(self, tenants, options=""):
        run = self.measure([tenants], f"kvmsched capacity --json {options} >/tmp/answer",
                           f"rm -f /tmp/history; timeout {SECONDS} kvmsched record "
                           f"--interval {SECONDS - 0.5} --history /tmp/history")
        return json.loads(self.host.read("/tmp/answer")), run

    def keep(self, spec, **figures):
        name = (f"{spec.machine.cpus}x{spec.machine.threads}-{spec.seed}-"
                + ("kvmsched" if self.daemon else "default"))
        RAW.mkdir(exist_ok=True)
        (RAW / f"{name}.json").write_text(json.dumps(figures | {"spec": spec}, default=asdict))
        (RAW / f"{name}.db").write_bytes(
            base64.b64decode(self.host.run("base64 /tmp/history").stdout))

    def check_demand(self, spec, answer):
        """The truth is what the VMs want on cores of their own."""
        truth = sum(min(vm.want, cap) for vm, cap in claims(spec, self.daemon))
        demand, least, most = (figure - answer["not_vms"]
                               for figure in (answer["demand"], *answer["demand_range"]))
        print(f"seed {spec.seed}: demand {demand:.2f} ({least:.2f} to {most:.2f}) of {truth:.2f}")
        tolerance = KNOWN_DEMAND_MISSES.get(spec.seed, DEMAND_TOLERANCE)
        if abs(demand - truth) > tolerance * truth and not least <= truth <= most:
            yield f"seed {spec.seed}: the demand is {truth:.2f}, and not {demand:.2f}"

    def overload(self, spec):
        with self.deployed(spec) as tenants:
            answer, run = self.ask(tenants)
        self.keep(spec, answer=answer, before=run)
        yield from self.check_demand(spec, answer)

    def fill(self, spec, shape):
        with self.deployed(spec) as tenants:
            room = self.ask(tenants)[0]["room"]
            added = newcomers(room, *shape)
            fits = [f"--fit {vm.width}@{100 * vm.want / vm.width:.1f}" for vm in added]
            answer, before = self.ask(tenants, " ".join(fits))
            after = before
            if added:
                with deploy(self.host, HostSpec(spec.machine, groups_for(added),
                                                tuple(added))) as more:
                    after = self.measure([tenants, more])
        steal = true_steal([*claims(spec, self.daemon), *((vm, math.inf) for vm in added)], after)
        forecast = (answer["fit"] or answer)["steal"]
        self.keep(spec, answer=answer, before=before, added=added, after=after, steal=steal)
        print(f"seed {spec.seed}: room {room:.2f}, forecast {forecast:.1%}, steal {steal:.1%}")
        yield from self.check_demand(spec, answer)
        if added and abs(steal - forecast) > TOLERANCE:
            yield f"seed {spec.seed}: the steal is {steal:.1%}, and not {forecast:.1%}"


@pytest.fixture(scope="module", params=SAMPLE, ids=lambda each: f"{each.cpus}x{each.threads}")
def lab(request):
    with boot(machine_for(request.param)) as host:
        yield host, request.param


@pytest.mark.parametrize("scheduled", [False, True], ids=["default", "kvmsched"])
def test_what_fits_has_the_steal_that_was_forecast(lab, scheduled):
    host, machine = lab
    nr_roomy, nr_full = SAMPLE[machine]
    host.write(CONFIG, "")
    with kvmsched(host, "--config", CONFIG) if scheduled else nullcontext() as daemon:
        trial, misses = Trial(host, daemon), []
        for spec, shape in zip(hosts(machine, 0.3, 0.65, nr_roomy), SHAPES):
            misses += trial.fill(spec, shape)
        for spec in hosts(machine, 0.9, 2.5, nr_full):
            misses += trial.overload(spec)
    assert misses == []
