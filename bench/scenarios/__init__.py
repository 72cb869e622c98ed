# SPDX-License-Identifier: GPL-2.0-only
"""A file for each scenario: its cases, its sides and its targets."""

from . import affinity, demo, idle_hint, scatter, shares, spin, undercommit, vhost

SCENARIOS = {scenario.name: scenario for scenario in (
    demo.SCENARIO, scatter.SCENARIO, spin.SCENARIO, undercommit.SCENARIO, shares.SCENARIO,
    vhost.SCENARIO, idle_hint.SCENARIO, affinity.SCENARIO)}
