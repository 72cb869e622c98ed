# SPDX-License-Identifier: GPL-2.0-only
"""A file for each scenario: its cases, its sides and its targets."""

from . import (affinity, demo, host_tasks, idle_hint, matrix, overhead, rivals, scatter, shares,
               spin, undercommit, vhost)

SCENARIOS = {scenario.name: scenario for scenario in (
    demo.SCENARIO, matrix.UNLIKE, matrix.LIKE, rivals.AT_2X, rivals.AT_4X, host_tasks.SCENARIO,
    overhead.SCENARIO, scatter.SCENARIO, spin.SCENARIO, undercommit.SCENARIO, shares.SCENARIO,
    vhost.SCENARIO, idle_hint.SCENARIO, affinity.SCENARIO)}
