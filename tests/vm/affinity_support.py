# SPDX-License-Identifier: GPL-2.0-only
"""Reading masks, and bringing about the contention that the affinity backend waits for."""

import re
import signal

from support import until

RUN = "kvmsched run --backend affinity"


def masks(stage, tids):
    lists = [re.search(r"Cpus_allowed_list:\s*(\S+)", stage.host.read(f"/proc/{tid}/status"))[1]
             for tid in tids]
    return [{cpu for part in text.split(",")
             for cpu in range(int(part.split("-")[0]), int(part.split("-")[-1]) + 1)}
            for text in lists]


def stack(stage, vms, cpus=None):
    """Gives each VM one CPU: balanced, fair, and as stacked as can be."""
    stage.place({tid: cpu for vm, cpu in zip(vms, cpus or stage.cpus) for tid in vm.tids})


def stop(daemon, sig=signal.SIGTERM):
    daemon.signal(sig)
    return daemon.wait()


def launch(stage, command):
    """It runs on the harness's CPU, and is killed after the test."""
    return stage.process(f"echo $$ >/sys/fs/cgroup/cgroup.procs && exec taskset -c 0 {command}").job


def start(stage, command=RUN):
    daemon = launch(stage, command)
    until(lambda: daemon.done() or stage.ask("status")["active"], "the daemon to answer")
    assert not daemon.done(), daemon.wait().stderr
    return daemon


def parted(stage, vms, command=RUN, cpus=None, frozen=False):
    """Returns the daemon, and the vCPUs of a VM that it has parted.

    The kernel may part them first, so they are stacked until the daemon has had its turn. It is
    stopped meanwhile, or it would take the stacking for an operator's pins. If `frozen`, it stays
    stopped, and so cannot let go again.
    """
    def attempt():
        daemon.signal(signal.SIGSTOP)
        found = [tids for tids in threads if not set.intersection(*masks(stage, tids))]
        if not found:
            stack(stage, vms, cpus)
        if not (found and frozen):
            daemon.signal(signal.SIGCONT)
        stage.sleep(0 if found else 0.8)
        return found

    threads = [vm.tids for vm in vms]
    daemon = start(stage, command)
    return daemon, until(attempt, "a VM's vCPUs to be parted")[0]


def beside_a_pinned_vm(stage):
    """The kernel keeps this VM stacked for good, since its neighbour fills the other CPU.

    Only on a partitioned machine: on another, it may stay apart for half a minute.
    """
    assert stage.host.read("/sys/fs/cgroup/lab/cpuset.cpus.partition") == "root\n"
    stage.busy_vm(2, args=f"--pin 0={stage.cpus[1]} --pin 1={stage.cpus[1]}")
    return stage.busy_vm(2)
