# SPDX-License-Identifier: GPL-2.0-only
"""kvmsched on a host where it is killed and reloaded on purpose."""

import json
from typing import Any

from bench.scheduler import SYSFS, is_enabled, times_loaded
from lab import Host, LabError
from lab.wait import until

PROGRAM = "/run/kvmsched-installed"  # A copy, which an upgrade can replace.
CONFIG = "/run/kvmsched.conf"
LOG = "/run/kvmsched.log"


class Daemon:
    """`loads` is the kernel's count of loads after the last one that was meant to happen."""

    def __init__(self, host: Host, patience_s: float) -> None:
        self._host = host
        self._patience_s = patience_s
        host.run(f"cp /usr/local/bin/kvmsched {PROGRAM}")
        self.configure("")
        self.start()

    def configure(self, sections: str) -> None:
        self._host.write(CONFIG, f"[global]\nversion = 1\nallow_core_sched = yes\n{sections}")

    def start(self) -> None:
        before = self.times_loaded()
        self.job = self._host.start(f"exec {PROGRAM} run --backend scx --config {CONFIG} 2>{LOG}")
        self.await_load(before)

    def await_load(self, before: int) -> None:
        """Waits until the scheduler has been loaded more than `before` times, and accepts that."""
        def loaded() -> bool:
            self._must_live()
            return self.times_loaded() > before and self.enabled()

        until(loaded, "the scheduler to load", self._patience_s)
        self.loads = self.times_loaded()

    def await_end(self) -> int:
        """Returns the exit status, once the default scheduler has taken over."""
        status = self.job.wait(self._patience_s).status
        until(lambda: self._host.read(f"{SYSFS}/state") == "disabled\n", "the scheduler to unload",
              self._patience_s)
        return status

    def status(self) -> Any:
        """The daemon's part of `status`. It does not answer while it loads a program."""
        def answer() -> Any:
            self._must_live()
            output = self._host.run(f"{PROGRAM} status --json", self._patience_s).stdout
            return json.loads(output)["daemon"]

        return until(answer, "the daemon to answer", self._patience_s)

    def enabled(self) -> bool:
        return is_enabled(self._host)

    def times_loaded(self) -> int:
        return times_loaded(self._host)

    def log(self) -> str:
        return self._host.read(LOG)

    def _must_live(self) -> None:
        if self.job.done():
            raise LabError(f"the daemon has ended with status {self.job.wait().status}")
