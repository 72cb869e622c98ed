# SPDX-License-Identifier: GPL-2.0-only
"""A run's reports as one plain-text message, with the set-up that a reader would ask for."""

import textwrap
from collections.abc import Sequence

from .manifest import Manifest

WIDTH = 78
KERNEL_OPTIONS = ("HZ", "PREEMPT_DYNAMIC", "NO_HZ_FULL", "SCHED_CORE", "PARAVIRT_SPINLOCKS",
                  "IRQ_TIME_ACCOUNTING")


def _pairs(values: dict[str, str]) -> str:
    return ", ".join(f"{name}={value.replace(' ', '|')}" for name, value in values.items())


def _set_up(about: Manifest) -> dict[str, str]:
    facts = {"Command": about["command"], "Commit": about["commit"], "Date": about["date"],
             "CPU": f"{about['driver_cpus']} x {about['driver_cpu_model']}"}
    if "versions" not in about:
        return facts
    config = about["kernel_config"]
    cpus = [line.split(",") for line in about["topology"] if not line.startswith("#")]
    cores, sockets, nodes = (len({cpu[column] for cpu in cpus}) for column in (1, 2, 3))
    return facts | {
        "Host": f"{about['versions']['machine']}; CPUs {len(cpus)}, cores {cores}, sockets "
                f"{sockets}, nodes {nodes}; load {' '.join(about['host_load'])}",
        "Kernel": f"{about['versions']['kernel']}; " + (_pairs(
            {name: config.get(name, "n") for name in KERNEL_OPTIONS}) if config
            else "its configuration was not found"),
        "QEMU": about["versions"]["qemu"],
        "Guests": f"on CPUs {', '.join(map(str, about['guest_cpus']))}, each in a cgroup of its "
                  "own, and unpinned unless a side says so",
        "Tunables": _pairs(about["tunables"]),
        "Governor": ", ".join(about["governors"]) or "none",
    }


def compose(runs: Sequence[tuple[Manifest, str]]) -> str:
    """Takes each scenario's manifest and report. `git send-email` can send the result."""
    about = next((about for about, _ in runs if "versions" in about), runs[0][0])
    where = "in an emulator" if about.get("emulated") else f"on {about['driver_cpu_model']}"
    set_up = [textwrap.fill(text, WIDTH, initial_indent=f"{name + ':':10}",
                            subsequent_indent=" " * 10, break_on_hyphens=False)
              for name, text in _set_up(about).items()]
    return "\n".join([
        f"Subject: kvmsched {about['commit']}: benchmarks {where}", "", *set_up, "",
        "The method is in docs/benchmarks.md of that commit.",
        *(f"\n{'=' * WIDTH}\n{report.rstrip()}" for _, report in runs), ""])
