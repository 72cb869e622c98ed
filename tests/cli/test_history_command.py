# SPDX-License-Identifier: GPL-2.0-only
"""`kvmsched history` and --at, on a file that release 0.2.0 wrote and on one being recorded."""

import gzip
import json
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from bench.crowd import write_tree
from lab.wait import REAL_TIME

TOP = Path(__file__).parents[2]
KVMSCHED = TOP / "build/kvmsched"
# tests/unit/history/test_chronicle.c says what it holds. It begins at 08:00 UTC.
RELEASED = TOP / "tests/unit/history/release-0.2.0.db.gz"
DAY = "2027-01-15"


def ask(file, *args, zone="UTC"):
    return subprocess.run([KVMSCHED, *args, "--history", file], capture_output=True, text=True,
                          timeout=60, env=os.environ | {"TZ": zone, "LC_ALL": "C"})


def answer(file, *args, **options):
    done = ask(file, *args, "--json", **options)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def change(file, statement):
    with closing(sqlite3.connect(file)) as history, history:
        assert history.execute(statement).rowcount


@pytest.fixture
def released(tmp_path):
    file = tmp_path / "history.db"
    file.write_bytes(gzip.decompress(RELEASED.read_bytes()))
    return file


def test_an_episode_has_its_vm_its_times_its_steal_and_its_culprit(released):
    report = answer(released, "history", "--from", f"{DAY} 08:00-12:00", "--vm", "d*")
    [episode] = report["episodes"]
    assert report["schema"] == 1 and [vm["name"] for vm in report["vms"]] == ["db"]
    assert episode.items() >= {
        "vm": "db", "from": f"{DAY}T11:21:00Z", "to": f"{DAY}T11:22:00Z", "steal": 0.4,
        "kind": "waited", "meant": False, "culprit": {"kind": "process", "name": "ci"}}.items()


@pytest.mark.parametrize("zone", ["UTC", "CST6CDT,M3.2.0,M11.1.0", "IST-5:30", "<-03>3"])
def test_what_date_prints_is_taken(released, zone):
    for form in ("+%a %b %e %T %Z %Y", "+%a %d %b %Y %r %Z", "-R", "-Is", "-Im", "-Ins", "+@%s",
                 "--rfc-3339=ns", "+%a %F %T %Z", "+%F %T.%3N %z %Z"):
        text = subprocess.check_output(["date", "-d", f"{DAY}T11:21Z", form], text=True,
                                       env={"TZ": zone})
        report = answer(released, "history", "--from", text, "--to", f"{DAY}T11:23Z", zone=zone)
        assert report["from"] == f"{DAY}T11:21:00Z", text


def test_each_episode_in_the_json_has_its_own_vm_and_culprits(released):
    episodes = answer(released, "history", "--from", f"{DAY} 08:00-12:00")["episodes"]
    assert [(episode["vm"], episode["pid"], episode["culprits"]) for episode in episodes] == [
        ("shop", 10, [{"kind": "process", "name": "zstd", "share": 1}]),
        ("db", 20, [{"kind": "process", "name": "ci", "share": 1}])]
    assert answer(released, "history", "--from", f"{DAY} 09:00-10:00")["episodes"] == []


def test_a_comparison_has_two_equal_sides(released):
    report = answer(released, "history", "--compare", f"{DAY} 11:23")
    assert report["before"]["seconds"] == report["after"]["seconds"] == 120
    assert [(vm["name"], vm["before"]["steal"], vm["after"]["steal"]) for vm in report["vms"]] == [
        ("db", 0.2, 0), ("shop", 0, 0)]


def test_at_takes_the_worst_of_a_span_and_top_needs_no_terminal(released):
    span = f"{DAY} 08:00-12:00"
    assert answer(released, "doctor", "--at", span)["findings"][0]["vm"] == "shop"
    assert answer(released, "doctor", "--at", span, "--vm", "db")["findings"][0]["vm"] == "db"
    done = ask(released, "top", "--at", f"{DAY} 11:21:30")
    assert done.returncode == 0 and " db\n" in done.stdout


def test_doctor_mentions_the_episodes_near_a_calm_snapshot(released):
    question = ["doctor", "--at", f"{DAY} 11:24", "--vm"]
    assert "db waited for process ci\n" in ask(released, *question, "db").stdout
    report = answer(released, *question, "db")
    assert not report["findings"] and [each["vm"] for each in report["episodes"]] == ["db"]
    assert "episode" not in ask(released, *question, "shop").stdout


def test_a_calm_snapshot_beside_an_episode_is_no_all_clear(released, tmp_path):
    question = ["doctor", "--at", f"{DAY} 11:24"]
    assert ask(released, *question).stdout.startswith("This snapshot misses 1 episode ")
    assert "misses 1 episode " in answer(released, *question, "--vm", "db")["summary"]
    assert "found no fault" in answer(released, *question, "--vm", "shop")["summary"]
    (tmp_path / "conf").write_text("[vm db]\nignore = contended\n")
    assert "found no fault" in answer(released, *question, "--config", tmp_path / "conf")["summary"]


def test_a_span_is_not_cleared_by_a_snapshot_outside_its_episodes(released):
    question = ["doctor", "--at", f"{DAY} 11:20-11:25"]
    change(released, "UPDATE moments SET waiting = 9 WHERE at = 1800012300")
    assert [finding["vm"] for finding in answer(released, *question)["findings"]] == ["db"]

    change(released, "DELETE FROM moments WHERE at BETWEEN 1800012061 AND 1800012120")
    done = ask(released, *question)
    assert done.returncode == 3 and "misses 1 episode " in done.stdout


@pytest.mark.parametrize("when, words", [("11:24", ""), ("11:25:10", ""), ("11:20-11:25", ""),
                                         ("11:32", f"nothing was recorded at {DAY} 11:32"),
                                         ("11:23-11:50", f"recorded from {DAY} 11:25")])
def test_doctor_says_so_if_the_time_was_not_recorded(released, when, words):
    done = ask(released, "doctor", "--at", f"{DAY} {when}", "--vm", "shop")
    assert done.stdout and words in done.stderr and bool(words) == bool(done.stderr)


def test_a_vm_that_did_not_run_then_is_not_sought_among_todays(released):
    done = ask(released, "doctor", "--at", f"{DAY} 11:24", "--vm", "nobody")
    assert done.returncode == 1 and f"no VM that ran at {DAY} 11:24" in done.stderr


@pytest.mark.parametrize("args, status, words", [
    (["--from", "2020-01-01 02:00-04:00"], 1, f"the history begins at {DAY} 08:00:00"),
    (["--from", DAY, "--vm", "nobody"], 1, "--vm matches no VM"),
    (["--compare", "2020-01-01"], 1, "nothing was recorded before the change"),
    (["--compare", "2099-01-01"], 1, "nothing was recorded after the change"),
    (["--from", "teatime"], 2, "--from takes a time"),
    (["--from", "03:00 CST"], 2, "give an offset"),
    (["--from", DAY, "--to", "2020-01-01"], 2, "is not after --from"),
    (["--from", "02:00-04:00", "--to", "05:00"], 2, "there is no --to"),
    (["--from", DAY, "--compare", "2020-01-01"], 2, "is not between"),
])
def test_a_question_without_an_answer_is_an_error(released, args, status, words):
    done = ask(released, "history", *args)
    assert (done.returncode, done.stdout) == (status, "") and words in done.stderr


@pytest.mark.parametrize("damage", ["at = 9223372036854775807", "at = -9223372036854775807",
                                    "seconds = 1e300"])
def test_an_impossible_time_in_one_row_loses_no_other(released, damage):
    change(released, f"UPDATE moments SET {damage} WHERE id = (SELECT min(id) FROM moments)")
    done = ask(released, "history", "--compare", "2020-01-01", "--to", "2099-01-01")
    # A time that is out of range would be printed as nothing.
    assert done.returncode in (0, 1) and "at  " not in done.stderr and "at \\n" not in done.stderr
    assert answer(released, "history", "--from", DAY)["episodes"]


def test_a_running_recorder_can_be_asked_and_names_stay_text(tmp_path):
    file = tmp_path / "history.db"
    write_tree(tmp_path, ["calm", "\033]0;x\a'\n\"}%s\u00e9"])
    with subprocess.Popen([KVMSCHED, "record", "--interval=200ms", "--history", file,
                           "--root", tmp_path, "--state-dir", tmp_path]) as recorder:
        try:
            REAL_TIME.until(lambda: "waited" in ask(file, "history").stdout, "an episode", 60)
            text, report = ask(file, "history").stdout, answer(file, "history")
        finally:
            recorder.terminate()
    name = "\\x1b]0;x\\x07'\\x0a\"}%s\u00e9"
    assert f"{name} waited because of the load" in text and "\033" not in text
    assert {episode["vm"] for episode in report["episodes"]} == {name}
    assert "calm waited" not in text and "  calm\n" in text
