# SPDX-License-Identifier: GPL-2.0-only
"""Takes a host through the steps of a plan. Whatever goes wrong is recorded, and it goes on."""

import random
import threading
import traceback
from contextlib import ExitStack, suppress

from lab import LabError

from . import checks, growth
from .faults import FAULTS, Dose
from .plan import Step
from .record import Record
from .site import Site, open_site

PATIENCE_S = 240
MAX_FAILED_BOOTS = 3


def _strike(site: Site, step: Step) -> list[str]:
    done, errors = list(step.faults), []

    def one(index: int) -> None:
        dose = Dose(random.Random(step.seed + index), step.seconds, alone=len(step.faults) == 1)
        try:
            done[index] = FAULTS[step.faults[index]].strike(site, dose)
        except Exception as error:
            errors.append(error)

    # Not a pool, which would hold up an interrupted soak until its faults had timed out.
    threads = [threading.Thread(target=one, args=[n], daemon=True) for n in range(len(done))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
    return done


def _examine(site: Site) -> tuple[list[str], bool]:
    """Returns what the host can still tell, and whether a guest is in one of the lab's traps."""
    evidence, trapped = [site.host.consoles()], False
    with suppress(LabError):
        evidence += ["--- daemon ---", site.daemon.log(), "--- kernel ---", site.host.dmesg()]
        evidence.append(site.host.run("ps -eLo pid,tid,cls,psr,stat,time,wchan:24,comm").stdout)
        trapped = any(qemu.guest.qmp("query-status")["status"] == "internal-error"
                      for qemu in site.qemus if qemu.guest.running())
    return evidence, trapped and not checks.KERNEL_TROUBLE.search("".join(evidence))


class Soak:
    def __init__(self, record: Record, kernel: str, linux: bool) -> None:
        self._record = record
        self._kernel = kernel
        self._linux = linux
        self._stack = ExitStack()
        self._site: Site | None = None
        self._boots = self._failed_boots = 0

    def can_go_on(self) -> bool:
        return self._failed_boots < MAX_FAILED_BOOTS

    def take(self, step: Step) -> None:
        try:
            self._take(self._site or self._boot(), step)
        except Exception as error:
            self._fail(step, error)
            self.close()  # The host may be in any state.

    def close(self) -> None:
        self._site = None
        self._stack.close()

    def _boot(self) -> Site:
        self._boots += 1
        self._failed_boots += 1
        self._site = self._stack.enter_context(open_site(self._kernel, self._linux, PATIENCE_S))
        # A host that hangs cannot be asked for its log, so its stack traces must be on the console.
        self._site.host.write("/proc/sys/kernel/printk", "7")
        checks.scheduler(self._site)
        self._failed_boots = 0
        return self._site

    def _take(self, site: Site, step: Step) -> None:
        self._record.begin(step)
        done = _strike(site, step)
        for check in checks.ALL:
            try:
                check(site)
            except checks.Violation as violation:
                if check is not checks.kernel_log:  # Which alone leaves the host fit for more.
                    raise
                self._fail(step, violation)
        self._record.end(step, done, growth.sample(site, self._boots))

    def _fail(self, step: Step, error: Exception) -> None:
        evidence, trapped = _examine(self._site) if self._site else ([], False)
        self._record.fail(step, error, "\n".join([traceback.format_exc(), *evidence]), trapped)
