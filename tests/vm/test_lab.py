# SPDX-License-Identifier: GPL-2.0-only
"""The lab itself: what the other tests take for granted."""

import os
import select
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from lab import GuestSpec, Host, LabError, LabTimeout, Lockstep, Machine, boot

AFFINITY = "awk '/Cpus_allowed_list/ { print $2 }' /proc/self/status"


class TestPlainHost:
    @pytest.fixture(scope="class")
    def host(self) -> Iterator[Host]:
        with boot(Machine(lockstep=Lockstep())) as booted:
            yield booted

    def test_commands_and_files(self, host: Host) -> None:
        assert host.run("echo out; echo err >&2; exit 3", check=False) == (3, "out\n", "err\n")
        with pytest.raises(LabError, match="status 1"):
            host.run("false")
        text = "".join(f"{n}\n" for n in range(100_000))
        host.write("/tmp/large", text)
        assert host.read("/tmp/large") == text
        with pytest.raises(LabError, match="No such file"):
            host.read("/tmp/absent")

    def test_timeout_kills_only_its_own_command(self, host: Host,
                                                capsys: pytest.CaptureFixture[str]) -> None:
        bystander = host.start("sleep 1000")
        with pytest.raises(LabTimeout) as caught:
            host.run("sleep 2000", timeout=1)
        assert "nanosleep" in caught.value.__notes__[0]
        assert "console of host" in capsys.readouterr().err
        assert host.run("pgrep -x sleep").stdout.split() == [str(bystander.pid)]
        bystander.signal(signal.SIGTERM)
        assert bystander.wait().status == -signal.SIGTERM

    def test_harness_and_load_have_separate_cpus(self, host: Host) -> None:
        group = host.cgroup("a/b", cpu_weight=200, cpu_max="40000 100000")
        assert host.read(f"{group}/cpu.max") == "40000 100000\n"
        assert host.run(AFFINITY).stdout == "0\n"
        assert host.start_in(group, AFFINITY).wait().stdout == "1-2\n"
        assert host.start_in(group, "taskset -c 0 true").wait().status != 0

    @pytest.mark.long
    def test_guests(self, host: Host) -> None:
        (wired,) = host.start_guests([GuestSpec("wired", net=True)])
        assert wired.run("nproc").stdout == "2\n"
        wired.run(f"busybox ping -c 1 {wired.host_address}")
        assert "vhost-" in host.run(f"cat /proc/{wired.pid}/task/*/comm").stdout
        _, last = wired.vcpu_tids()
        assert str(last) in host.read(f"{wired.cgroup}/cgroup.threads").split()

        wired.stop()
        with pytest.raises(LabError, match="is gone"):
            wired.run("true")
        host.run("rmmod kvm_amd kvm && modprobe kvm_amd")

    def test_qemu_refusal_is_reported(self, host: Host) -> None:
        with pytest.raises(LabError, match="no-such-device"):
            host.start_guests([GuestSpec("broken", qemu_args=("-device", "no-such-device"))])


@pytest.mark.long
def test_topology_and_options() -> None:
    with boot(Machine(cpus=8, threads=2, caches=2, nodes=2, load_kvm=False,
                      cgroup_v1=True)) as host:
        def distinct(pattern: str) -> list[str]:
            return host.run(f"sort -u /sys/devices/system/{pattern}").stdout.split()

        assert distinct("cpu/cpu*/cache/index3/shared_cpu_list") == ["0-4", "5-8"]
        assert distinct("node/node*/cpulist") == ["0-4", "5-8"]
        assert distinct("cpu/cpu*/topology/core_cpus_list") == ["0", "1-2", "3-4", "5-6", "7-8"]
        assert "kvm" not in host.read("/proc/modules")
        job = host.start_in(host.cgroup("old", cpu_shares=512), "cat /proc/self/cgroup")
        assert ":cpu:/lab/old" in job.wait().stdout


@pytest.mark.long
def test_killed_driver_takes_qemu_along() -> None:
    script = "import lab\nwith lab.boot():\n print(flush=True)\n input()"
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[2],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        assert driver.stdout and driver.stdout.readline()
        child, = Path(f"/proc/{driver.pid}/task/{driver.pid}/children").read_text().split()
        with open(os.pidfd_open(int(child))) as qemu:
            driver.kill()
            assert select.select([qemu], [], [], 10)[0]
