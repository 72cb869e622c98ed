# SPDX-License-Identifier: GPL-2.0-only
"""Runs hosts in lockstep under both schedulers, with as few boots and loads as it can."""

import math
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from bench.scheduler import await_probes, is_enabled, kvmsched, kvmsched_affinity, times_loaded
from lab import Host, Job, LabError, boot
from lab.process import TinyVm

from .harm import LOW_SHARE, harms, may_harm
from .lab import CONFIG, deploy, kernel_set_to, machine_for
from .model import HostSpec, Kernel, Topology
from .run import Finding, Run

REPEATS = 2  # A suspect must be harmed in the same way in so many further runs.
# The default's shares vary so much that a third of all pairs of runs can look like harm. So a low
# share must also show in each of so many runs against each of as many under the default.
SHARE_RUNS = 4
EJECTED = "ejected"
SCX, AFFINITY = BACKENDS = "scx", "affinity"


def _is_ejection(findings: Sequence[Finding]) -> bool:
    return any(finding.check == EJECTED for finding in findings)


def _in_both(some: Sequence[Finding], others: Sequence[Finding]) -> list[Finding]:
    """Each at its mildest."""
    return [first if first.severity < second.severity else second
            for first in some for second in others if first.is_like(second)]


class Lab:
    """It keeps its host, the kernel's settings and the daemon for as long as they fit."""

    def __init__(self, against_itself: bool = False, backend: str = SCX) -> None:
        """With `against_itself`, the default scheduler takes kvmsched's place too."""
        self.nr_suspects = 0
        self.backend = backend
        self._against_itself = against_itself
        self._boot, self._settings, self._scheduler = ExitStack(), ExitStack(), ExitStack()
        self._machine: Topology | None = None
        self._kernel: Kernel | None = None
        self._daemon: Job | None = None
        self._host: Host

    def close(self) -> None:
        self._machine = self._kernel = self._daemon = None
        with self._boot, suppress(LabError):  # A failure that led here has been reported.
            with self._settings:
                self._scheduler.close()

    def _unload(self) -> None:
        self._daemon = None
        self._scheduler.close()

    def _prepare(self, spec: HostSpec, is_ours: bool) -> None:
        if spec.machine != self._machine:
            self.close()
            self._host = self._boot.enter_context(boot(machine_for(spec.machine)))
            self._machine = spec.machine
            # kvmsched drops its probes with the last VM, and attaching them again is slow.
            # No group of a described host can have a dot in its name.
            TinyVm(self._host, self._host.cgroup("halted.vm"), "--vcpus 1")
        if spec.kernel != self._kernel:
            self._unload()
            self._settings.close()
            self._settings.enter_context(kernel_set_to(self._host, spec.kernel))
            self._kernel = spec.kernel
        if not is_ours or self._against_itself:
            self._unload()
        elif not self._daemon and self.backend == AFFINITY:
            self._daemon = self._scheduler.enter_context(kvmsched_affinity(self._host))
        elif not self._daemon:
            self._host.write(CONFIG, "")
            self._daemon = self._scheduler.enter_context(kvmsched(self._host, "--config", CONFIG))
            await_probes(self._host)

    def _run(self, spec: HostSpec, is_ours: bool) -> Run:
        self._prepare(spec, is_ours)
        with deploy(self._host, spec) as tenants:
            return tenants.run(self._daemon if self.backend == SCX else None)

    def _ejection(self, loads: int) -> Finding | None:
        """The daemon reloads after an ejection, so the state alone would not tell."""
        if (not self._daemon or self.backend != SCX
                or (times_loaded(self._host) == loads and is_enabled(self._host))):
            return None
        reasons = re.findall(r"sched_ext: (.* disabled .*)", self._host.dmesg())
        self.close()
        return Finding(EJECTED, "", math.inf, "has its scheduler ejected by the kernel"
                       + "".join(f": {reason}" for reason in reasons[-1:]))

    def _run_ours(self, spec: HostSpec) -> Run | Finding:
        """It gives a finding if the kernel has ejected kvmsched meanwhile."""
        self._prepare(spec, is_ours=True)
        loads = times_loaded(self._host)
        try:
            run = self._run(spec, is_ours=True)
        except LabError:  # A command for the daemon fails if an ejection has ended it.
            with suppress(LabError):
                if ejection := self._ejection(loads):
                    return ejection
            raise
        return self._ejection(loads) or run

    def compare(self, specs: Sequence[HostSpec], are_suspects: bool = True) -> list[list[Finding]]:
        """One run of each host on each side, unless the default's cannot change the verdict.

        Suspects will most likely need both runs. For them, the side that is in charge goes first,
        which saves every other load of kvmsched.
        """
        defaults = {}
        if are_suspects and not self._daemon:
            defaults = {n: self._run(spec, is_ours=False) for n, spec in enumerate(specs)}
        findings = []
        for n, (spec, ours) in enumerate([(spec, self._run_ours(spec)) for spec in specs]):
            if isinstance(ours, Finding):
                findings.append([ours])
            elif may_harm(spec, ours):
                findings.append(
                    harms(spec, defaults.get(n) or self._run(spec, is_ours=False), ours))
            else:
                findings.append([])
        return findings

    def _confirm_shares(self, spec: HostSpec, findings: list[Finding]) -> list[Finding]:
        shares = [finding for finding in findings if finding.check == LOW_SHARE]
        if not shares:
            return findings
        defaults = [self._run(spec, is_ours=False) for _ in range(SHARE_RUNS)]
        for _ in range(SHARE_RUNS):
            ours = self._run_ours(spec)
            if isinstance(ours, Finding):
                return [ours]
            for default in defaults:
                shares = _in_both(shares, harms(spec, default, ours))
            if not shares:
                break
        return [finding for finding in findings if finding.check != LOW_SHARE] + shares

    def harmed_on(self, specs: Sequence[HostSpec]) -> list[list[Finding]]:
        """For each host, the harms that every run has, each at its mildest, or else an ejection.

        Chance can look like harm, but one ejection is proof enough.
        """
        findings = self.compare(specs, are_suspects=False)
        self.nr_suspects += sum(map(bool, findings))
        for _ in range(REPEATS):
            suspects = [n for n, found in enumerate(findings) if found and not _is_ejection(found)]
            for n, again in zip(suspects, self.compare([specs[n] for n in suspects])):
                findings[n] = again if _is_ejection(again) else _in_both(findings[n], again)
        return [self._confirm_shares(spec, found) for spec, found in zip(specs, findings)]
