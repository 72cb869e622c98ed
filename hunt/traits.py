# SPDX-License-Identifier: GPL-2.0-only
"""What a host has that a fault may depend on."""

from .model import Group, HostSpec


def traits(spec: HostSpec) -> frozenset[str]:
    """What sets a host apart from one with busy VMs of equal weight in one cache."""
    threads = [each for tenant in spec.tenants for each in tenant.threads]
    settings = [(setting, getattr(group, setting)) for group in spec.groups
                for setting in ("weight", "quota", "cpuset")
                if getattr(group, setting) != getattr(Group, setting)]
    settings += [("reserve", vm.reserve) for vm in spec.tenants if vm.reserve]
    settings += [("limit", vm.limit) for vm in spec.tenants if vm.limit]
    settings += [("class", vm.class_) for vm in spec.tenants if vm.class_ != "normal"]
    settings += [(change.setting, change.value) for change in spec.changes]
    has = {
        "caches": spec.machine.caches > 1,
        "a wide VM": any(vm.kind == "vm" and vm.width > spec.machine.cache_cpus
                         for vm in spec.tenants) and spec.machine.caches > 1,
        "ticks": any(each.tick_hz for each in threads),
        "sleeps": any(each.does in ("bursts", "blocks") for each in threads),
        "pins": any(each.pins for each in threads),
        "spare VMs": ("class", "spare") in settings,
        "changes": spec.changes,
    }
    return frozenset({trait for trait in has if has[trait]} | {name for name, _ in settings})
