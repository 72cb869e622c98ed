# SPDX-License-Identifier: GPL-2.0-only
"""The DaemonSet's startup probe tells a good ConfigMap from a bad one."""

import subprocess
from pathlib import Path

import yaml

TOP = Path(__file__).parents[2]


def test_only_a_good_configuration_lets_a_pod_get_ready(tmp_path):
    kinds = {each["kind"]: each
             for each in yaml.safe_load_all((TOP / "data/kubernetes/kvmsched.yaml").read_text())}
    (container,) = kinds["DaemonSet"]["spec"]["template"]["spec"]["containers"]
    program, *args = container["startupProbe"]["exec"]["command"]
    good, file = kinds["ConfigMap"]["data"]["kvmsched.conf"], tmp_path / "conf"
    for text, status in ((good, 0), (good + "[vm db]\nreserve = lots\n", 2)):
        file.write_text(text)
        built = TOP / "build" / Path(program).name
        assert subprocess.run([built, *args, file]).returncode == status
