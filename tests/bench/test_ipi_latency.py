# SPDX-License-Identifier: GPL-2.0-only
"""Reading IPI waits out of a trace."""

import pytest

from bench.ipi_latency import waits_us

TIDS = [100, 101]


def switch(at_ms: int, prev: int, state: str, following: int) -> str:
    return (f" CPU 1/KVM-{prev} [001] d..2. {at_ms / 1e3:.6f}: sched_switch: prev_comm=CPU 1/KVM "
            f"prev_pid={prev} prev_prio=120 prev_state={state} ==> next_comm=CPU 0/KVM "
            f"next_pid={following} next_prio=120\n")


def ipi(at_ms: int) -> str:
    return (f" CPU 0/KVM-100 [002] ..... {at_ms / 1e3:.6f}: kvm_apic_accept_irq: "
            "apicid 1 vec 251 (Fixed|edge)\n")


@pytest.mark.parametrize("state", ["R", "R+"])
def test_a_wait_runs_from_the_first_ipi(state: str) -> None:
    trace = switch(1, 101, state, 7) + ipi(2) + ipi(3) + switch(5, 7, "R", 101)
    assert waits_us(trace, TIDS) == pytest.approx([3000])


def test_a_halted_or_running_receiver_is_not_preempted() -> None:
    trace = (switch(1, 101, "R", 7) + switch(2, 7, "R", 101) + ipi(3)
             + switch(4, 101, "S", 7) + ipi(5) + switch(6, 7, "R", 101))
    assert waits_us(trace, TIDS) == []
