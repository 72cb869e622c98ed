# SPDX-License-Identifier: GPL-2.0-only
"""What the commands say of limits, credit and settings, given a stand-in for the daemon."""

import json
import re
import socketserver
import subprocess
import tarfile
import tempfile
import threading
from pathlib import Path

import pytest

from bench.crowd import write_tree
from lab import prometheus

KVMSCHED = Path(__file__).parents[2] / "build/kvmsched"
TIMES = {"run_ns": 0, "wait_ns": 0, "throttled_ns": 0}
COUNTERS = {"spins": 0, "misses": 0, "ipis": 0, "waits": [],
            "boosts": dict.fromkeys(["yield", "ipi", "interrupt", "kernel"], 0),
            "roles": dict.fromkeys(["vcpu", "vhost", "vmm"], TIMES)}
CREDIT = {"balance_seconds": 600.0, "full_seconds": 10800.0, "spent": False}
# The last has a starved vCPU.
VMS = {"tenant-db": {"reserve": 2.0, "reserved": 2.0},
       "tenant-late": {"reserve": 4.0, "reserved": 1.0},
       "tenant-vps": {"limit": 1.5, "baseline": 0.5, "credit": CREDIT},
       "tenant-ci": {"class": "spare"}}
SERVICE = "/system.slice/tenant-osd.service"


class Host:
    """A tree of files with VMs, and what the daemon answers there."""

    def __init__(self, root, state_dir):
        write_tree(root, list(VMS))
        self.root, self.state_dir = root, state_dir
        self.config = root / "tenant.conf"
        self.config.write_text("")
        self.set_scheduler("kvmsched")
        self.daemon = {
            "pid": 1, "version": "0", "backend": "scx", "mechanisms": [], "ejections": 0,
            "reloads": 0, "last_exit": None, "config_error": None, "probes": [], "quotas": [],
            "config_reads": 1, "config_path": "/tenant/other.conf", "free_to_reserve": 3.25,
            "services": [{"cgroup": SERVICE, "reserve": 1.0, "reserved": 1.0}]}

    def set_scheduler(self, name):
        folder = self.root / "sys/kernel/sched_ext"
        (folder / "root").mkdir(parents=True, exist_ok=True)
        (folder / "state").write_text("enabled\n" if name else "disabled\n")
        (folder / "root/ops").write_text(f"{name}\n")

    def answer(self):
        vms = [{"pid": 100 * n, "name": name, "counters": COUNTERS, **terms,
                "vcpus": [{"index": i, "id": i, "tid": 100 * n + 3 + i, "boosts": 0, "spins": 0}
                          for i in range(4)]}
               for n, (name, terms) in enumerate(VMS.items(), 1)]
        return json.dumps({"schema": 1, "daemon": self.daemon, "vms": vms}).encode()

    def run(self, *args):
        return subprocess.run([KVMSCHED, *args, "--root", self.root, "--state-dir", self.state_dir],
                              capture_output=True, text=True, timeout=60)

    def doctor(self, *args):
        return self.run("doctor", "--interval=100ms", "--config", self.config, *args)

    def lapses(self):
        """The ids of the warnings, which alone decide the exit code for a healthy VM."""
        done = self.doctor("--json", "--vm", "tenant-db")
        ids = [lapse["id"] for lapse in json.loads(done.stdout)["not_in_force"]]
        assert done.returncode == (3 if ids else 0)
        return ids


@pytest.fixture
def host(tmp_path):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(host.answer())

    # A socket's path has to be short.
    with (tempfile.TemporaryDirectory() as state_dir,
          socketserver.UnixStreamServer(f"{state_dir}/socket", Handler) as server):
        host = Host(tmp_path, state_dir)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield host
        server.shutdown()


def test_status_says_who_has_what(host):
    assert f"""
reserve:    tenant-db (pid 100) has 2.00 CPUs
reserve:    tenant-late (pid 200) has only 1.00 of 4.00 CPUs: no more is free to reserve on its CPUs
reserve:    service {SERVICE} has 1.00 CPUs
free:       3.25 CPUs can still be reserved
limit:      tenant-vps (pid 300) may use 1.50 CPUs
credit:     tenant-vps (pid 300) has 10min of 3.0h, and a baseline of 0.50 CPUs
spare:      tenant-ci (pid 400) runs on cores that nobody else wants
""" in host.run("status").stdout


@pytest.mark.parametrize("command", [["vms"], ["top", "--once", "--interval=100ms"]])
def test_tables_show_limits_and_credit(host, command):
    text = host.run(*command).stdout
    assert re.search(r"LIMIT  BASE CREDIT +NAME", text)
    assert re.search(r"1.50  0.50  10min +tenant-vps", text)
    assert re.search(r"spare +- +- +-  spare +tenant-ci", text)
    assert re.search(r"normal +1.00 +- +- +- +tenant-late", text)
    assert max(len(line) for line in text.splitlines() if "tenant" in line) <= 80


def test_status_says_what_the_operator_calls_a_vm(host):
    (host.root / "run/libvirt/qemu").mkdir(parents=True)
    (host.root / "run/libvirt/qemu/tenant-db.xml").write_text(
        "<domstatus pid='100'><domain><title>Books</title></domain></domstatus>")
    assert "tenant-db [Books] (pid 100) has 2.00 CPUs" in host.run("status").stdout


def test_metrics_show_them_too(host):
    text = host.run("metrics").stdout
    vps = '{vm="tenant-vps",pid="300"}'
    assert {f"kvmsched_vm_limit_cpus{vps} 1.5", f"kvmsched_vm_baseline_cpus{vps} 0.5",
            f"kvmsched_vm_credit_balance_seconds{vps} 600", f"kvmsched_vm_credit_spent{vps} 0",
            'kvmsched_vm_spare{vm="tenant-ci",pid="400"} 1', "kvmsched_free_to_reserve_cpus 3.25",
            f'kvmsched_service_reserve_cpus{{cgroup="{SERVICE}",kind="granted"}} 1',
            } - set(text.splitlines()) == set()
    subprocess.run([prometheus.program("promtool"), "check", "metrics"], input=text, text=True,
                   check=True)


def test_a_starved_spare_vm_is_no_fault(host):
    assert host.doctor("--vm", "tenant-ci").returncode == 0
    assert re.search(r"4   0.00 .* tenant-ci \(spare\)",
                     host.run("capacity", "--interval=100ms").stdout)


def test_a_report_hides_the_names(host):
    path = host.root / "report.tar.gz"
    assert host.run("report", "--output", path, "--config", host.config,
                    "--history", host.root / "none").returncode == 0
    with tarfile.open(path) as archive:
        files = {Path(member.name).name: archive.extractfile(member).read()
                 for member in archive if member.isfile()}
    assert json.loads(files["status.json"])["daemon"]["reservations"][0]["name"] == "vm1"
    assert [name for name, data in files.items() if b"tenant" in data] == []


def test_settings_need_a_daemon_that_schedules(host):
    host.config.write_text("[vm tenant-db]\nreserve = 2\n")
    assert host.lapses() == []
    host.set_scheduler("")
    assert host.lapses() == ["stepped-down"]
    host.state_dir = host.root / "none"
    assert host.lapses() == ["no-daemon"]
    assert re.search(r"not in force.\n\nwarning +no-daemon", host.doctor().stdout)
    host.set_scheduler("kvmsched")  # Its daemon does not answer other users.
    assert host.lapses() == []
    host.set_scheduler("")
    host.config.write_text("[vm tenant-db]\nignore = throttled\n")
    assert host.lapses() == []


def test_a_refused_or_changed_file_is_a_warning(host):
    host.daemon["config_digest"] = 12345
    assert host.lapses() == []
    (host.root / "link.conf").symlink_to(host.config)
    for path in (host.config, host.root / "link.conf"):
        host.daemon["config_path"] = str(path)
        assert host.lapses() == ["config-changed"]
    host.daemon["config_error"] = "k.conf:2: \033[2J"
    assert host.lapses() == ["config-refused"]
    assert "\033" not in host.doctor().stdout


def test_the_affinity_backend_keeps_only_some_settings(host):
    host.set_scheduler("")
    host.daemon["affinity"] = {"changes": 0, "undone": 0, "narrowed": []}
    host.config.write_text("[vm tenant-db]\nopt_out = yes\n")
    assert host.lapses() == []
    host.config.write_text("[vm tenant-db]\nclass = spare\n")
    assert host.lapses() == ["affinity-backend"]
