# SPDX-License-Identifier: GPL-2.0-only
"""The local machine as the lab's host. Used only on explicit request."""

import os
import re
import subprocess
import tty
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from . import image
from .emulated import boot
from .guest import Platform
from .host import Host
from .link import Console, Link, socket_link
from .machine import Machine
from .report import LabError, progress

CGROUPS = Path("/sys/fs/cgroup")


def _check(cpus: Sequence[int]) -> set[int]:
    """Refuses a machine that cannot serve, and returns the CPUs left for the harness."""
    if os.geteuid():
        raise LabError("a real host needs root, for cgroups and taps")
    # /dev/kvm may exist on a machine that cannot run guests.
    if not re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text()):
        raise LabError("this CPU offers no virtualisation: unset KVMSCHED_REAL_HOST")
    if not Path("/dev/kvm").exists():
        raise LabError("/dev/kvm is missing: load kvm_intel or kvm_amd")
    control = CGROUPS / "cgroup.subtree_control"
    if not control.exists() or not {"cpu", "cpuset"} <= set(control.read_text().split()):
        raise LabError(f"a real host needs cgroup v2, with '+cpu +cpuset' written to {control}")
    usable = os.sched_getaffinity(0)
    if not cpus or not set(cpus) < usable:
        raise LabError(f"choose guest CPUs from {sorted(usable)}, and leave one for the harness")
    return usable - set(cpus)


@contextmanager
def _open_port(name: str, stack: ExitStack) -> Iterator[tuple[Link, str]]:
    near, far = os.openpty()
    tty.setraw(far)
    with ExitStack() as port:
        stack.push(port)  # In case the guest is never stopped.
        port.callback(os.close, far)
        link = Link(name, near)
        port.callback(link.close)
        yield link, os.ttyname(far)


@contextmanager
def real_host(cpus: Sequence[int], kernel: str = Machine.kernel, layers: Sequence[Path] = (),
              partitioned: bool = False) -> Iterator[Host]:
    """Runs guests on these CPUs of the local machine. `kernel` is the guests' series."""
    harness_cpus = ",".join(map(str, sorted(_check(cpus))))
    boot_image = image.fetch(kernel, layers)
    path = [image.BUILD, image.TOOLS, *(layer / "usr/local/sbin" for layer in layers),
            os.environ["PATH"]]
    progress(f"using CPUs {', '.join(map(str, cpus))} of this machine")
    top = f"{CGROUPS}/kvmsched-lab-{os.getpid()}"
    with ExitStack() as stack:
        initramfs = stack.enter_context(open(os.memfd_create("initramfs"), "wb"))
        initramfs.write(boot_image.initramfs())
        initramfs.flush()
        link, agent_end = socket_link("host")
        console, console_end = socket_link("host")
        stack.callback(console.close)
        with agent_end, console_end:
            keeper = subprocess.Popen(
                ["sh", Path(__file__).with_name("keeper.sh"), top, harness_cpus],
                stdin=agent_end.fileno(), stdout=agent_end.fileno(), stderr=console_end.fileno(),
                env={**os.environ, "PATH": ":".join(map(str, path))},
                start_new_session=True)
        stack.callback(keeper.wait, 60)
        stack.callback(link.close)
        platform = Platform(boot_image.root.qemu(), str(boot_image.vmlinux),
                            f"/proc/{os.getpid()}/fd/{initramfs.fileno()}", str(boot_image.disk),
                            str(image.TOOLS), lambda name: _open_port(name, stack))
        versions = {"qemu": boot_image.root.versions["qemu-system-x86"], "machine": "real"}
        host = Host(link, Console(console), platform, sorted(set(cpus)), versions, top)
        if partitioned:
            host.partition()
        yield host


def real_cpus() -> list[int]:
    """The CPUs that KVMSCHED_REAL_HOST lists, if it is set."""
    text = os.environ.get("KVMSCHED_REAL_HOST")
    if not text:
        return []
    if not re.fullmatch(r"\d+(-\d+)?(,\d+(-\d+)?)*", text):
        raise LabError(f"KVMSCHED_REAL_HOST={text}: give a list of CPUs, such as 2-5,8")
    spans = [part.split("-") for part in text.split(",")]
    return sorted({cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)})


def open_host(machine: Machine = Machine()) -> AbstractContextManager[Host]:
    """Boots `machine`, unless KVMSCHED_REAL_HOST lists CPUs of this machine to use instead."""
    cpus = real_cpus()
    if not cpus:
        return boot(machine)
    if len(cpus) < machine.cpus:
        raise LabError(f"this scenario needs {machine.cpus} CPUs: list more in KVMSCHED_REAL_HOST")
    if machine.cmdline or machine.cgroup_v1 or not machine.load_kvm:
        raise LabError("this scenario needs a boot of its own: unset KVMSCHED_REAL_HOST")
    # More CPUs than the scenario asks for would undo its overcommit.
    return real_host(cpus[:machine.cpus], machine.kernel, machine.layers, machine.partitioned)
