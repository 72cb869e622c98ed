# SPDX-License-Identifier: GPL-2.0-only
"""What `check-config` makes of headings, amounts and included files, and `reload` by itself."""

import json
import subprocess
import tempfile
from pathlib import Path

import pytest

KVMSCHED = Path(__file__).parents[2] / "build/kvmsched"
UUID = "6f1c2a9e-3b7d-4c58-9a10-5e8f7d2b4c63"


def run(*args):
    return subprocess.run([KVMSCHED, *args], capture_output=True, text=True, timeout=60)


@pytest.fixture
def check(tmp_path):
    def check(text):
        (tmp_path / "main").write_text(text)
        done = run("check-config", "--json", tmp_path / "main")
        report = json.loads(done.stdout)
        assert done.returncode == (0 if report["valid"] else 2)
        return report

    return check


@pytest.mark.parametrize("heading, by, match", [
    ("tag gold", "tag", "gold"),
    ("TAG example.com/plan=g*", "tag", "example.com/plan=g*"),
    (f"uuid {UUID}", "uuid", UUID),
    ("vmid 100-199", "vmid", "100-199"),
    ("vmid 100 \u2013 199", "vmid", "100-199"),
    ("service ceph-osd@*", "service", "ceph-osd@*"),
])
def test_headings(check, heading, by, match):
    report = check(f"[{heading}]\nreserve = 1\n")
    [section] = report["settings"]["vms"]
    assert (section["by"], section["match"], report["warnings"]) == (by, match, [])


@pytest.mark.parametrize("line, fields", [
    ("class = spare", {"class": "spare"}),
    ("reserve = all", {"reserve_percent": 100}),
    ("reserve = 50 %", {"reserve_percent": 50}),
    ("reserve = none", {"reserve": 0}),
    ("limit = 1.5 CPUs", {"limit": 1.5}),
    ("limit = None", {"limit": 0}),
    ("baseline = 25%", {"baseline_percent": 25}),
    ("credit = 1.5 hours", {"credit_seconds": 5400}),
    ("credit = none", {"credit_seconds": 0}),
    ("When Spent: Limit", {"when_spent": "limit"}),
])
def test_a_key_sets_one_field_and_leaves_the_others_null(check, line, fields):
    [section] = check(f"[vm a]\n{line}\n")["settings"]["vms"]
    assert ({key: value for key, value in section.items() if value is not None}
            == {"by": "vm", "match": "a", "ignore": [], **fields})


@pytest.mark.parametrize("text, cause", [
    ("[vm a]\nlimit = 0", "would stop the VM"),
    ("[vm a]\nlimit = 1,5", "not a number of CPUs"),
    ("[vm a]\nbaseline = 150%", "from 1% to 100%"),
    ("[vm a]\nreserve = 0.001", "from 0.01 to 1024 CPUs"),
    ("[vm a]\ncredit = 30", "needs a unit"),
    ("[vm a]\ncredit = 367d", "from 1s to 366 days"),
    ("[vm a]\nwhen_spent = limt", "did you mean 'limit'"),
    ("[vm a]\ninclude = more", "belongs in the [global] section"),
    ("[service a]\nreserve = all", "a service has no vCPUs"),
    ("[service a]\nlimit = 1", "takes only 'reserve'"),
    ("\n[service /system.slice/a]", "the last part of a cgroup's path"),
    ("\n[vmid 199-100]", "a rising range"),
    ("\n[uuid 6f1c*]", "one UUID"),
    ("\n[tag]", "a tag or a pattern"),
    ("\ninclude = missing", "cannot include"),
])
def test_a_mistake_has_its_line_and_cause(check, text, cause):
    [error] = check(text)["errors"]
    assert (error["line"], error["file"]) == (2, None) and cause in error["message"]


def test_included_files_take_the_place_of_their_line(check, tmp_path):
    for name in "ba":
        (tmp_path / f"{name}.conf").write_text(f"version = 1\n[vm {name}]\nlimit = 1\n")
    settings = check("include = *.conf\ninclude = *.none\nshare_by = vm\n[vm c]\n")["settings"]
    assert [section["match"] for section in settings["vms"]] == ["a", "b", "c"]
    assert settings["share_by"] == "vm"


@pytest.mark.parametrize("text, cause", [("include = main", "cannot include another"),
                                         ("share_by = vcpu", "already set in another file")])
def test_a_mistake_in_an_included_file_names_that_file(check, tmp_path, text, cause):
    (tmp_path / "more").write_text(text)
    [error] = check("share_by = vm\ninclude = more\n")["errors"]
    assert (error["line"], error["file"]) == (1, f"{tmp_path}/more") and cause in error["message"]


def test_at_most_64_files_are_included(check, tmp_path):
    for n in range(64):
        (tmp_path / f"{n}.conf").touch()
    assert check("include = *.conf")["valid"]
    (tmp_path / "64.conf").touch()
    assert "at most 64 files" in check("include = *.conf")["errors"][0]["message"]


def test_reload_fails_without_a_daemon():
    # A socket's path has to be short.
    with tempfile.TemporaryDirectory() as state_dir:
        done = run("reload", "--state-dir", state_dir)
    assert done.returncode == 1 and f"no daemon runs in {state_dir}" in done.stderr
