# SPDX-License-Identifier: GPL-2.0-only
"""Debian's nginx and PostgreSQL in a guest, and a client that asks them at a fixed mean rate."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from lab import Guest, Job, root

from .rig import PATIENCE_S, Rig, finish

RATE = 800  # Requests a second.
POSTGRES_BIN = "/usr/lib/postgresql/17/bin"
AS_NOBODY = "setpriv --reuid nobody --regid nogroup --clear-groups"
NGINX_CONF = """\
user nobody nogroup;
worker_processes auto;
pid /tmp/nginx.pid;
events {}
http {
    access_log ACCESS_LOG;
    keepalive_requests 1000000;
    server { root /usr/share/nginx/html; }
}
"""
ACCOUNTS = ("CREATE TABLE accounts (id int PRIMARY KEY, name text); "
            "INSERT INTO accounts SELECT n, n FROM generate_series(0, 9999) n; ANALYZE accounts")


def await_port(guest: Guest, port: int) -> None:
    guest.run(f"until grep -qs ':{port:04X} ' /proc/net/tcp*; do sleep 0.1; done", PATIENCE_S)


def start_nginx(guest: Guest, access_log: str = "off") -> None:
    guest.write("/tmp/nginx.conf", NGINX_CONF.replace("ACCESS_LOG", access_log))
    guest.run("mkdir -p /var/lib/nginx && nginx -c /tmp/nginx.conf -e /tmp/nginx.log", PATIENCE_S)


def start_postgres(guest: Guest, log: str = "/tmp/pg/log", options: str = "") -> None:
    """A guest without a network serves only its socket in /tmp."""
    guest.run(" && ".join([
        f"{AS_NOBODY} {POSTGRES_BIN}/initdb --no-sync --no-locale -A trust -D /tmp/pg "
        "-c shared_buffers=32MB -c max_connections=10",
        "echo host all all samenet trust >>/tmp/pg/pg_hba.conf",
        f"echo '{ACCOUNTS}' | {AS_NOBODY} {POSTGRES_BIN}/postgres --single -D /tmp/pg postgres",
        f"{AS_NOBODY} {POSTGRES_BIN}/pg_ctl start -D /tmp/pg -l {log} "
        f"-o '-c listen_addresses={guest.address} -k /tmp -c autovacuum=off {options}'"]),
        PATIENCE_S)


class Server(NamedTuple):
    name: str
    package: str
    protocol: str
    port: int
    start: Callable[[Guest], None]

    def layer(self) -> Path:
        return root.layer([self.package]).tree

    def ask(self, rig: Rig, guest: Guest, warmup_s: float, seconds: float) -> Job:
        """The client stands for another machine. It runs on the harness's CPU, and as a real-time
        task, so that neither the instruments nor the scheduler under test can hold it up."""
        return rig.host.start(
            f"exec chrt --fifo 1 requests {self.protocol} {guest.address}:{self.port} "
            f"--rate {RATE} --seed {rig.rng.getrandbits(31)} --warmup {warmup_s:g} "
            f"--seconds {seconds:g}")

    def prepare(self, rig: Rig, guest: Guest) -> None:
        rig.notes.setdefault("programs", {})[self.package] = (
            root.layer([self.package]).versions[self.package])
        self.start(guest)
        finish(self.ask(rig, guest, 0, 0.5))  # The first requests find the guest's caches cold.


NGINX = Server("nginx", "nginx", "http", 80, start_nginx)
POSTGRES = Server("PostgreSQL", "postgresql-17", "postgres", 5432, start_postgres)
