# SPDX-License-Identifier: GPL-2.0-only
"""Classes, SIGHUP and the metrics port, with the scheduler loaded."""

import signal
import socketserver
import subprocess
import threading
from contextlib import contextmanager

import pytest
from support import until

from bench.scheduler import await_probes, kvmsched
from lab import prometheus

CONFIG = "/tmp/kvmsched.conf"
PORT = 9750


def test_a_class_changes_turns_and_not_shares(stage):
    def reload(text):
        stage.host.write(CONFIG, text)
        daemon.signal(signal.SIGHUP)

    def share_and_turn_ms():
        batch, other = stage.scheduled(tids, 2)
        return batch.ran / (batch.ran + other.ran), 1000 * batch.ran / batch.count

    vms = [stage.named_vm(name, f"--vcpus 1 0=busy-user --pin 0={stage.cpus[0]}")
           for name in ("batch", "other")]
    tids = [vm.tids[0] for vm in vms]
    stage.host.write(CONFIG, "throughput_turn = 16ms\n[vm bat*]\nclass = throughput\n")
    with kvmsched(stage.host, "--config", CONFIG) as daemon:
        until(lambda: (stage.seen(vms[0]) or {}).get("class") == "throughput", "the class")
        reload("[vm bat*]\nclas = latency\n")
        error = until(lambda: stage.ask("status")["daemon"]["config_error"], "the refusal")
        assert f"{CONFIG}:2: unknown key" in error
        share, turn_ms = share_and_turn_ms()
        assert share == pytest.approx(0.5, abs=0.04) and turn_ms > 11

        reload("[vm bat*]\nclass = latency\n")
        until(lambda: stage.seen(vms[0])["class"] == "latency", "the new class")
        assert stage.ask("status")["daemon"]["config_error"] is None
        share, turn_ms = share_and_turn_ms()
        assert share == pytest.approx(0.5, abs=0.04) and turn_ms < 8


def test_share_by_vm_gives_more_vcpus_no_more(stage):
    stage.host.write(CONFIG, "share_by = vm\n")
    with kvmsched(stage.host, "--config", CONFIG):
        assert stage.ask("status")["daemon"]["share_by"] == "vm"
        group = stage.group()
        vms = [stage.busy_vm(1), stage.busy_vm(6), stage.busy_vm(2, group), stage.busy_vm(8, group)]
        shares = stage.shares(*vms, warmup=2, seconds=5)
        # The promise, and one slot for each of eight vCPUs, which is 2% of what their VM gets.
        assert shares == pytest.approx([1 / 3, 1 / 3, 1 / 6, 1 / 6], rel=0.02 + 0.02)


def exchange(host, request):
    host.write("/tmp/request", request)
    return host.run(f"exec 3<>/dev/tcp/127.0.0.1/{PORT} && cat /tmp/request >&3 && cat <&3").stdout


@contextmanager
def relay(host):
    """A port on our loopback that passes requests and replies, unchanged, to the lab's."""
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            request = b""
            while not request.endswith(b"\r\n\r\n") and (line := self.rfile.readline()):
                request += line
            self.wfile.write(exchange(host, request.decode()).encode())

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@pytest.mark.long
def test_the_daemons_figures_reach_top_and_prometheus(stage, tmp_path):
    one, two = stage.cpus
    spinning = f"--vcpus 2 0=ipi:1 1=busy --pin 0={one} --pin 1={one}"
    helped, left_out = (stage.named_vm(name, spinning) for name in ("helped", "left-out"))
    capped = stage.busy_vm(1, stage.group(cpu_max=30000), f"--pin 0={two}")
    stage.host.write(CONFIG, "[vm left-out]\nopt_out = yes\n")

    with kvmsched(stage.host, "--config", CONFIG, "--listen", f"127.0.0.1:{PORT}"):
        await_probes(stage.host)
        until(lambda: (stage.seen(left_out) or {}).get("opted_out"), "the VM to opt out")
        vms = {vm["pid"]: vm for vm in stage.ask("top --interval 2s")["vms"]}
        assert vms[helped.pid]["boosts_per_s"] > 0 == vms[left_out.pid]["boosts_per_s"]
        assert vms[left_out.pid]["spins_per_s"] > 0
        assert vms[capped.pid]["held"] == pytest.approx(0.7, abs=0.1)

        page = exchange(stage.host, "GET /metrics HTTP/1.0\r\n\r\n").partition("\r\n\r\n")[2]
        subprocess.run([prometheus.program("promtool"), "check", "metrics"], input=page, text=True,
                       check=True)
        with (relay(stage.host) as port,
              prometheus.scraping([f"127.0.0.1:{port}"], tmp_path) as query):
            until(lambda: query("rate(kvmsched_ejections_total[1m]) == 0"), "two scrapes")
            # No VM here has credit or a reservation. tests/cli/test_alerts.py has such VMs.
            panels = [panel for panel in prometheus.dashboard_queries(["stat", "timeseries"])
                      if not any(word in panel for word in ("credit", "baseline", "kind="))]
            assert [panel for panel in panels if not query(panel)] == []
            (median,) = query('histogram_quantile(0.5, kvmsched_vm_wait_seconds_bucket'
                              '{vm="left-out"})')
            assert 0.001 < float(median["value"][1]) < 0.064
