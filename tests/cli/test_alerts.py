# SPDX-License-Identifier: GPL-2.0-only
"""The rules and the dashboard, on the series that the exporter gives for a tree of files."""

import json
import re
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

from test_terms import KVMSCHED, host  # noqa: F401

from bench.crowd import VCPUS, write_tree
from lab import prometheus
from lab.wait import REAL_TIME

RULES = prometheus.DATA / "prometheus/kvmsched.rules.yml"
STEP_S = 15


@contextmanager
def exporter(root, state_dir):
    """Gives its address, and a function that reads a fresh page."""
    def fetch():
        with suppress(OSError), direct.open(f"http://{address}/metrics", timeout=30) as reply:
            return reply.read().decode()

    def scrape():
        time.sleep(1.1)  # A page lives for a second.
        lines = REAL_TIME.until(fetch, "the exporter", 60).splitlines()
        return {series: float(value) for series, value
                in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}

    address = prometheus.free_address()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen([KVMSCHED, "metrics", "--listen", address, "--root", root,
                           "--state-dir", state_dir]) as process:
        try:
            yield address, scrape
        finally:
            process.terminate()


def test_only_vms_that_lose_what_they_paid_for_fire_alerts(tmp_path):
    def scope(name):
        return tmp_path / f"sys/fs/cgroup/machine.slice/machine-qemu\\x2d{pids[name]}.scope"

    # Of each vCPU's time: (what it runs, what it loses, what the VM's own quota of 2 CPUs holds).
    loads = {"victim": (0.3, 0.6, 0), "calm": (0.3, 0.02, 0), "at-cap": (0.5, 0.5, 0.2),
             "bursts": (0.2, 0.3, 0.3), "idle": (0.1, 0.9, 0), "meek": (0.1, 0.9, 0)}
    pids = {name: 100 * n for n, name in enumerate(loads, 1)}
    write_tree(tmp_path, list(loads), 0)
    (scope("idle") / "cpu.idle").write_text("1\n")
    (scope("meek") / "cpu.weight").write_text("1\n")
    with exporter(tmp_path, tmp_path) as (_, scrape):
        before = scrape()
        for name, (run, delay, held) in loads.items():
            (scope(name) / "cpu.stat").write_text(
                f"throttled_usec {round(VCPUS * held * STEP_S * 1e6)}\n")
            for tid in range(pids[name] + 3, pids[name] + 3 + VCPUS):
                (tmp_path / f"proc/{pids[name]}/task/{tid}/schedstat").write_text(
                    f"{round(1e6 + run * STEP_S * 1e9)} {round(1e6 + delay * STEP_S * 1e9)} 9\n")
        after = scrape()

    # The counters go on as they began. The host's demand assumes real time, and is left out.
    series = [{"series": name, "values": f"{value:f}+{value - before[name]:f}x40"}
              for name, value in after.items() if name in before]
    firing = [{"labels": 'ALERTS{alertname="VmStealHigh",alertstate="firing",severity="warning",'
                         'vm="victim"}', "value": 1}]
    (tmp_path / "test.yml").write_text(json.dumps({
        "rule_files": [str(RULES)], "evaluation_interval": f"{STEP_S}s",
        "tests": [{"interval": f"{STEP_S}s", "input_series": series, "promql_expr_test": [
            {"expr": "ALERTS", "eval_time": at, "exp_samples": firing} for at in ("2m", "9m")]}]}))
    subprocess.run([prometheus.program("promtool"), "test", "rules", tmp_path / "test.yml"],
                   check=True)


def test_the_rules_and_their_tests_name_only_metrics_that_exist(host):  # noqa: F811
    known = set(re.findall(r"# TYPE (\w+)", host.run("metrics").stdout))
    for file in (RULES, RULES.parents[2] / "tests/cli/alerts.yml"):
        assert set(re.findall(r"(?<![:\w])kvmsched_\w+", file.read_text())) - known == set()


def test_the_dashboard_shows_room_and_what_was_sold(host, tmp_path):  # noqa: F811
    panels = [panel for panel in prometheus.dashboard_queries(["timeseries"])
              if "rate(" not in panel]
    assert all(any(word in panel for panel in panels)
               for word in ("room", "demand", "credit", "cap", "reserve"))
    with (exporter(host.root, host.state_dir) as (address, _),
          prometheus.scraping([address], tmp_path) as query):
        REAL_TIME.until(lambda: query("kvmsched_room_cpus"), "two scrapes", 60)
        assert [panel for panel in panels if not query(panel)] == []
