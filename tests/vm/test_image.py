# SPDX-License-Identifier: GPL-2.0-only
"""The image under crun, with the DaemonSet's own settings. The test plays the kubelet."""

import json
import re
import signal
import subprocess

import pytest
import yaml
from installed import TOP, upload
from support import Stage, until

from bench.scheduler import is_enabled
from lab import Lockstep, Machine, root

pytestmark = pytest.mark.long

MANIFESTS = {each["kind"]: each
             for each in yaml.safe_load_all((TOP / "data/kubernetes/kvmsched.yaml").read_text())}
POD = MANIFESTS["DaemonSet"]["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]
CAPABILITIES = CONTAINER["securityContext"]["capabilities"]["add"]
PODS = "/sys/fs/cgroup/kubepods.slice/kubepods-burstable.slice"


@pytest.fixture(scope="module")
def node(booted):
    subprocess.run(["make", "-s", "image"], cwd=TOP, check=True)
    version = CONTAINER["image"].partition(":")[2]
    host = booted.host(Machine(lockstep=Lockstep(), layers=(root.layer(["crun", "umoci"]).tree,)),
                       False)
    stage = Stage(host)
    upload(host, TOP / f"build/kvmsched-{version}.oci.tar", "/tmp/image.tar")
    host.run("cd /tmp && mkdir image && busybox tar -xf image.tar -C image && "
             f"umoci unpack --image image:{version} bundle && chmod 666 /dev/kvm && "
             "touch bundle/rootfs/etc/kvmsched.conf", timeout=600)
    host.run("mkdir -p " + " ".join(each["hostPath"]["path"] for each in POD["volumes"]
                                    if each.get("hostPath", {}).get("type") == "DirectoryOrCreate"))
    stage.unpacked = host.read("/tmp/bundle/config.json")
    host.run(f"mkdir -p {PODS} && cd {PODS}/.. && echo 1-2 >cpuset.cpus && "
             f"echo +cpu >cgroup.subtree_control && echo +cpu >{PODS}/cgroup.subtree_control")
    stage.pods = [f"{PODS}/kubepods-burstable-pod{n}.slice" for n in range(2)]
    # KubeVirt's QEMU has a user and pids of its own.
    for n, (pod, weight) in enumerate(zip(stage.pods, (4, 12))):
        host.start(f"mkdir {pod} && echo {weight} >{pod}/cpu.weight && echo $$ >{pod}/cgroup.procs "
                   "&& exec taskset -c 1-2 unshare --pid --fork setpriv --reuid=107 bash -c "
                   "'exec -a /usr/libexec/qemu-kvm tinyvm --vcpus 2 0-1=busy-user -- "
                   f"-name guest=prod_vm{n},debug-threads=on'")
    until(lambda: [len(vm["vcpus"]) for vm in stage.ask("vms")["vms"]] == [2, 2], "the VMs")
    yield stage
    booted.close()


def start_pod(node, capabilities=CAPABILITIES, **changed):
    data = MANIFESTS["ConfigMap"]["data"] | changed
    env = {each["name"]: each.get("value") or data[each["valueFrom"]["configMapKeyRef"]["key"]]
           for each in CONTAINER["env"]}
    sources = {each["name"]: each.get("hostPath", {"path": "/tmp/config"})["path"]
               for each in POD["volumes"]}
    mounts = {each["mountPath"]: {
        "destination": each["mountPath"], "source": sources[each["name"]], "type": "bind",
        "options": ["rbind", "ro" if each.get("readOnly") else "rw"]}
        for each in CONTAINER["volumeMounts"]}
    config = json.loads(node.unpacked)
    config["root"]["readonly"] = CONTAINER["securityContext"]["readOnlyRootFilesystem"]
    config["mounts"] = [*(each for each in config["mounts"] if each["destination"] not in mounts
                          and each["type"] != "mqueue"), *mounts.values()]
    config["process"] |= {
        "terminal": False,
        "env": [*config["process"]["env"], *map("=".join, env.items())],
        "args": config["process"]["args"][:1] + [
            re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], word) for word in CONTAINER["args"]],
        "capabilities": {kind: [f"CAP_{name}" for name in capabilities]
                         for kind in ("bounding", "effective", "permitted")}}
    # The network stays the host's, so that the test can reach the port.
    config["linux"]["namespaces"] = [{"type": kind} for kind in ("mount", "ipc", "uts", "cgroup")
                                     + ("pid",) * (not POD["hostPID"])]
    config["linux"]["cgroupsPath"] = "/kvmsched.scope"
    node.host.write("/tmp/config", data["kvmsched.conf"])
    node.host.write("/tmp/bundle/config.json", json.dumps(config))
    pod = node.host.start("exec crun run --bundle /tmp/bundle kvmsched")
    until(lambda: pod.done() or scrape(node), "the pod to be ready")
    assert not pod.done(), pod.wait().stderr
    return pod


def scrape(node):
    return node.host.run(f"busybox wget -qO- 127.0.0.1:{CONTAINER['ports'][0]['containerPort']}"
                         + CONTAINER["readinessProbe"]["httpGet"]["path"], check=False).stdout


def stop_pod(node, pod):
    if not pod.done():
        pod.signal(signal.SIGTERM)
    return pod.wait()


def test_it_only_observes_at_first(node):
    pod = start_pod(node)
    page = scrape(node)
    assert "kvmsched_vms 2" in page and set(re.findall(r'source="(\w+)"', page)) == {"scheduler"}
    assert 'vm_namespace="prod",vm_name="vm1"' in page
    assert not is_enabled(node.host) and stop_pod(node, pod).status == 0


def test_it_schedules_vms_outside_it_when_told_to(node):
    pod = start_pod(node, command="run",
                    **{"kvmsched.conf": "[cgroup /kubepods*/*pod0.slice]\nreserve = 1.2\n"})
    until(lambda: pod.done() or 'kind="granted"' in scrape(node), "the reservation")
    assert node.cpus_used(*node.pods) == pytest.approx([1.2, 0.8], abs=0.03)
    assert all(probe["live"] for probe in node.ask("status")["daemon"]["probes"])
    status, _, log = stop_pod(node, pod)
    assert status == 0 and "warning" not in log and not is_enabled(node.host)


def test_it_may_write_the_parameters_of_sched_ext(node):
    pod = start_pod(node)
    path = "/sys/module/sched_ext/parameters/bypass_lb_intv_us"
    before = node.host.read(path)
    pid = json.loads(node.host.run("crun state kvmsched").stdout)["pid"]
    node.host.run(f"echo 0 >/proc/{pid}/root{path}")
    assert int(node.host.read(path)) == 0 != int(before)
    node.host.write(path, before)
    stop_pod(node, pod)


@pytest.mark.parametrize("dropped", ["SYS_ADMIN", "SYS_PTRACE", "DAC_OVERRIDE"])
def test_it_needs_each_capability(node, dropped):
    """test_package.py shows that the affinity backend needs the last."""
    pod = start_pod(node, [name for name in CAPABILITIES if name != dropped])
    page = scrape(node)
    assert "kvmsched_vms 2" not in page or "warning" in stop_pod(node, pod).stderr
    stop_pod(node, pod)


@pytest.mark.parametrize("addresses", [
    pytest.param(["::1", "127.0.0.1"], id="both"),
    pytest.param(["127.0.0.1"], id="no-ipv6", marks=pytest.mark.machine(cmdline="ipv6.disable=1"))])
def test_the_pods_port_answers_in_each_family_that_the_node_has(stage, addresses):
    def answers(address):
        return "kvmsched_vms 0" in stage.host.run(
            f"exec 3<>/dev/tcp/{address}/{CONTAINER['ports'][0]['containerPort']} && "
            "printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' >&3 && cat <&3", check=False).stdout

    # With this setting, a socket of IPv6 takes no clients of IPv4 unless it asks to.
    only_v6 = "/proc/sys/net/ipv6/bindv6only"
    has_ipv6 = stage.host.run(f"echo 1 >{only_v6}", check=False).status == 0
    assert has_ipv6 == ("::1" in addresses)
    server = stage.host.start(
        f"exec kvmsched metrics --listen {MANIFESTS['ConfigMap']['data']['listen']}")
    until(lambda: server.done() or answers(addresses[0]), "the port")
    assert all(map(answers, addresses))
    stage.host.run(f"echo 0 >{only_v6}", check=has_ipv6)
    assert stop_pod(stage, server).status == 0
