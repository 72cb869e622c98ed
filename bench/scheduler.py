# SPDX-License-Identifier: GPL-2.0-only
"""Runs kvmsched or another scheduler on a host, and makes sure that it really was in charge."""

import json
import shlex
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from lab import Job, LabError, System

SYSFS = "/sys/kernel/sched_ext"
PATIENCE_S = 60  # The verifier is slow under emulation.
POLL_S = 0.1


class SchedulerError(LabError):
    """A scheduler did not load, did not stay loaded, or did not end cleanly."""


def is_enabled(host: System) -> bool:
    return host.read(f"{SYSFS}/state").strip() == "enabled"


def times_loaded(host: System) -> int:
    return int(host.read(f"{SYSFS}/enable_seq"))


def _probes(host: System) -> list[dict[str, Any]]:
    status = host.run("kvmsched status --json", check=False)
    daemon = json.loads(status.stdout).get("daemon") if status.status == 0 else None
    return list(daemon["probes"]) if daemon else []


def _active(host: System) -> bool:
    return bool(json.loads(host.run("kvmsched status --json").stdout)["active"])


def _await(host: System, what: str, happened: Callable[[], bool],
           daemon: Job | None = None) -> None:
    is_late = host.clock.deadline(PATIENCE_S)
    while not happened():
        if (daemon and daemon.done()) or is_late():
            raise SchedulerError(f"the scheduler did not {what}")
        host.clock.sleep(POLL_S)


def await_probes(host: System) -> None:
    """They are attached a moment after the scheduler has found a VM."""
    _await(host, "attach to KVM", lambda: any(probe["live"] for probe in _probes(host)))


def await_rest(host: System) -> None:
    """The probes rest some time after a VM has last had to wait."""
    def rests() -> bool:
        host.clock.sleep(1)
        return any(probe["rests"] for probe in _probes(host))

    _await(host, "rest its probes", rests)


@contextmanager
def _daemon(host: System, command: str, lingers: Callable[[], bool]) -> Iterator[Job]:
    """Ends the daemon after the block. Any failure comes with its log."""
    daemon = host.start(command)
    try:
        yield daemon
    except BaseException as error:
        with suppress(LabError):
            daemon.signal(signal.SIGTERM)
            error.add_note(f"The log of {command}:\n{daemon.wait().stderr}")
        raise
    daemon.signal(signal.SIGTERM)
    status, _, log = daemon.wait()
    if status or lingers():
        raise SchedulerError(f"{command} did not end cleanly (status {status}):\n{log}")


@contextmanager
def sched_ext(host: System, command: str) -> Iterator[Job]:
    """Runs a scheduler around a block. Afterwards, the job's wait() has its log."""
    loads = times_loaded(host)
    with _daemon(host, command, lingers=lambda: is_enabled(host)) as daemon:
        _await(host, "load", lambda: times_loaded(host) > loads and is_enabled(host), daemon)
        yield daemon
        # The daemon reloads after an ejection, so the state alone would not tell.
        if daemon.done() or not is_enabled(host) or times_loaded(host) != loads + 1:
            raise SchedulerError(f"{command} did not stay loaded")


def kvmsched(host: System, *args: str, command: str = "run") -> AbstractContextManager[Job]:
    return sched_ext(host, shlex.join(["kvmsched", command, *args]))


@contextmanager
def kvmsched_affinity(host: System, *args: str) -> Iterator[Job]:
    """The same with the affinity backend, of which the kernel knows nothing."""
    command = shlex.join(["kvmsched", "run", "--backend", "affinity", *args])
    with _daemon(host, command, lingers=lambda: False) as daemon:
        _await(host, "start", lambda: _active(host), daemon)
        yield daemon
        if daemon.done():
            raise SchedulerError("kvmsched did not keep running")
