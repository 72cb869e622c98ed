# SPDX-License-Identifier: GPL-2.0-only
"""How much of a fault to give, and the means to keep one up for that long."""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass

from lab import Job, LabError

from ..site import Site


@dataclass(frozen=True)
class Dose:
    rng: random.Random
    seconds: float
    alone: bool = True  # No other fault is at work, so shares can be judged meanwhile.

    def seed(self) -> int:
        return self.rng.randrange(2**31)

    def rounds(self) -> Iterator[int]:
        """Counts from 1 until the time is up, and at least once."""
        end, count = time.monotonic() + self.seconds, 0
        while not count or time.monotonic() < end:
            count += 1
            yield count


def output_of(site: Site, dose: Dose, job: Job) -> str:
    status, stdout, stderr = job.wait(dose.seconds + site.patience_s)
    if status:
        raise LabError(f"a fault's own command ended with status {status}:\n{stdout}{stderr}")
    return stdout


def storm(site: Site, dose: Dose, body: str, among_guests: bool = False) -> int:
    """Repeats a script in the host, which is quicker than from here. Returns how often.

    In the script, `pick WORD...` sets $picked, and `nap N` sleeps for up to N < 1000 ms.
    """
    script = f"""
        set -e
        RANDOM={dose.seed()} round=0
        pick() {{ shift $((RANDOM % $#)); picked=$1; }}
        exec 9<> <(:)
        nap() {{ printf -v ms %03d $((1 + RANDOM % $1)); read -t 0.$ms -u 9 || true; }}
        end=$((${{EPOCHREALTIME/./}} + {dose.seconds * 1e6:.0f}))
        while ((!round || ${{EPOCHREALTIME/./}} < end)); do
            round=$((round + 1))
            {body}
        done
        echo $round"""
    host = site.host
    job = host.start_in(site.groups["load"], script) if among_guests else host.start(script)
    return int(output_of(site, dose, job))
