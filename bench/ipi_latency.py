# SPDX-License-Identifier: GPL-2.0-only
"""The time from an IPI to its preempted receiver running, from the kernel's own trace events.

Nothing here depends on the scheduler, so both sides are measured alike.
"""

import math
import re
import signal
from collections.abc import Sequence

from lab import LabError

from .rig import FOREVER, WARMUP_S, Metrics, Rig

TRACEFS = "/sys/kernel/tracing"
# Linux's vectors for rescheduling and for function calls, which tell IPIs from timers and devices.
IPI_VECTORS = "vec >= 251 && vec <= 253"

EVENT = re.compile(r" (?P<time>\d+\.\d+): (?:"
                   r"kvm_apic_accept_irq: apicid (?P<apic>[0-9a-f]+)|"
                   r"sched_switch: .*prev_pid=(?P<prev>\d+) "
                   r".*prev_state=(?P<state>\S+) .*next_pid=(?P<next>\d+))")


def waits_us(trace: str, tids: Sequence[int]) -> list[float]:
    """One wait for each preemption in which a sibling's IPI came, counted from the first IPI.

    `tids` are the VM's vCPU threads, by APIC id.
    """
    preempted: set[int] = set()
    sent: dict[int, float] = {}
    waits = []
    for event in EVENT.finditer(trace):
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
    def any_vcpu(*fields: str) -> str:
        return " || ".join(f"{field} == {tid}" for field in fields for tid in rig.tids[0])

    host = rig.host
    # An instance of our own leaves alone whatever else is being traced on a real host.
    instance = f"{TRACEFS}/instances/kvmsched-bench-{rig.guests[0].pid}"
    host.run(f"test -d {TRACEFS}/instances || mount -t tracefs none {TRACEFS}; mkdir {instance}")
    try:
        for file, text in {
            "tracing_on": "0",
            "trace_clock": "mono",
            "events/sched/sched_switch/filter": any_vcpu("prev_pid", "next_pid"),
            "events/kvm/kvm_apic_accept_irq/filter": f"({any_vcpu('common_pid')}) && {IPI_VECTORS}",
            "events/sched/sched_switch/enable": "1",
            "events/kvm/kvm_apic_accept_irq/enable": "1",
        }.items():
            host.write(f"{instance}/{file}", text)
        host.run(f"{rig.shuffle_command(2)} && sleep {WARMUP_S} && echo 1 >{instance}/tracing_on "
                 f"&& sleep {rig.seconds} && echo 0 >{instance}/tracing_on")
        return host.read(f"{instance}/trace")
    finally:
        host.run(f"rmdir {instance}")


def measure(rig: Rig) -> Metrics:
    """A sample of its own, since tracing slows the guest."""
    rig.keep_busy([1])
    job = rig.guests[0].start(f"shootdown membarrier --work {rig.work} {FOREVER}")
    trace = _trace(rig)
    if job.done():
        raise LabError(f"the sender of IPIs has ended: {job.wait().stderr}")
    job.signal(signal.SIGKILL)
    job.wait()
    if not re.search(r"entries-written: (\d+)/\1 ", trace):
        raise LabError("the trace buffer overflowed")
    waits = sorted(waits_us(trace, rig.tids[0]))
    return {"waits": len(waits)} | {
        f"p{percent}_us": waits[math.ceil(len(waits) * percent / 100) - 1]
        for percent in (50, 99) if waits}
