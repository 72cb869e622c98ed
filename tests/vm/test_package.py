# SPDX-License-Identifier: GPL-2.0-only
"""The packages under real dpkg, rpm and systemd, and builds from a clone."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from affinity_support import stack
from installed import AS_NOBODY, PATIENCE_S, TOP, Debian, Rpm, documented, package, upload
from support import until

from bench.scheduler import await_probes
from lab import cache
from lab.archive import DEBIAN
from lab.system import SystemMachine

pytestmark = [pytest.mark.long, pytest.mark.threaded]

FIRST_RELEASE = "5aa853e"
LAST_RELEASE = "a376509"
HINT = "/run/kvmsched/hints/web"
UNITS = "kvmsched kvmsched-guest kvmsched-metrics kvmsched-record"


@dataclass(frozen=True)
class HintedMachine(SystemMachine):
    """With a hint device, it can stand in for a guest."""

    hint_args: tuple = ()

    def qemu_args(self):
        return [*super().qemu_args(), *self.hint_args]


def assert_dormant(debian):
    states = debian.host.run(f"systemctl is-enabled {UNITS}; systemctl is-active {UNITS}",
                             check=False).stdout.split()
    assert states == ["disabled"] * 4 + ["inactive"] * 4


@pytest.fixture(scope="module")
def trixie(booted):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        printed = subprocess.check_output(
            [TOP / "build/kvmsched", "hint", "--state-dir", folder, "lab"], text=True)
        words = re.search(r"-machine.*?memdev=hint", printed, re.S)[0].replace("MAXMEM", "8G")
        machine = HintedMachine(hint_args=tuple(words.replace("\\", "").split()))
        host = Debian(booted.host(machine, False))
        host.install()
        assert_dormant(host)
        yield host


@pytest.fixture
def debian(trixie):
    yield trixie
    trixie.sh(f"systemctl stop {UNITS}")
    trixie.clear()
    trixie.sh("! rm -r /run/systemd/system/kvmsched.service.d || systemctl daemon-reload")


def two_busy_vms(debian):
    return [debian.stranger_vm("--vcpus 2 0-1=busy-user") for _ in range(2)]


def freeze_while_narrowed(debian, vms):
    """A stopped daemon cannot give anything back by itself."""
    pid = debian.show("MainPID")

    def is_caught():
        debian.sh(f"kill -CONT {pid}")
        debian.await_narrowing(*(vm.tids for vm in vms))
        debian.sh(f"kill -STOP {pid}")
        return not debian.are_free(vms[0].tids + vms[1].tids)

    until(is_caught, "a frozen daemon with narrowed threads", PATIENCE_S)


def scrape(debian, port=9750):
    return debian.sh(f"exec 3<>/dev/tcp/127.0.0.1/{port} && "
                     "printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' >&3 && cat <&3")


def hinted_vm(debian):
    debian.sh(f"systemctl start kvmsched-hint@web && chown nobody {HINT}")
    return debian.stranger_vm("--vcpus 1", f"9<>{HINT}")


def abilities(debian):
    """What the scx daemon manages for another user's VM."""
    debian.start("--listen 127.0.0.1:9750")
    probes = until(lambda: [probe["live"] for probe in debian.daemon()["probes"]
                            if probe["why_not"] != "no VM is running"], "the probes")
    metrics = scrape(debian)
    return {"probes": all(probes), "hints": "gets hints" in debian.log(),
            "metrics": "kvmsched_denied_processes 0" in metrics
            and "kvmsched_vm_halt_poll_seconds_total{" in metrics
            and "kvmsched_vm_unavailable{" not in metrics}


def test_the_sandbox_takes_nothing_that_the_scx_backend_needs(debian):
    hinted_vm(debian)
    debian.override("CapabilityBoundingSet=~CAP_SYS_NICE")
    assert abilities(debian) == {"probes": True, "hints": True, "metrics": True}
    assert not re.search("warning|error", debian.log())
    status = debian.host.read(f"/proc/{debian.show('MainPID')}/status")
    assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status


@pytest.mark.parametrize("capability, ability", [
    ("CAP_SYS_ADMIN", "probes"), ("CAP_SYS_PTRACE", "hints"), ("CAP_DAC_OVERRIDE", "hints")])
def test_the_scx_backend_needs_its_capabilities(debian, capability, ability):
    hinted_vm(debian)
    debian.override(f"CapabilityBoundingSet=~{capability}")
    assert not abilities(debian)[ability]


def test_the_affinity_backend_needs_its_capability(debian):
    debian.override("CapabilityBoundingSet=~CAP_SYS_NICE")
    debian.start("--backend affinity")
    debian.provoke([vm.tids for vm in two_busy_vms(debian)],
                   lambda: "cannot change the CPUs" in debian.log(), "a refusal")


def test_only_root_reaches_the_daemon(debian):
    debian.start()
    pid = debian.daemon()["pid"]
    assert debian.sh("stat -c '%U %a' /run/kvmsched{,/socket,/lock}").splitlines() == [
        "root 755", "root 600", "root 600"]
    told = debian.host.run(f"{AS_NOBODY} kvmsched status --json", check=False)
    assert json.loads(told.stdout)["daemon"] is None and "Permission denied" in told.stderr
    assert not debian.succeeds(f"{AS_NOBODY} kvmsched hint mine")
    assert debian.daemon()["pid"] == pid


def test_reload_applies_and_sysrq_is_final(debian):
    debian.start()
    debian.sh("cp /etc/kvmsched.conf /tmp && sed -i 's/^#disable.*/disable = io/' "
              "/etc/kvmsched.conf && systemctl reload kvmsched")
    until(lambda: "io" not in debian.daemon()["mechanisms"], "the reload")
    debian.sh("cp /tmp/kvmsched.conf /etc && echo S >/proc/sysrq-trigger")
    until(lambda: debian.show("ActiveState") == "failed", "the unit to fail")
    assert debian.show("NRestarts") == "0" and not debian.is_scheduled()


def test_a_bad_file_fails_a_reload_and_ends_no_setting_at_a_restart(debian):
    debian.sh("cp /etc/kvmsched.conf /tmp && echo 'disable = boost' >/etc/kvmsched.conf")
    debian.start()
    debian.daemon()
    debian.host.write("/etc/kvmsched.conf", "disable = bost\n")
    assert not debian.succeeds("systemctl reload kvmsched")
    debian.sh("systemctl restart kvmsched")
    daemon = debian.daemon()
    assert "bost" in daemon["config_error"]
    assert "cosched" in daemon["mechanisms"] and "boost" not in daemon["mechanisms"]
    debian.sh("cp /tmp/kvmsched.conf /etc && systemctl reload kvmsched")


def test_the_watchdog_ends_only_a_hung_daemon_and_the_host_is_restored(debian):
    debian.override("WatchdogSec=10s", "RestartSec=1h",
                    "CapabilityBoundingSet=~CAP_SYS_ADMIN CAP_BPF CAP_PERFMON")
    debian.start("--backend affinity")
    time.sleep(12)
    assert debian.show("SubState") == "running"
    vms = two_busy_vms(debian)
    freeze_while_narrowed(debian, vms)
    until(lambda: debian.show("SubState") == "auto-restart", "the watchdog")
    assert debian.show("Result") == "watchdog"
    assert debian.are_free(vms[0].tids + vms[1].tids)


def test_the_docs_start_units_that_see_other_users_vms_under_any_scheduler(debian):
    debian.stranger_vm("--vcpus 1")
    debian.host.write("/etc/default/kvmsched", 'KVMSCHED_RECORD_OPTIONS="--interval 1s"\n')
    for command in documented("systemctl", "slow-vm.md", "capacity.md", "operating.md",
                              "reservations.md"):
        debian.sh(command)
    until(lambda: "kvmsched_daemon_up 1" in scrape(debian, 9751), "the daemon's figures")
    debian.sh("systemctl stop kvmsched")
    page = until(lambda: "kvmsched_active 0" in (page := scrape(debian, 9751)) and page, "its end")
    assert "kvmsched_vm_halt_poll_seconds_total{" in page and "kvmsched_headroom_cpus " in page
    assert len(debian.ask("capacity --at now")["vms"]) == 1
    assert debian.sh("stat -c %a /var/lib/kvmsched{,/history.db}").split() == ["700", "600"]
    assert not re.search("warning|error", debian.log("kvmsched-record"))
    debian.sh("systemctl disable kvmsched-metrics kvmsched-record")


def test_the_guest_unit_finds_its_device(debian):
    assert not debian.succeeds("ls /dev/dax*")
    debian.sh("systemctl start kvmsched-guest")
    assert debian.is_scheduled() and not re.search("warning|error", debian.log("kvmsched-guest"))
    debian.sh("systemctl stop kvmsched-guest")
    assert not debian.is_scheduled() and debian.show("Result", "kvmsched-guest") == "success"


def assert_at_work(debian, backend, vms):
    assert debian.daemon()["backend"] == backend
    if backend == "affinity":
        debian.await_narrowing(*(vm.tids for vm in vms))
    else:
        stack(debian, vms)
        assert debian.stacking(*vms)["stacked"] <= 0.05


def assert_restored(debian, vms):
    assert not debian.is_scheduled() and not debian.succeeds("pgrep -x kvmsched")
    assert debian.are_free(vms[0].tids + vms[1].tids)


def from_installed_to_removed(debian, backend):
    debian.sh("systemctl enable --now kvmsched kvmsched-hint@web")
    pid = debian.daemon()["pid"]
    debian.install()  # An upgrade.
    assert debian.daemon()["pid"] != pid

    vms = two_busy_vms(debian)
    assert_at_work(debian, backend, vms)
    debian.sh("systemctl stop kvmsched")
    assert_restored(debian, vms)

    debian.sh("systemctl start kvmsched")
    assert_at_work(debian, backend, vms)
    debian.remove()
    assert_restored(debian, vms)
    debian.clear()


def from_installed_to_purged(debian, backend):
    from_installed_to_removed(debian, backend)
    debian.sh("dpkg --purge kvmsched")
    assert debian.sh("find /etc /usr /var/lib -xdev -name '*kvmsched*'") == ""
    assert debian.succeeds(f"test -f {HINT}")  # A VM may have it.


def test_debian_13_from_installed_to_purged(trixie):
    """The last to use this machine."""
    trixie.host.write("/etc/default/kvmsched", "")
    from_installed_to_purged(trixie, "scx")


def test_debian_12_with_its_own_kernel_from_installed_to_purged(booted):
    if "VERSION_CODENAME=bookworm" not in Path("/etc/os-release").read_text():
        pytest.skip("only a package that is built on Debian 12 installs there")
    debian = Debian(booted.host(SystemMachine(suite="bookworm", kernel="6.1"), False))
    debian.install()
    assert_dormant(debian)
    from_installed_to_purged(debian, "affinity")


def test_the_rpm_from_installed_to_erased(booted):
    """Debian's rpm and systemd stand in for Fedora's."""
    booted.close()
    host = Rpm(booted.host(SystemMachine(), False))
    host.install()
    assert_dormant(host)
    host.sh("echo '# mine' >>/etc/kvmsched.conf && mkdir /var/lib/kvmsched && "
            "touch /var/lib/kvmsched/history.db")
    from_installed_to_removed(host, "scx")
    assert set(host.sh("find /etc /usr /var/lib -xdev -path '*kvmsched*' ! -type d").split()) == {
        "/etc/kvmsched.conf.rpmsave", "/var/lib/kvmsched/history.db"}
    assert host.host.read("/etc/kvmsched.conf.rpmsave").endswith("# mine\n")
    assert host.succeeds(f"test -f {HINT}")
    booted.close()


def running_release(booted, commit, folder):
    """A host on which that release is installed, and schedules with a setting for our VMs."""
    if subprocess.run(["git", "cat-file", "-e", commit], cwd=TOP).returncode:
        pytest.skip(f"this checkout lacks the release {commit}")
    subprocess.run(f"git -C '{TOP}' archive {commit} | tar -x && make -s deb", shell=True,
                   cwd=folder, check=True)
    debian = Debian(booted.host(SystemMachine(), False))
    upload(debian.host, *folder.glob("build/kvmsched_*.deb"), "/root/old.deb")
    debian.sh("dpkg --install /root/old.deb && "
              "printf '[vm tinyvm]\\nclass = latency\\n' >>/etc/kvmsched.conf && "
              "systemctl enable --now kvmsched")
    return debian


def test_an_upgrade_from_the_last_release_keeps_its_history_and_vms(booted, tmp_path):
    def snapshot(when):
        return debian.ask(f"top --at @{when}")

    debian = running_release(booted, LAST_RELEASE, tmp_path)
    vms = two_busy_vms(debian)
    debian.host.write("/etc/default/kvmsched", 'KVMSCHED_RECORD_OPTIONS="--interval 1s"\n')
    debian.sh("systemctl enable --now kvmsched-record && sleep 10")
    began = int(debian.sh("date +%s")) - 5
    recorded, old_daemon = snapshot(began), debian.daemon()["pid"]
    assert len(recorded["vms"]) == 2

    before = [vm.progress() for vm in vms]
    upload(debian.host, package(), "/root/new.deb")
    debian.sh("dpkg --force-confold --install /root/new.deb")
    upgraded = int(debian.sh("date +%s && sleep 10"))
    assert debian.daemon()["pid"] != old_daemon and debian.is_scheduled()
    until(lambda: all((debian.seen(vm) or {}).get("class") == "latency" for vm in vms), "the class")
    assert all(min(vm.progress()) > min(counts) for vm, counts in zip(vms, before))
    assert ([(vm["pid"], vm["run"]) for vm in snapshot(began)["vms"]]
            == [(vm["pid"], vm["run"]) for vm in recorded["vms"]])
    compared = debian.ask(f"history --from @{began} --compare @{upgraded}")["vms"]
    assert {vm["pid"] for vm in compared} == {vm.pid for vm in vms}
    assert all(vm[side]["cpus"] > 0 for vm in compared for side in ("before", "after"))
    assert not re.search("warning|error", debian.log("kvmsched-record"))
    booted.close()


def test_an_upgrade_from_the_first_release_keeps_its_settings_and_vms(booted, tmp_path):
    debian = running_release(booted, FIRST_RELEASE, tmp_path)
    vms = two_busy_vms(debian)
    assert debian.daemon()["version"] == "0.1.0"

    before = [vm.progress() for vm in vms]
    upload(debian.host, package(), "/root/new.deb")
    debian.sh("echo 'reserve = 1,5' >>/etc/kvmsched.conf")
    assert "not restarted" in debian.sh("dpkg --force-confold --install /root/new.deb 2>&1")
    assert debian.daemon()["version"] == "0.1.0" and debian.is_scheduled()

    debian.sh("sed -i '$d' /etc/kvmsched.conf && dpkg --force-confold --install /root/new.deb")
    assert debian.daemon()["version"] != "0.1.0" and debian.is_scheduled()
    until(lambda: all((debian.seen(vm) or {}).get("class") == "latency" for vm in vms), "the class")
    assert all(min(vm.progress()) > min(counts) for vm, counts in zip(vms, before))
    assert not debian.succeeds("systemctl is-enabled kvmsched-metrics kvmsched-record")
    booted.close()


@pytest.fixture
def origin(tmp_path):
    """A repository with the latest commit."""
    if not (TOP / ".git").exists():
        pytest.skip("this tree is not a git checkout")
    path = tmp_path / "kvmsched.git"
    subprocess.run(["git", "clone", "--quiet", "--bare", "--depth=1", TOP.as_uri(), path],
                   check=True)
    return path


def assert_schedules(stage, program):
    daemon = stage.host.start(f"exec {program} run")
    until(lambda: daemon.done() or stage.ask("status")["active"], "the scheduler")
    assert not daemon.done(), daemon.wait().stderr
    vms = [stage.busy_vm(2) for _ in range(2)]
    await_probes(stage.host)
    stack(stage, vms)
    assert stage.stacking(*vms)["stacked"] <= 0.05
    daemon.signal(signal.SIGTERM)
    assert daemon.wait().status == 0


def test_a_clone_builds_a_program_that_needs_no_checkout(stage, origin, tmp_path):
    clone = tmp_path / "clone"
    subprocess.run(["git", "clone", "--quiet", origin.as_uri(), clone], check=True)
    subprocess.run(["make", "-s", "install", f"PREFIX={tmp_path}/prefix"], cwd=clone, check=True)
    shutil.rmtree(clone)
    upload(stage.host, tmp_path / "prefix/bin/kvmsched", "/tmp/kvmsched")
    assert_schedules(stage, "/tmp/kvmsched")


def test_a_fresh_debian_testing_builds_a_program_that_schedules(stage, origin, tmp_path):
    """It has the C library of Ubuntu 26.04, and the newest gcc, clang and libbpf.

    mmdebstrap makes the system in namespaces of its own, and deletes it afterwards."""
    subprocess.run(["make", "-s", "deps-package-test"], cwd=TOP, check=True)
    # The fresh system reaches the mirror as this machine does.
    (tmp_path / "apt.conf").write_text(cache.run_tool(
        "apt-config", "dump", "--no-empty", "Acquire::http", "Acquire::https",
        "Acquire::Check-Date", "Acquire::Check-Valid-Until"))
    steps = (f"chown -R root /{origin.name} && git clone file:///{origin.name} /source && "
             "cd /source && make && make install && cd / && mkdir bundle && "
             "cp usr/local/bin/kvmsched $(ldd usr/local/bin/kvmsched | grep -o '/[^ ]*') bundle && "
             "strip bundle/kvmsched")
    done = subprocess.run(
        ["mmdebstrap", "--mode=unshare", "--variant=apt", "--include=git,make",
         "--skip=chroot/mount/sys", "--dpkgopt=force-unsafe-io", f"--aptopt={tmp_path}/apt.conf",
         f"--keyring={DEBIAN.keyring}", f"--customize-hook=copy-in {origin} /",
         f'--customize-hook=chroot "$1" env -i PATH=/usr/bin:/usr/sbin sh -c {shlex.quote(steps)}',
         f"--customize-hook=tar-out /bundle {tmp_path}/bundle.tar",
         "testing", "/dev/null", DEBIAN.mirror()],
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=3600)
    assert done.returncode == 0, done.stdout
    assert not re.search(r"\.[ch]:[\d:]+ warning:", done.stdout), done.stdout

    upload(stage.host, tmp_path / "bundle.tar", "/tmp/bundle.tar")
    stage.host.run("busybox tar -xf /tmp/bundle.tar -C /tmp")
    assert_schedules(stage, "/tmp/bundle/ld-linux-x86-64.so.2 --library-path /tmp/bundle "
                            "/tmp/bundle/kvmsched")


def test_a_kernel_that_may_deadlock_is_scheduled_once_systemd_has_finished(booted):
    debian = Debian(booted.host(SystemMachine(kernel="6.18"), False))
    debian.install()
    debian.sh("systemctl is-system-running --wait || true")
    debian.start()
    assert debian.is_scheduled() and "waiting for the boot" not in debian.log()
    assert float(debian.sh("cat /proc/uptime").split()[0]) < 300
    assert "deadlock" in debian.host.run("kvmsched doctor --interval 0.2", check=False).stdout
    debian.sh("systemctl stop kvmsched")
