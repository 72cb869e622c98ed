# SPDX-License-Identifier: GPL-2.0-only
"""Tests of one machine share a boot. Mark a test or a module with `machine` for another."""

import os
import platform
import re
import shutil
from contextlib import ExitStack

import pytest
from support import Stage

from lab import Machine, boot

KERNEL_TROUBLE = re.compile(r"WARNING:|BUG:|Oops|lockup|rcu.*stall|\(runtime error\)|task stall")


def pytest_configure(config):
    config.addinivalue_line("markers", "machine(**shape): the lab.Machine that a test needs")


@pytest.fixture(scope="session", autouse=True)
def lab_is_possible():
    if platform.machine() != "x86_64" or not shutil.which("apt-get"):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("the lab needs an x86-64 machine with apt")


class Booted:
    """Keeps one machine up at a time: two would starve each other."""

    def __init__(self):
        self._stack = ExitStack()
        self._machine = self._host = None

    def host(self, machine):
        if machine != self._machine:
            self.close()
            self._host = self._stack.enter_context(boot(machine))
            self._machine = machine
        return self._host

    def close(self):
        self._machine = None
        self._stack.close()


@pytest.fixture(scope="session")
def booted():
    machines = Booted()
    yield machines
    machines.close()


@pytest.fixture
def stage(request, booted):
    mark = request.node.get_closest_marker("machine")
    shape = {"kernel": os.environ.get("KVMSCHED_KERNEL", Machine.kernel)}
    host = booted.host(Machine(**shape | (mark.kwargs if mark else {})))
    failures = request.session.testsfailed
    stage = Stage(host)
    yield stage
    if request.session.testsfailed > failures:
        booted.close()  # It may be in any state.
        return
    stage.clear()
    log = host.run("dmesg -c").stdout
    assert not KERNEL_TROUBLE.search(log), log
