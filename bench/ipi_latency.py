# SPDX-License-Identifier: GPL-2.0-only
"""The time from an IPI to its preempted receiver running, from the kernel's own trace events.

Nothing here depends on the scheduler, so both sides are measured alike.
"""

import math
import re
import signal
from collections.abc import Sequence

from lab import LabError, trace

from .mixes import Vm
from .rig import FOREVER, WARMUP_S, Metrics, Rig

# Linux's vectors for rescheduling and for function calls, which tell IPIs from timers and devices.
IPI_VECTORS = "vec >= 251 && vec <= 253"

EVENT = re.compile(r" (?P<time>\d+\.\d+): (?:"
                   r"kvm_apic_accept_irq: apicid (?P<apic>[0-9a-f]+)|"
                   r"sched_switch: .*prev_pid=(?P<prev>\d+) "
                   r".*prev_state=(?P<state>\S+) .*next_pid=(?P<next>\d+))")


def waits_us(events: str, tids: Sequence[int]) -> list[float]:
    """One wait for each preemption in which a sibling's IPI came, counted from the first IPI.

    `tids` are the VM's vCPU threads, by APIC id.
    """
    preempted: set[int] = set()
    sent: dict[int, float] = {}
    waits = []
    for event in EVENT.finditer(events):
        now = float(event["time"])
        if event["apic"]:
            receiver = tids[int(event["apic"], 16)]
            if receiver in preempted:
                sent.setdefault(receiver, now)
            continue
        if event["state"].startswith("R"):
            preempted.add(int(event["prev"]))
        resumed = int(event["next"])
        preempted.discard(resumed)
        if resumed in sent:
            waits.append((now - sent.pop(resumed)) * 1e6)
    return waits


def _trace(rig: Rig) -> str:
    def is_vcpu(field: str) -> str:
        return f"({field} >= {min(rig.tids[0])} && {field} <= {max(rig.tids[0])})"

    with trace.instance(rig.host, {
            "sched/sched_switch": f"{is_vcpu('prev_pid')} || {is_vcpu('next_pid')}",
            "kvm/kvm_apic_accept_irq": f"{is_vcpu('common_pid')} && {IPI_VECTORS}"}) as path:
        rig.host.run(f"{rig.shuffle_command(1)} && sleep {WARMUP_S}")
        return trace.record(rig.host, path, f"sleep {rig.seconds}")


def measure(rig: Rig) -> Metrics:
    """A sample of its own, since tracing slows the guest."""
    rig.populate([Vm(rig.cpus)])
    job = rig.guests[0].start(f"shootdown membarrier --work {rig.work} {FOREVER}")
    events = _trace(rig)
    if job.done():
        raise LabError(f"the sender of IPIs has ended: {job.wait().stderr}")
    job.signal(signal.SIGKILL)
    job.wait()
    waits = sorted(waits_us(events, rig.tids[0]))
    return {"waits": len(waits)} | {
        f"p{percent}_us": waits[math.ceil(len(waits) * percent / 100) - 1]
        for percent in (50, 99) if waits}
