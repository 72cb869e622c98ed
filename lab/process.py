# SPDX-License-Identifier: GPL-2.0-only
"""Processes on the guests' CPUs, among them the monitor tests/vm/tools/tinyvm.c."""

import itertools
import re
import signal

from .host import Host
from .report import LabError

_numbers = itertools.count()


class Process:
    def __init__(self, host: Host, group: str, command: str) -> None:
        self.host = host
        self.group = group
        self.job = host.start_in(group, command)
        self.pid = self.job.pid

    def kill(self) -> None:
        self.job.signal(signal.SIGKILL)
        self.job.wait()


class TinyVm(Process):
    def __init__(self, host: Host, group: str, args: str, program: str = "tinyvm") -> None:
        self.log = f"/tmp/tinyvm{next(_numbers)}"
        host.write(self.log, "")
        super().__init__(host, group, f"exec {program} {args} >{self.log}")
        host.clock.until(lambda: "ready" in self._live_output(), "tinyvm to start", 180, 0.02)

    def _output(self) -> str:
        return self.host.read(self.log)

    def _live_output(self) -> str:
        if self.job.done():
            status, _, complaint = self.job.wait()
            raise LabError(f"tinyvm {self.pid} ended with status {status}: {complaint}")
        return self._output()

    @property
    def tids(self) -> list[int]:
        return [int(tid) for tid in re.findall(r"tid (\d+)", self._output())]

    def progress(self, timeout: float = 60) -> list[int]:
        """How often each vCPU has been round its loop."""
        def answers() -> list[str]:
            return re.findall(r"progress (.*)\n", self._live_output())

        earlier = len(answers())
        self.job.signal(signal.SIGUSR2)
        fresh = self.host.clock.until(lambda: answers()[earlier:], f"tinyvm {self.pid} to answer",
                                      timeout, 0.02)
        return [int(count) for count in fresh[-1].split()]
