# SPDX-License-Identifier: GPL-2.0-only
"""Small hosts on which it is known why a task waits."""

from hunt.model import Change, Group, HostSpec, Kernel, Tenant, Threads, Topology


def busy(count):
    return Threads(count, "computes")


def bursts(count, work_ms, rest_ms):
    def span(ms):
        return tuple(int(1000 * each) for each in (ms if isinstance(ms, tuple) else (ms, ms)))

    return Threads(count, "bursts", span(work_ms), span(rest_ms))


def vm(name, *threads, reserve=0, **group):
    return (Tenant(name, "vm", f"machine/{name}", threads, reserve),
            Group(f"machine/{name}", **group))


def host(machine, *tenants, seconds=3, **more):
    return HostSpec(machine, (Group("machine"), *(group for _, group in tenants)),
                    tuple(tenant for tenant, _ in tenants), Kernel("vcpu", 200), warmup_s=0.5,
                    seconds=seconds, **more)


# The victim is the first tenant of each.
MISFIT = host(Topology(4), vm("victim", busy(4)), vm("heavy", busy(3), weight=400))
BESIDE_A_WIDE_VM = host(
    Topology(8, caches=2), vm("victim", busy(2)), vm("wide1", busy(6)), vm("wide2", busy(6)))
WIDER_THAN_A_NODE = host(Topology(8, caches=2, nodes=2), vm("victim", busy(8)), vm("b", busy(4)),
                         vm("c", busy(4)))
BESIDE_A_LIGHT_VM = host(Topology(1), vm("victim", busy(1)), vm("light", bursts(1, 0.8, 4)))
BESIDE_REQUESTS = host(Topology(1), vm("victim", busy(1)), vm("short", bursts(1, 0.2, 2)))
BESIDE_A_RESERVATION = host(
    Topology(1), vm("victim", busy(1)), vm("reserved", busy(1), reserve=0.8))
RAISED_WEIGHT = host(
    Topology(4), vm("victim", busy(2), weight=1), vm("b", busy(4)), vm("c", busy(2)),
    vm("d", busy(2)), changes=(Change(1.5, "machine/victim", "weight", 10000),))
CAPPED = host(Topology(2), vm("victim", busy(2), quota=0.5))
EQUALS = host(Topology(1), vm("victim", busy(1)), vm("b", busy(1)))
