# SPDX-License-Identifier: GPL-2.0-only
"""Strikes a host that has busy guests with random faults, and checks it after each."""

import argparse
import itertools
import random
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

from lab import Machine

from .faults import FAULTS
from .plan import plan
from .record import Record
from .run import Soak


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6),
                        help="decides the faults and their order; random by default")
    parser.add_argument("--minutes", type=float, default=60,
                        help="no step begins after this long; 60 by default")
    parser.add_argument("--first-step", type=int, default=1, metavar="N")
    parser.add_argument("--last-step", type=int, metavar="N")
    parser.add_argument("--faults", nargs="+", choices=FAULTS, metavar="NAME",
                        help=f"only these, of: {', '.join(FAULTS)}")
    parser.add_argument("--kernel", default=Machine.kernel, metavar="SERIES")
    parser.add_argument("--no-linux", action="store_true", help="boot no Linux guests: quicker")
    parser.add_argument("--output", type=Path, default=Path("build/soak"), metavar="DIR",
                        help="gets a folder for each run; build/soak by default")
    args = parser.parse_args()
    if not args.minutes > 0:
        parser.error("--minutes must be above 0")
    if args.first_step < 1 or (args.last_step is not None and args.last_step < args.first_step):
        parser.error("--first-step must be at least 1, and --last-step no less than that")
    return args


def main() -> int:
    args = _arguments()
    replay = (f"--seed {args.seed} --kernel {args.kernel}" + " --no-linux" * args.no_linux
              + (f" --faults {' '.join(args.faults)}" if args.faults else ""))
    try:
        record = Record(args.output / time.strftime("%Y%m%d-%H%M%S"), args.seed, replay)
    except OSError as error:
        sys.exit(f"soak: cannot write to {error.filename}: {error.strerror}")
    steps = itertools.islice(plan(args.seed, args.faults or list(FAULTS)),
                             args.first_step - 1, args.last_step)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with closing(Soak(record, args.kernel, not args.no_linux)) as soak:
            for step in steps:
                if record.elapsed_s() > 60 * args.minutes or not soak.can_go_on():
                    break
                soak.take(step)
    except KeyboardInterrupt:
        record.report(complete=False)
        return 130
    return 0 if record.report(complete=True) else 1


if __name__ == "__main__":
    sys.exit(main())
