# SPDX-License-Identifier: GPL-2.0-only
"""Debian's servers and long jobs, which the scheduler was not tuned to.

Their start-ups are too slow to emulate for each sample. So each starts once in the first guest and
never ends, and bench/workloads/progress.c thaws it for a sample and counts the work in its log.
A server's client runs in the same guest: the harness has one CPU, and would be the bottleneck.
"""

import math
import random
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from lab import Guest, Job, LabError, cache, root

from . import servers
from .everyday import Everyday
from .rig import PATIENCE_S, Metrics, Rig
from .servers import POSTGRES_BIN

PACKAGES = ("nginx", "wrk", "postgresql-17", "gcc", "make", "x264", "caddy",
            "openjdk-21-jdk-headless", "lammps", "openmpi-bin")
GUEST_MIB = 1024  # All the programs stay in memory.
LEAD_S = 0.1  # For which a program runs before its window.
START_S = 30  # In the guest's time, for a program to do the work of its start-up.
INPUTS = "/usr/local/share/applications"
LIBRARIES = "/usr/lib/x86_64-linux-gnu"
JAVA_BIN = "/usr/lib/jvm/java-21-openjdk-amd64/bin"
PGBENCH = f"PGHOST=/tmp PGUSER=nobody PGDATABASE=postgres {POSTGRES_BIN}/pgbench"
WIDTH, HEIGHT, FRAMES = 480, 272, 32
SOURCE = """\
int fold(int *a, int size)
{
    int sum = 0;
    for (int i = 1; i < size; i++)
        sum += a[i] > a[i - 1] ? a[i] * 3 : (a[i - 1] ^= sum) % 7;
    return sum;
}
"""


def _clip() -> bytes:
    """Raw video, in which the camera swings over a grainy pattern and back."""
    rng = random.Random(0)
    scene = [bytes(round(128 + 50 * math.sin(x * y / 3000) + 40 * math.sin(x / 9) + rng.gauss(0, 4))
                   for x in range(WIDTH + 2 * FRAMES)) for y in range(HEIGHT + FRAMES)]
    shifts = (min(frame, FRAMES - frame) for frame in range(FRAMES))
    return b"".join(b"".join(row[3 * shift:3 * shift + WIDTH] for row in scene[shift:][:HEIGHT])
                    + b"\x80" * (WIDTH * HEIGHT // 2) for shift in shifts)


def _inputs() -> Path:
    files = {path.name: path.read_bytes()
             for path in sorted(Path(__file__).with_name("inputs").iterdir())}
    files |= {"clip.yuv": _clip(), "unit.c": SOURCE.encode()}

    def fill(entry: Path) -> None:
        folder = entry / f"tree{INPUTS}"
        folder.mkdir(parents=True)
        for name, data in files.items():
            (folder / name).write_bytes(data)

    return cache.entry(f"inputs-{cache.key(INPUTS, files)}", fill) / "tree"


LAYERS = (lambda: root.layer(PACKAGES).tree, _inputs)


class Application(NamedTuple):
    name: str
    command: str  # Never ends. Its output goes to its log.
    mark: str  # Stands in the log for each unit of work.
    start_units: int  # After these, its start-up is over.
    set_up: Callable[[Guest, str], None] | None = None  # Takes the path of the log.
    samples: int = 1  # Its sample is as long as this many, if its units of work are large.

    @property
    def _log(self) -> str:
        return f"/tmp/{self.name}.progress"

    @property
    def _group(self) -> str:
        return f"/sys/fs/cgroup/{self.name}"

    @property
    def workload(self) -> str:
        """For sharing.measure()."""
        return f"progress {self._group} {self._log} {shlex.quote(self.mark)} --lead {LEAD_S}"

    def start(self, guest: Guest) -> Job:
        """Returns once the program is warm and frozen."""
        guest.run(f"mkdir {self._group} && install -m 666 /dev/null {self._log}")
        if self.set_up:
            self.set_up(guest, self._log)
        job = guest.start(f"echo $$ >{self._group}/cgroup.procs && cd /tmp && "
                          f"{{ {self.command}; }} >>{self._log} 2>&1")
        guest.run(f"until (( $(grep -cF -- {shlex.quote(self.mark)} {self._log}) "
                  f">= {self.start_units} )); do "
                  f"kill -0 {job.pid} && (( SECONDS < {START_S} )) || "
                  f"{{ tail -n 20 {self._log} >&2; exit 1; }}; sleep 0.05; done; "
                  f"echo 1 >{self._group}/cgroup.freeze", PATIENCE_S)
        return job


def _wrk(port: int) -> str:
    return (f"wrk --threads $(( ($(nproc) + 1) / 2 )) --connections $(( 8 * $(nproc) )) "
            f"--duration 1000h --timeout 10 http://127.0.0.1:{port}/index.html")


def _start_nginx(guest: Guest, log: str) -> None:
    servers.start_nginx(guest, access_log=log)


def _start_caddy(guest: Guest, log: str) -> None:
    guest.start("exec caddy file-server --listen 127.0.0.1:8080 --root /usr/share/nginx/html "
                f"--access-log 2>>{log}")
    servers.await_port(guest, 8080)


def _start_postgres(guest: Guest, log: str) -> None:
    servers.start_postgres(guest, log, "-c log_statement=mod -c checkpoint_timeout=1d "
                                       f"-c max_connections={4 * guest.spec.vcpus}")
    guest.run(f"{PGBENCH} --initialize --init-steps=dtGp", PATIENCE_S)


def _compile_java(guest: Guest, log: str) -> None:
    guest.run(f"{JAVA_BIN}/javac -J-XX:TieredStopAtLevel=1 -d /tmp {INPUTS}/Churn.java", PATIENCE_S)


def _write_makefile(guest: Guest, log: str) -> None:
    """A sample holds few files, so each counts in halves: by its command, and by gcc's warning.
    The jobs begin after different pauses, as they would otherwise all end at the same moments."""
    guest.write("/tmp/Makefile", "%.pause:\n\t@sleep $*e-3\n"
                                 "%.o:\n\tgcc -O2 -Wstack-usage=0 -fno-diagnostics-show-caret "
                                 f"-c {INPUTS}/unit.c -o /dev/null\n")


APPLICATIONS = (
    Application("nginx", _wrk(80), '" 200 ', 1000, _start_nginx),
    # At the smallest scale, the usual script would have all clients queue for one row.
    Application("pgbench", f"{PGBENCH} --no-vacuum --builtin simple-update --time 10000000 "
                           "--client $(( 2 * $(nproc) )) --jobs $(nproc)",
                "INSERT INTO pgbench_history", 200, _start_postgres),
    Application("gcc", "while make -j$(nproc) $(seq -f %g.pause 25 25 $(( 25 * $(nproc) ))) "
                       "$(seq -f %g.o 2000); do :; done", "-Wstack-usage=",
                40, _write_makefile, samples=2),
    Application("x264", f"while cat {INPUTS}/clip.yuv; do :; done | x264 --verbose --preset "
                        f"veryfast --demuxer raw --input-res {WIDTH}x{HEIGHT} -o /dev/null -",
                "frame=", FRAMES),
    Application("caddy", _wrk(8080), '"status":200', 500, _start_caddy),
    # The JVM would take a guest with so little memory for a desktop, and collect on one thread.
    # The young generation is small, so that a sample holds many collections. The heap is not,
    # since a full collection more or less would decide a sample.
    Application("java", f"{JAVA_BIN}/java -XX:+UseG1GC -Xms128m -Xmx128m -Xmn8m "
                        "-XX:+AlwaysPreTouch -Xlog:gc Churn", "batch", 4000, _compile_java),
    # The lab runs no package scripts, so Debian's alternatives are not set up.
    Application("lammps", f"LD_LIBRARY_PATH={LIBRARIES}/blas:{LIBRARIES}/lapack mpirun.openmpi "
                          "--allow-run-as-root --use-hwthread-cpus -n $(nproc) --mca pml ob1 "
                          f"--mca btl self,sm lmp -log none -nonbuf -in {INPUTS}/liquid.lammps",
                "step=", 50),
)


def measure(application: Application, host: Everyday, load: float, rig: Rig) -> Metrics:
    """A program starts for its first sample, so that a partial run starts no others."""
    if application.name not in rig.residents:
        rig.notes.setdefault("programs", {name: root.layer(PACKAGES).versions[name]
                                          for name in PACKAGES})
        rig.residents[application.name] = application.start(rig.guests[0])
    with rig.samples_of(application.samples * rig.seconds):
        metrics = host.workload(application.workload, load, rig)
    if rig.residents[application.name].done():
        raise LabError(f"{application.name} has ended")
    return metrics
