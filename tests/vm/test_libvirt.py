# SPDX-License-Identifier: GPL-2.0-only
"""Debian's libvirtd beside the installed service: what virsh asks for is what happens."""

import json
import re
import subprocess

import pytest
from installed import PATIENCE_S, TOP, Debian, upload
from support import until

from lab.system import SystemMachine

pytestmark = [pytest.mark.long, pytest.mark.threaded]

BIOS = "/usr/share/qemu/spin.bin"
DOMAIN = """\
<domain type='kvm'>
  <name>{name}</name>
  <memory unit='MiB'>64</memory>
  <vcpu current='2'>3</vcpu>
  <os><type machine='pc'>hvm</type><loader type='rom'>{bios}</loader></os>
  <features><acpi/></features>
  <cpu mode='host-passthrough'><numa><cell cpus='0-2' memory='64' unit='MiB'/></numa></cpu>
  {outside}
  <devices><controller type='usb' model='none'/><memballoon model='none'/>{devices}</devices>
</domain>
"""
NAMES = ("web", "db-1")
CGROUP_MODE = "/sys/kernel/debug/sched/cgroup_mode"
PINS = [f"vcpupin {name} {vcpu}" for name in NAMES for vcpu in (0, 1)]
UNPIN = [f"{pin} 1-2" for pin in PINS]
RESET = [*UNPIN, "emulatorpin web 1-2",
         *(f"schedinfo {name} --live cpu_shares=100 vcpu_quota=-1 global_quota=-1"
           for name in NAMES)]


class Libvirt(Debian):
    backend = None

    def set_up(self, folder):
        for command in (["cc", "-c", TOP / "tests/vm/tools/spin_bios.S", "-o", "bios.o"],
                        ["objcopy", "-O", "binary", "-j", ".text", "bios.o", "bios"]):
            subprocess.run(command, cwd=folder, check=True)
        upload(self.host, folder / "bios", BIOS)
        # What udev and the scripts of libvirt's packages would have done.
        self.sh("systemd-sysusers --inline 'g kvm' 'g libvirt' 'u libvirt-qemu' "
                "'m libvirt-qemu kvm' && chgrp kvm /dev/kvm && chmod 660 /dev/kvm && "
                "systemctl start virtlogd.socket libvirtd.socket")
        for name in NAMES:
            self.define(name)
        # Starting one is slow, so they stay from test to test, at rest.
        self.virsh(*(f"start {name} --paused" for name in NAMES))

    def virsh(self, *commands):
        """In one process, which is quicker, but goes on past errors."""
        done = self.host.run(f"virsh -q '{'; '.join(commands)}'", PATIENCE_S)
        assert "error" not in done.stderr, done.stderr
        return done.stdout.strip()

    def define(self, name, outside="", devices=""):
        self.host.write("/tmp/domain.xml",
                        DOMAIN.format(name=name, bios=BIOS, outside=outside, devices=devices))
        self.virsh("define --validate /tmp/domain.xml")

    def pid(self, name):
        return int(self.host.read(f"/run/libvirt/qemu/{name}.pid"))

    def tids(self, name):
        """As libvirt knows them."""
        state = self.host.read(f"/run/libvirt/qemu/{name}.xml")
        return [int(tid) for tid in re.findall(r"<vcpu id='\d+' pid='(\d+)'", state)]

    def used(self, *names, seconds=3):
        return self.cpus_used(*map(self.pid, names), seconds=seconds)

    def last_cpus(self, tids):
        files = " ".join(f"/proc/{tid}/task/{tid}/stat" for tid in tids)
        return set(map(int, self.sh(
            f"for n in {{1..20}}; do sed 's/.*) //' {files}; sleep 0.1; done | cut -d' ' -f37"
        ).split()))

    def await_management(self):
        if self.backend == "affinity":
            self.await_narrowing(*map(self.tids, NAMES))
        else:
            until(lambda: [vm["source"] for vm in self.ask("vms")["vms"]] == ["scheduler"] * 2,
                  "the scheduler to find the domains")


@pytest.fixture(scope="module")
def libvirt(booted, tmp_path_factory):
    host = Libvirt(booted.host(SystemMachine(), False))
    host.install()
    host.set_up(tmp_path_factory.mktemp("bios"))
    yield host
    booted.close()


@pytest.fixture(params=["scx", "affinity"])
def virt(libvirt, request):
    """Two busy domains of two vCPUs on two CPUs, which kvmsched has taken in hand."""
    libvirt.backend = request.param
    libvirt.start(f"--backend {request.param}")
    pid = libvirt.daemon()["pid"]
    try:
        libvirt.virsh(*(f"resume {name}" for name in NAMES))
        libvirt.await_management()
        yield libvirt
        daemon = libvirt.daemon()
        assert (daemon["pid"], daemon["backend"], daemon["ejections"]) == (pid, request.param, 0)
    finally:
        libvirt.virsh(*(f"suspend {name}" for name in NAMES), *RESET)
        libvirt.sh("systemctl stop kvmsched")


def test_pins_hold_even_where_they_stack_siblings(virt):
    web, emulator = virt.tids("web"), [virt.pid("web")]
    virt.virsh("vcpupin web 0 2", "vcpupin web 1 2", "emulatorpin web 1")
    assert virt.last_cpus(web) == {2}
    virt.virsh("qemu-monitor-command web --hmp info status")
    assert virt.last_cpus(emulator) == {1}
    assert virt.masks(web + emulator) == ["2", "2", "1"]

    virt.virsh("suspend db-1", "vcpupin web 0 1-2", "vcpupin web 1 1-2", "emulatorpin web 2")
    assert virt.used("web")[0] > 1.7
    assert virt.last_cpus(web) == {1, 2}
    assert virt.masks(emulator) == ["2"]


def test_shares_and_quotas_hold_and_the_tools_name_the_domain(virt):
    virt.virsh("schedinfo web --live cpu_shares=300", "schedinfo db-1 --live cpu_shares=100")
    if virt.backend == "affinity":
        # The weights are the kernel's. Its default mode scales each by one or two busy vCPUs, even
        # on one CPU and with no daemon, which gives 0.6 to 0.86. Only the older mode is exact.
        web, db = virt.used(*NAMES, seconds=6)
        assert web / (web + db) > 0.55
        virt.virsh(*(f"{pin} 1" for pin in PINS))
    virt.host.write(CGROUP_MODE, "smp")
    web, db = virt.used(*NAMES, seconds=6)
    virt.host.write(CGROUP_MODE, "concur")
    assert web / (web + db) == pytest.approx(0.75, abs=0.06)
    virt.virsh(*UNPIN)

    # The first is for each vCPU, and the second for the whole domain.
    virt.virsh("schedinfo web --live vcpu_period=100000 vcpu_quota=20000",
               "schedinfo db-1 --live global_period=100000 global_quota=30000")
    assert virt.used(*NAMES, seconds=4) == pytest.approx([0.4, 0.3], abs=0.06)

    top = virt.ask("top --once")["vms"]
    assert {(vm["name"], vm["manager"], vm["pid"]) for vm in top} == {
        (name, "libvirt", virt.pid(name)) for name in NAMES}
    doctor = json.loads(virt.host.run("kvmsched doctor --interval 2s --json", check=False).stdout)
    changes = {finding["vm"]: finding["change"] for finding in doctor["findings"]
               if finding["id"] == "throttled"}
    assert changes.keys() == set(NAMES)
    for change in changes.values():
        assert change.startswith("virsh ")
        virt.sh(change)
    assert sum(virt.used(*NAMES)) > 1.7


def test_a_suspended_domain_rests_and_a_grown_one_uses_its_new_vcpu(virt):
    virt.virsh("suspend web")
    web, db = virt.used(*NAMES)
    assert web < 0.02 and db > 1.7

    virt.virsh("resume web", "setvcpus web 3 --live")
    tids = virt.tids("web")
    assert len(tids) == 3
    before = virt.schedstat(tids[2])[0]
    until(lambda: virt.schedstat(tids[2])[0] > before + 1, "the new vCPU to run")
    [listed] = [vm for vm in virt.ask("vms")["vms"] if vm["name"] == "web"]
    assert [vcpu["tid"] for vcpu in listed["vcpus"]] == tids
    # Linux 7.3's own scheduler, which the affinity backend leaves in place, pays by the vCPU.
    web, db = virt.used(*NAMES, seconds=4)
    assert 0.45 < web / (web + db) < (0.55 if virt.backend == "scx" else 0.7)
    # Only an operating system can give a vCPU back.
    virt.virsh("suspend db-1", "destroy web", "start web --paused")


def test_doctors_change_takes_effect_on_a_transient_domain(libvirt):
    libvirt.host.write("/tmp/domain.xml", DOMAIN.format(
        name="brief", bios=BIOS, devices="",
        outside="<cputune><global_period>100000</global_period>"
                "<global_quota>30000</global_quota></cputune>"))
    libvirt.virsh("create /tmp/domain.xml")
    try:
        for finding in json.loads(libvirt.host.run("kvmsched doctor --json --vm brief",
                                                   check=False).stdout)["findings"]:
            libvirt.sh(finding["change"])
        assert libvirt.used("brief")[0] > 0.9
    finally:
        libvirt.virsh("destroy brief")


def test_libvirt_takes_the_hint_device_as_printed(libvirt):
    name, unit = "hinted-1", "kvmsched-hint@hinted-1"
    file = f"/run/kvmsched/hints/{name}"
    libvirt.sh(f"systemctl stop kvmsched libvirtd && systemctl enable libvirtd {unit} && "
               "systemctl start multi-user.target")
    assert (0 < int(libvirt.show("ActiveEnterTimestampMonotonic", unit))
            <= int(libvirt.show("InactiveExitTimestampMonotonic", "libvirtd")))
    assert libvirt.succeeds(f"test -f {file}")

    printed = libvirt.sh(f"kvmsched hint {name}").replace("MAXMEM, without the G", "2")
    snippets = re.search(r"(<maxMemory.*)<devices>(.*)</devices>", printed, re.S)
    libvirt.define(name, *snippets.groups())
    libvirt.start("--backend scx")
    try:
        libvirt.virsh(f"start {name} --paused", f"resume {name}", f"suspend {name}")
        served = f"pid {libvirt.pid(name)} gets hints through the file {name}"
        until(lambda: served in libvirt.log(), "hints")
        identity = libvirt.sh(f"stat -c '%U %i' {file}")
        assert identity.startswith("libvirt-qemu ")

        libvirt.sh(f"systemctl stop kvmsched {unit} && systemctl start kvmsched {unit}")
        # The scheduler finds a VM that is suspended only once it runs.
        libvirt.virsh(f"resume {name}")
        until(lambda: served in libvirt.log(), "hints after a restart")
        assert libvirt.sh(f"stat -c '%U %i' {file}") == identity
    finally:
        libvirt.succeeds(f"virsh destroy {name}; systemctl stop kvmsched")


# A second libvirtd with folders and a name of its own, which stands for another host.
OTHER_HOST = """\
echo other >/proc/sys/kernel/hostname
mkdir -p /tmp/other /etc/libvirt /var/lib/libvirt /var/log/libvirt
for folder in /run /etc/libvirt /var/lib/libvirt /var/log/libvirt; do
    mount -t tmpfs none $folder
done
printf '%s\\n' 'unix_sock_dir = "/tmp/other"' 'auth_unix_rw = "none"' \\
    "host_uuid = \\"$(cat /proc/sys/kernel/random/uuid)\\"" >/etc/libvirt/libvirtd.conf
printf '%s\\n' 'cgroup_controllers = []' 'namespaces = []' 'stdio_handler = "file"' \\
    'security_driver = "none"' >/etc/libvirt/qemu.conf
exec libvirtd
"""
OTHER = "virsh -q -c 'qemu+unix:///system?socket=/tmp/other/libvirt-sock'"
TAGS = "<metadata><k:tags xmlns:k='urn:kvmsched:1'>db gold</k:tags></metadata>"


def test_settings_follow_a_tag_through_a_live_migration(libvirt):
    def reserved():
        return [vm["reserved"] for vm in libvirt.ask("vms")["vms"]
                if vm["pid"] == libvirt.pid("mover") and vm["source"] == "scheduler"]

    libvirt.host.write("/etc/kvmsched.conf",
                       "[tag gold]\nreserve = 50%\n[tag silver]\nreserve = 25%\n")
    libvirt.host.write("/tmp/other.sh", OTHER_HOST)
    libvirt.host.write("/tmp/domain.xml",
                       DOMAIN.format(name="mover", bios=BIOS, outside=TAGS, devices=""))
    libvirt.start("--backend scx")
    libvirt.sh("systemd-run --unit other unshare --mount --uts sh -e /tmp/other.sh")
    try:
        until(lambda: libvirt.succeeds("test -S /tmp/other/libvirt-sock"), "the other host", 30)
        libvirt.sh(f"{OTHER} create /tmp/domain.xml")
        libvirt.sh(f"{OTHER} migrate --live --unsafe mover qemu+unix:///system "
                   "--migrateuri tcp://127.0.0.1 --listen-address 127.0.0.1")
        until(lambda: reserved() == [1], "the reservation")
        first = next(line for line in libvirt.log().splitlines()
                     if f"(pid {libvirt.pid('mover')})" in line)
        assert "CPUs are reserved" in first

        libvirt.sh("virsh metadata mover urn:kvmsched:1 --key kvmsched "
                   "--set '<tags>Silver</tags>' --live")
        until(lambda: reserved() == [0.5], "the new tag to take effect")
    finally:
        print(libvirt.sh("journalctl -o cat -u other -u kvmsched -u libvirtd"))
        libvirt.sh("virsh destroy mover; systemctl stop other kvmsched; : >/etc/kvmsched.conf")
