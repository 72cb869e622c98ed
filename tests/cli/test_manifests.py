# SPDX-License-Identifier: GPL-2.0-only
"""A real kube-apiserver on loopback accepts the manifests. It has no nodes."""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from lab.prometheus import free_address
from lab.wait import REAL_TIME

pytestmark = pytest.mark.built

MANIFESTS = Path(__file__).parents[2] / "data/kubernetes"
# It stands in for the Prometheus Operator's, and checks no field.
POD_MONITOR = {
    "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
    "metadata": {"name": "podmonitors.monitoring.coreos.com"},
    "spec": {"group": "monitoring.coreos.com", "scope": "Namespaced",
             "names": {"kind": "PodMonitor", "plural": "podmonitors"},
             "versions": [{"name": "v1", "served": True, "storage": True, "schema": {
                 "openAPIV3Schema": {"type": "object",
                                     "x-kubernetes-preserve-unknown-fields": True}}}]}}


@pytest.fixture
def kubectl(tmp_path):
    def run(*args, **options):
        return subprocess.run(
            ["kubectl", f"--server=https://{api}", "--token=test", "--insecure-skip-tls-verify",
             "--kubeconfig=/dev/null", f"--cache-dir={tmp_path}", "--warnings-as-errors", *args],
            capture_output=True, text=True, timeout=60, env={"PATH": os.environ["PATH"]}, **options)

    api, store, key = free_address(), f"http://{free_address()}", tmp_path / "key"
    (tmp_path / "tokens").write_text("test,test,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", key], check=True)
    with ExitStack() as stack:
        for command in (
            ["etcd", f"--data-dir={tmp_path}/etcd", f"--listen-client-urls={store}",
             f"--advertise-client-urls={store}", f"--listen-peer-urls=http://{free_address()}"],
            ["kube-apiserver", f"--etcd-servers={store}", f"--cert-dir={tmp_path}",
             "--bind-address=127.0.0.1", f"--secure-port={api.partition(':')[2]}",
             "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
             f"--token-auth-file={tmp_path}/tokens", "--service-account-issuer=test",
             f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"]
        ):
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        REAL_TIME.until(lambda: run("get", "--raw=/readyz").returncode == 0, "the server", 120, 1)
        yield run


def test_the_manifests_and_their_pod_are_accepted(kubectl):
    def accepts(*args, **options):
        done = kubectl(*args, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    accepts("apply", "--filename=-", input=json.dumps(POD_MONITOR))
    accepts("wait", "--for=condition=Established", "crd", "--all")
    assert accepts("apply", "--validate=strict", "--filename", MANIFESTS).count(" created") == 5

    # No controller runs, and admission judges only pods.
    accepts("--namespace=kvmsched", "create", "serviceaccount", "default")
    daemon_set = json.loads(accepts("--namespace=kvmsched", "get", "ds/kvmsched", "--output=json"))
    accepts("--namespace=kvmsched", "create", "--filename=-", input=json.dumps({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"},
        "spec": daemon_set["spec"]["template"]["spec"]}))
    misspelt = (MANIFESTS / "kvmsched.yaml").read_text().replace("hostPID:", "hostPid:")
    assert kubectl("apply", "--validate=strict", "--filename=-", input=misspelt).returncode
