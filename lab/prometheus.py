# SPDX-License-Identifier: GPL-2.0-only
"""Debian's Prometheus, unpacked rather than installed: installing it would start a service."""

import json
import socket
import subprocess
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import cache
from .archive import Archive

# The oldest release that we run on, so that its programs run on the others too.
SUITE = "bookworm"
DATA = Path(__file__).parent.parent / "data"

_given_ports: set[int] = set()


def program(name: str) -> Path:
    """The path of `prometheus` or `promtool`."""
    def fill(entry: Path) -> None:
        native = cache.run_tool("dpkg", "--print-architecture").strip()
        Archive(SUITE, architecture=native).unpack(["prometheus"], entry)

    return cache.entry(f"prometheus-{SUITE}", fill) / "usr/bin" / name


def free_address() -> str:
    """Never the same twice, as the caller may not have bound an earlier one yet."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as free:
            if (port := free.getsockname()[1]) not in _given_ports:
                _given_ports.add(port)
                return f"127.0.0.1:{port}"


@contextmanager
def scraping(targets: Sequence[str], scratch: Path) -> Iterator[Callable[[str], Any]]:
    """Runs Prometheus with our rules, and gives a function that evaluates a query."""
    def query(expression: str) -> Any:
        url = f"http://{address}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        try:
            with direct.open(url, timeout=30) as reply:
                return json.load(reply)["data"]["result"]
        except OSError as error:
            if server.poll() is not None or getattr(error, "code", 503) != 503:
                raise
            return []

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    address = free_address()
    (scratch / "prometheus.yml").write_text(json.dumps({
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": [str(DATA / "prometheus/kvmsched.rules.yml")],
        "scrape_configs": [{"job_name": "kvmsched", "static_configs": [{"targets": targets}]}]}))
    with subprocess.Popen([program("prometheus"), f"--web.listen-address={address}",
                           f"--config.file={scratch}/prometheus.yml", "--log.level=warn",
                           f"--storage.tsdb.path={scratch}/data"]) as server:
        try:
            yield query
        finally:
            server.kill()


def dashboard_queries(kinds: Sequence[str]) -> list[str]:
    """Those of the dashboard's panels of these types, for all hosts and VMs."""
    panels = json.loads((DATA / "grafana/kvmsched.json").read_text())["panels"]
    return [target["expr"].replace("$__rate_interval", "1m").replace("$instance", ".*")
            .replace("$vm", ".*")
            for panel in panels if panel["type"] in kinds for target in panel["targets"]]
