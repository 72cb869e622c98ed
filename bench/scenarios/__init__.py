# SPDX-License-Identifier: GPL-2.0-only
"""A file for each scenario or family: its hosts, its cases, its sides and its targets."""

from . import (affinity, applications, capacity, disks, everyday, governor, host_tasks, idle_hint,
               kinds, matrix, mechanisms, mixed, numa, overhead, pool, promises, rivals, scatter,
               shares, spare, spin, undercommit, vhost)

SCENARIOS = {scenario.name: scenario for scenario in (
    *everyday.SCENARIOS, *mixed.SCENARIOS, promises.SCENARIO, idle_hint.SCENARIO,
    undercommit.SCENARIO, spin.SCENARIO, scatter.SCENARIO, shares.SCENARIO, vhost.SCENARIO,
    disks.SCENARIO, matrix.UNLIKE, matrix.LIKE, rivals.AT_2X, rivals.AT_4X,
    host_tasks.SCENARIO, overhead.SCENARIO, affinity.SCENARIO, numa.SCENARIO, capacity.SCENARIO,
    spare.SCENARIO, kinds.SCENARIO, mechanisms.SCENARIO,
    pool.SCENARIO, governor.SCENARIO, *applications.SCENARIOS)}
# A name for several scenarios, which then run side by side.
FAMILIES = {"everyday": [scenario.name for scenario in everyday.MAIN],
            "applications": [scenario.name for scenario in applications.SCENARIOS]}
