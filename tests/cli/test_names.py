# SPDX-License-Identifier: GPL-2.0-only
"""A VM is shown and chosen by its name, VMID, UUID, title or tag, on trees of files."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from test_doctor_command import STALL, add_vm, write
from test_report import found

from lab.bug_report import read_archive
from lab.wait import REAL_TIME

TOP = Path(__file__).parents[2]
KVMSCHED = TOP / "build/kvmsched"
UUID = "5ec2e7aa-1111-4222-8333-444455556666"
NOVA = ("<metadata><nova:instance xmlns:nova='http://openstack.org/xmlns/libvirt/nova/1.1'>"
        "<nova:name>{}</nova:name><nova:flavor name='m1.roomy'/></nova:instance></metadata>")
POD = "/kubepods.slice/kubepods-pod1.slice/compute"


def add(root, pid, cgroup, *command):
    add_vm(root, pid, "1 1 1")
    write(root / f"proc/{pid}/cmdline", "\0".join([*command, ""]))
    write(root / f"sys/fs/cgroup{cgroup}/cpu.weight", 100)
    for path in root.glob(f"proc/{pid}/**/cgroup"):
        write(path, f"0::{cgroup}")


def add_proxmox(root, pid, vmid, name, tags=""):
    add(root, pid, f"/qemu.slice/{vmid}.scope", "kvm", "-id", str(vmid), "-name", name)
    write(root / f"etc/pve/qemu-server/{vmid}.conf", f"name: {name}\ntags: {tags}")


def add_libvirt(root, pid, name, body, *options):
    add(root, pid, f"/machine.slice/machine-qemu{pid}.scope", "kvm", "-name", name, *options)
    write(root / f"run/libvirt/qemu/{name}.xml",
          f"<domstatus pid='{pid}'><domain><name>{name}</name>{body}</domain></domstatus>")


@pytest.fixture
def root(tmp_path):
    add_proxmox(tmp_path, 100, 107, "web", "golden;public")
    add_proxmox(tmp_path, 200, 108, "mail", "golden")
    add_libvirt(tmp_path, 300, "instance-0000002a", NOVA.format("webshop"), "-uuid", UUID)
    add_libvirt(tmp_path, 400, "erp",
                "<title>\n Books &amp;\n wages [EU] </title>" + NOVA.format("x"))
    add(tmp_path, 500, POD, "qemu-kvm", "-name", "guest=prod_ledger")
    return tmp_path


def run(root, *args, **options):
    places = [] if args[0] == "history" else ["--root", root, "--state-dir", root]
    return subprocess.run([KVMSCHED, *args, *places], capture_output=True, timeout=60,
                          **{"text": True, **options})


def chosen(root, *args):
    done = run(root, *args, "--json")
    return sorted(vm["pid"] for vm in json.loads(done.stdout)["vms"]) if done.stdout else []


@contextmanager
def recording(root):
    with subprocess.Popen([KVMSCHED, "record", "--interval=200ms", "--history", root / "history",
                           "--root", root, "--state-dir", root]) as recorder:
        try:
            REAL_TIME.until(lambda: chosen(root, "history", "--history", root / "history"), "VMs")
            yield ["--history", root / "history"]
        finally:
            recorder.terminate()


WORDS = {"web": [100], "107": [100], "vmid:107-108": [100, 200], UUID.upper(): [300],
         "webshop": [300], "title:web*": [300], "Books & wages [EU]": [400], "prod/ledger": [500],
         "prod_ledger": [500], "Golden": [100, 200], "tag:flavor=m1.*": [300, 400],
         "web*": [100], "name:107": [], "10": [], "10*": []}


def test_every_command_chooses_alike(root):
    for word, pids in WORDS.items():
        assert chosen(root, "vms", "--vm", word) == pids, word
    assert chosen(root, "top", "--interval=100ms", "--vm", "public", "--vm", "erp") == [100, 400]
    done = run(root, "doctor", "--interval=100ms", "--json", "--vm", "golden")
    assert json.loads(done.stdout)["vms"] == 2


def test_the_history_knows_vms_that_have_gone(root):
    with recording(root) as history:
        pass
    for folder in ("proc", "etc", "run"):
        shutil.rmtree(root / folder)
    for word, pids in WORDS.items():
        assert chosen(root, "history", *history, "--vm", word) == pids, word
    assert "instance-0000002a [webshop]" in run(root, "history", *history).stdout
    assert chosen(root, "top", "--at=now", *history, "--vm", "golden") == [100, 200]


def test_a_name_comes_first_and_the_other_meaning_is_pointed_out(root):
    add_proxmox(root, 600, 109, "107")
    assert chosen(root, "vms", "--vm", "107") == [600]
    assert "'vmid:'" in run(root, "vms", "--vm", "107").stderr
    assert chosen(root, "vms", "--vm", "vmid:107") == [100]


@pytest.mark.parametrize("word, status", [("nobody", 1), ("vmid:web", 2),
                                          ("uuid:7", 2), ("tag:", 2)])
def test_a_word_that_chooses_nothing_is_an_error(root, word, status):
    done = run(root, "top", "--once", "--vm", word)
    assert (done.returncode, done.stdout) == (status, "") and "--vm" in done.stderr


@pytest.mark.parametrize("command", [["vms"], ["top", "--once", "--interval=100ms"]])
def test_tables_show_it_within_80_columns(root, command):
    rows = [row for row in run(root, *command).stdout.splitlines() if "unavailable" not in row]
    for caption in ("web [VMID 107]", "instance-0000002a [webshop]", "erp [Books & wages [EU]]",
                    "prod/ledger"):
        [row] = (row for row in rows if row.endswith(f" {caption}"))
        assert len(row) <= 80


@pytest.mark.parametrize("command", ["doctor", "capacity"])
def test_a_vm_that_waits_is_shown_by_it(root, command):
    add_libvirt(root, 600, "odd", "<title>&#x9b;2J'%n</title>")
    for pid in (100, 300, 600):
        vcpu = root / f"proc/{pid}/task/{pid + 1}"
        write(vcpu / "stat", (vcpu / "stat").read_text().replace(") S ", ") R "))
        write(vcpu / "status", "Cpus_allowed_list:\t0-3\nvoluntary_ctxt_switches:\t1")
    text = " ".join(run(root, command, "--interval=300ms").stdout.split())
    for caption in ("web [VMID 107]", "instance-0000002a [webshop]", r"odd [\xc2\x9b2J'%n]"):
        assert caption in text
    report = json.loads(run(root, command, "--interval=300ms", "--json").stdout)
    assert {(107, None, None), (None, UUID, "webshop")} <= {
        (each["vmid"], each["uuid"], each["title"])
        for each in report["findings" if command == "doctor" else "vms"]}


def test_the_history_follows_a_uuid_through_a_restart_and_a_new_name(root):
    with recording(root):
        pass
    for pid in (300, 400):
        shutil.rmtree(root / f"proc/{pid}")
    add_libvirt(root, 600, "instance-0000002a", "", "-uuid", UUID.replace("5", "7"))
    add_libvirt(root, 700, "renamed", "", "-uuid", UUID)
    with recording(root) as history:
        REAL_TIME.until(lambda: 600 in chosen(root, "history", *history), "the new VMs")
    [vm] = json.loads(run(root, "history", *history, "--json", "--vm", UUID).stdout)["vms"]
    assert (vm["name"], vm["former_names"], vm["restarts"]) == ("renamed", ["instance-0000002a"], 1)


def test_json_and_the_info_series_have_it(root):
    vms = json.loads(run(root, "vms", "--json").stdout)["vms"]
    assert [[vm[key] for key in ("name", "vmid", "uuid", "title", "tags")] for vm in vms[:3:2]] == [
        ["web", 107, None, None, ["golden", "public"]],
        ["instance-0000002a", None, UUID, "webshop", ["flavor=m1.roomy"]]]
    [line] = (line for line in run(root, "metrics").stdout.splitlines() if "webshop" in line)
    assert line.startswith("kvmsched_vm_info{") and f'uuid="{UUID}"' in line


def test_a_title_stays_text_and_is_cut_between_characters(root):
    add_libvirt(root, 600, "odd", "<title>&#x9b;2J&#x202e;" + "\u00e9\u20ac" * 200 + "</title>")
    [row] = run(root, "vms", "--vm", "odd").stdout.splitlines()[1:]
    assert row.endswith(("\u00e9]", "\u20ac]")) and not {"\x9b", "\u202e"} & set(row)


def test_a_bug_report_has_them_only_when_asked(root):
    words = ["webshop", "wages", "golden", "roomy", "ledger", UUID]
    with recording(root) as history:
        pass
    for options, expected in (([], []), (["--names"], words)):
        done = run(root, "report", "--output=-", *history, *options, text=False)
        assert found(words, read_archive(done.stdout)) == expected


def test_firecracker_is_named_by_its_socket(tmp_path):
    for pid, options in ((100, ["/run/a/api.sock"]), (200, ["/run/b/api.sock"]),
                         (300, ["api.sock"]), (400, ["./api.sock"]), (500, ["x", "--id", "own"])):
        add(tmp_path, pid, "/", "firecracker", "--api-sock", *options)
        (tmp_path / f"proc/{pid}/cwd").symlink_to(f"/srv/{pid}")
    assert [vm["name"] for vm in json.loads(run(tmp_path, "vms", "--json").stdout)["vms"]] == [
        "/run/a/api.sock", "/run/b/api.sock", "/srv/300/api.sock", "/srv/400/api.sock", "own"]


def test_a_stalled_cluster_file_system_costs_only_its_own_tags(root, monkeypatch):
    source = STALL + """
int open(const char *path, int flags) { return openat(-100, path, flags); }
int open64(const char *, int) __attribute__((alias("open")));
"""
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", root / "stall.so", "-"], input=source,
                   text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(root / "stall.so"))
    done = run(root, "top", "--count=3", "--interval=100ms")
    assert done.stdout.count("[webshop]") == done.stdout.count("[VMID 107]") == 3
    assert done.stderr.count("tags could not be read") == 1

    done = subprocess.run([KVMSCHED, "check-config", root / "etc/pve/kvmsched.conf"],
                          capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "has not answered" in done.stderr


def test_check_config_has_a_default_file():
    done = subprocess.run([KVMSCHED, "check-config", "--json"], capture_output=True, timeout=60)
    assert json.loads(done.stdout)["file"] == "/etc/kvmsched.conf"
