# SPDX-License-Identifier: GPL-2.0-only
"""Faults in the lives of VMs and their cgroups."""

import signal
import time

from lab.wait import until

from .. import checks
from ..site import Site
from .dose import Dose, storm

# The kernel frees a removed group later, and until then cannot reuse its id.
MAX_DYING_GROUPS = 16


def starts_and_kills(site: Site, dose: Dose) -> str:
    """Of each three VMs, one is killed at any moment, one grows first, and one runs to its end."""
    rounds = storm(site, dose, """
        pick busy busy-user pause nap:5000 ipi:0 pv-ipi:0 yield:0
        tinyvm --vcpus 4 1-2=$picked >/dev/null & doomed=$!
        tinyvm --vcpus 2 1=$picked >/dev/null & growing=$!
        tinyvm --vcpus 2 1=$picked --seconds 0.05 >/dev/null & whole=$!
        nap 200; kill -KILL $doomed
        wait $whole
        kill -USR1 $growing; nap 100; kill -KILL $growing || true
        wait""", among_guests=True)
    return f"{3 * rounds} VMs"


def pauses(site: Site, dose: Dose) -> str:
    """By the monitor, by a signal and by the freezer, all at once."""
    for count in dose.rounds():
        qemu = dose.rng.choice(site.qemus).guest
        stopped, frozen = dose.rng.sample(list(site.tiny.values()), 2)
        for pause in (True, False):
            qemu.qmp("stop" if pause else "cont")
            stopped.job.signal(signal.SIGSTOP if pause else signal.SIGCONT)
            site.host.write(f"{frozen.group}/cgroup.freeze", f"{pause:d}")
            time.sleep(dose.rng.uniform(0, 0.1))
    return f"{3 * count} pauses"


def vcpu_hotplug(site: Site, dose: Dose) -> str:
    for count in dose.rounds():
        site.qemus[0].add_vcpu()
        if dose.alone:
            checks.bookkeeping(site)
        site.qemus[0].remove_vcpu()
    return f"{count} vCPUs added"


def cgroup_changes(site: Site, dose: Dose) -> str:
    """VMs visit short-lived groups with limits of their own, while the limits at home change."""
    top = site.host.cgroup("visited", cpuset_cpus=site.cpu_list)
    site.host.write(f"{top}/cgroup.subtree_control", "+cpu")
    vms = " ".join(f"{vm.pid}:{vm.group}" for vm in site.tiny.values())
    rounds = storm(site, dose, f"""
        pick {vms}; pid=${{picked%:*}} home=${{picked#*:}} away={top}/$round
        mkdir -p $away/inner
        echo +cpu >$away/cgroup.subtree_control
        echo $((RANDOM % 2)) >$away/inner/cpu.idle
        echo $pid >$away/inner/cgroup.procs
        for group in $away $home; do
            echo $((1 + RANDOM % 1000)) >$group/cpu.weight
            pick max 1000 20000 150000
            echo $picked 100000 >$group/cpu.max
        done
        nap 80
        echo -cpu >$away/cgroup.subtree_control
        echo $pid >$home/cgroup.procs
        rmdir $away/inner $away
        while [[ $(<{top}/cgroup.stat) =~ nr_dying_descendants\\ ([0-9]+) ]] &&
            ((BASH_REMATCH[1] > {MAX_DYING_GROUPS})); do nap 200; done""")
    site.set_limits()
    return f"{rounds} moves"


def migration(site: Site, dose: Dose) -> str:
    qemu = site.qemus[0]
    for count in dose.rounds():
        qemu.migrate()
        checks.progress_of(site, {qemu.guest.name: qemu})
    return f"{count} migrations"


def kvm_reload(site: Site, dose: Dose) -> str:
    def unloaded() -> bool:
        site.host.run("rmmod kvm_amd; rmmod kvm", site.patience_s, check=False)
        return "\nkvm " not in "\n" + site.host.read("/proc/modules")

    site.stop_guests()
    until(unloaded, "the probes to let go of kvm.ko", site.patience_s)
    site.host.run("modprobe kvm_amd", site.patience_s)
    site.start_guests()
    return f"{len(site.guests())} guests restarted"
