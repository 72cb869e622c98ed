# SPDX-License-Identifier: GPL-2.0-only
"""Settings that come from a cluster's files, and files that are bad or away."""

from support import until

from bench.scheduler import kvmsched

CONFIG = "/tmp/kvmsched.conf"


def reserved(stage, vm):
    return (stage.seen(vm) or {}).get("reserved")


def test_reload_fails_on_a_bad_file_and_the_old_settings_stay(stage):
    stage.host.write(CONFIG, "[vm db]\nreserve = 1\n")
    db = stage.named_vm("db", "--vcpus 2 0-1=nap:50000")
    with kvmsched(stage.host, "--config", CONFIG):
        until(lambda: reserved(stage, db), "the reservation")
        stage.host.write(CONFIG, "[vm db]\nreserve = 1,5\n")
        status, _, errors = stage.host.run("kvmsched reload", check=False)
        assert status == 2 and f"{CONFIG}:2:" in errors
        assert reserved(stage, db) == 1

        stage.host.write(CONFIG, "[vm db]\nreserve = 75%\n")
        stage.host.run("kvmsched reload")
        assert reserved(stage, db) == 1.5
        assert "db" in stage.host.run("kvmsched status").stdout


def test_an_included_file_is_followed_and_may_go_away(stage):
    shared = "/tmp/cluster/kvmsched.conf"
    stage.host.run("mkdir -p /tmp/cluster")
    stage.host.write(CONFIG, f"include = {shared}\n")
    stage.host.write(shared, "[vm db]\nreserve = 0.5\n")
    db = stage.named_vm("db", "--vcpus 2 0-1=nap:50000")
    with kvmsched(stage.host, "--config", CONFIG):
        until(lambda: reserved(stage, db) == 0.5, "the reservation")
        stage.host.write(shared, "[vm db]\nreserve = 1\n")
        until(lambda: reserved(stage, db) == 1, "the change to be noticed", 10)
        stage.host.run("rm -r /tmp/cluster")
        assert shared in until(lambda: stage.ask("status")["daemon"]["config_error"], "the error")
        assert reserved(stage, db) == 1
