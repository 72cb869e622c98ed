# SPDX-License-Identifier: GPL-2.0-only
"""The main job, for someone who has never heard of it: one busy host under each scheduler."""

import bisect
import signal
import string
import sys
import textwrap
from collections.abc import Mapping, Sequence

from lab import trace

from . import mixes, runner, sharing
from .experiment import DEFAULT, KVMSCHED, Boot, Results, Sample, Scenario, host_side
from .report import columns
from .rig import FOREVER, WARMUP_S, Rig
from .stats import mean

NAME = "demo"
CPUS, VCPUS = 8, 4
MIX = mixes.parse("4 2 2 1 1 4@30 2@30")
ROUNDS = 3
SECONDS = 0.5
ROWS = {"spin": "threads meet often, and spin to wait",
        "block": "threads meet often, and sleep to wait",
        "compute": "threads work on their own"}
PICTURE_S, PICTURE_COLUMNS = 0.04, 80
OURS = "#"
SAME = 0.05  # A smaller difference is called none.


def picture(switches: Sequence[trace.Switch], cpus: Sequence[int],
            letters: Mapping[int, str]) -> str:
    """The last PICTURE_S of a trace. A column shows what ran in the middle of it."""
    step = PICTURE_S / PICTURE_COLUMNS
    start = switches[-1].at - PICTURE_S + step / 2
    lines = []
    for cpu in cpus:
        own = [switch for switch in switches if switch.cpu == cpu]
        times = [switch.at for switch in own]
        tids = (own[bisect.bisect(times, start + column * step) - 1].next
                for column in range(PICTURE_COLUMNS))
        lines.append(f"  CPU {cpu:<2} " + "".join(letters.get(tid, "+") if tid else "."
                                                  for tid in tids))
    return "\n".join(lines)


def _draw(rig: Rig) -> str:
    letters = dict.fromkeys(rig.tids[0], OURS) | {
        tid: letter for letter, each in zip(string.ascii_lowercase, rig.neighbours)
        for tid in each.tids}
    job = rig.guests[0].start(f"{sharing.WORKLOADS['spin']} --work {rig.work} {FOREVER}")
    rig.host.run(f"{rig.shuffle_command(1)} && sleep {WARMUP_S}")
    switches = trace.switches(rig.host, 2 * PICTURE_S)
    job.signal(signal.SIGKILL)
    job.wait()
    return picture(switches, rig.host.guest_cpus, letters)


def _measure(rig: Rig) -> tuple[Results, dict[str, str]]:
    def take(side: str, number: int, workload: str, host: str, mix: mixes.Mix) -> None:
        print(f"demo: {len(results.samples) + 1}/{len(ROWS) * (1 + 2 * ROUNDS)}: {ROWS[workload]}, "
              + (f"on the busy host under {side}" if mix else "with the host to itself"),
              file=sys.stderr, flush=True)
        rig.rng.seed(f"{rig.seed} {number} {workload}")
        results.samples.append(Sample(number, side, f"{workload}-{host}", 0,
                                      sharing.measure(workload, sharing.fixed(mix), rig)))

    results, pictures = Results(), {}
    for workload in ROWS:
        take(DEFAULT, 0, workload, sharing.ALONE, [])
    for side in (DEFAULT, KVMSCHED):
        rig.populate([])
        with host_side(rig, side):
            for number in range(ROUNDS):
                for workload in ROWS:
                    take(side, number, workload, "busy", MIX)
            pictures[side] = _draw(rig)
    return results, pictures


def conclusion(results: Results) -> str:
    def work(side: str, workload: str) -> float:
        return mean(results.series(side, f"{workload}-busy", "rate")).value

    def compared(workload: str) -> str:
        ratio = work(KVMSCHED, workload) / work(DEFAULT, workload)
        return ("as much work" if abs(ratio - 1) < SAME else
                f"{ratio:.1f} times the work" if ratio > 1 else f"only {ratio:.0%} of the work")

    return (f"Compared with the default scheduler, under kvmsched this VM does {compared('spin')} "
            f"when its threads spin, {compared('block')} when they sleep, and "
            f"{compared('compute')} when they work on their own.")


def _table(results: Results) -> str:
    def cell(side: str, case: str) -> str:
        rate, cpus = (mean(results.series(side, case, metric)).value for metric in ("rate", "cpus"))
        return f"{rate:.0f} on {cpus:.1f} CPUs"

    rows = [["What the VM does", "Default scheduler", "kvmsched", "Most that is possible"]]
    for workload, words in ROWS.items():
        case = f"{workload}-busy"
        limit = sharing.limits(results, DEFAULT, case)[0]
        rows.append([words, cell(DEFAULT, case), cell(KVMSCHED, case),
                     f"{limit:.0f} on {results.series(DEFAULT, case, 'share')[0]:.1f} CPUs"])
    return columns(rows)


def run(seed: int) -> None:
    boot = Boot({}, CPUS, [VCPUS])
    with runner.open_rig(Scenario(NAME, [boot], [], lambda *_: None), boot, SECONDS, {},
                         seed) as rig:
        results, pictures = _measure(rig)
        where = rig.host.versions["machine"]
    wanted = VCPUS + sum(vm.demand for vm in MIX)
    print(*(textwrap.fill(part, 96) if "\n" not in part else part for part in (
        f"The host is {where}. It has {CPUS} CPUs, and runs Linux and KVM. Its {len(MIX) + 1} "
        f"virtual machines (VMs) want {wanted:.0f} CPUs, so their virtual CPUs take turns. We "
        f"watch one of them, a Linux VM with {VCPUS} virtual CPUs. When one of those has no turn, "
        "the threads on the others may have to wait for it.",
        "Steps of work that it does in a second, and the CPUs that it receives. The last column "
        "is what its fair share of the CPUs would give if no thread ever waited in vain.",
        _table(results),
        f"Which VM ran on which CPU, over {1000 * PICTURE_S:.0f} ms. '{OURS}' is ours, with "
        f"threads that spin: it gets on while {VCPUS} of them stand in one column. Letters are "
        "the other VMs, '+' is the host's own work, and '.' is idle.",
        f"Default scheduler\n{pictures[DEFAULT]}", f"kvmsched\n{pictures[KVMSCHED]}",
        conclusion(results))), sep="\n\n")
