# SPDX-License-Identifier: GPL-2.0-only
"""Gives lab guests a hint device, in the way that `kvmsched hint` says to."""

import dataclasses
import json
import re
import shlex
from typing import Any

from lab import Guest, GuestSpec, Host, LabError


def with_hint_device(host: Host, spec: GuestSpec) -> GuestSpec:
    instructions = host.run(f"kvmsched hint {spec.name}").stdout.replace("\\\n", "")
    options = re.search(r"^ +(-machine .*)$", instructions, re.M)
    if not options:
        raise LabError(f"kvmsched hint names no options for QEMU:\n{instructions}")
    added = shlex.split(options[1].replace("MAXMEM", f"{spec.memory_mib + 1024}M"))
    return dataclasses.replace(spec, qemu_args=[*spec.qemu_args, *added])


def load_drivers(guest: Guest) -> None:
    """As udev would."""
    guest.run("modprobe -a device_dax dax_pmem nd_pmem nfit && "
              "until compgen -G '/dev/dax*'; do sleep 0.05; done")


def show(guest: Guest) -> Any:
    return json.loads(guest.run("kvmsched guest --show --json").stdout)
