# SPDX-License-Identifier: GPL-2.0-only
"""The benchmarks' path for real hardware, with the emulated host standing in for the hardware."""

import base64
import io
import json
import tarfile
from pathlib import Path

import pytest

from lab import Machine, boot, cache, image, root

PROJECT = Path(__file__).parents[2]


def install_driver(host):
    """The driver, and a cache whose entries are the host's own root and disk."""
    plain, packed = image.fetch(Machine.kernel), io.BytesIO()
    trees = [plain.root.tree, plain.kernel.tree]
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for path in (*PROJECT.glob("lab/*.*"), *PROJECT.glob("lab/lockstep/*"),
                     *PROJECT.glob("bench/**/*.py"), *PROJECT.glob("hunt/*.py")):
            tar.add(path, path.relative_to(PROJECT))
        for path in (path for tree in trees for path in tree.parent.iterdir() if path.is_file()):
            tar.add(path, "cache" / path.relative_to(cache.directory()))
    host.write("/tmp/driver", base64.b64encode(packed.getvalue()).decode())
    disk = f"cache/{plain.disk.parent.name}"
    host.run(" && ".join([
        "cd /tmp && base64 -d driver | busybox tar -xz", f"mkdir -p {disk} build/lab",
        f"ln -s /dev/vda {disk}/root.img", "ln -s /usr/local/bin build/lab/bin",
        *(f"ln -s / cache/{tree.parent.name}/tree" for tree in trees)]))


@pytest.mark.long
@pytest.mark.threaded
def test_a_full_size_run_writes_a_report_and_leaves_nothing_behind(booted):
    booted.close()
    with boot(Machine(cpus=2, memory_mib=3072, layers=(root.layer(["python3"]).tree,))) as host:
        install_driver(host)
        host.run("cd /tmp && KVMSCHED_CACHE=cache KVMSCHED_REAL_HOST=1-2 taskset -c 0-2 "
                 "python3 -m bench --full vhost --rounds 1 --only rtt-quiet", timeout=900)
        results = json.loads(host.read("/tmp/build/bench/vhost-partial.json"))
        report = host.read("/tmp/build/bench/vhost-partial.txt")
        left = host.run("ls /sys/fs/cgroup; ps -eo comm").stdout

    assert (results["manifest"]["real_cpus"], results["manifest"]["seconds"]) == ([1, 2], 10)
    assert {sample["side"] for sample in results["samples"]
            if sample["metrics"]["trips"] > 0} == {"default", "kvmsched"}
    assert "vhost: real host" in report
    assert not [name for name in ("kvmsched", "qemu", "ld-linux") if name in left], left
