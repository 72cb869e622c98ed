# SPDX-License-Identifier: GPL-2.0-only
"""Runs scenarios in the lab, or on the CPUs of this machine that KVMSCHED_REAL_HOST lists."""

import argparse
import functools
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from lab import LabError, real_cpus

from . import mail, observe, peers, runner
from .experiment import Scenario, Side, narrow
from .manifest import Manifest
from .rig import LAB_SIZE, Size
from .scenarios import SCENARIOS

FULL_SECONDS = 10


def _parser() -> argparse.ArgumentParser:
    def names(text: str) -> set[str]:
        return set(text.split(","))

    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    parser.add_argument("scenarios", nargs="+", choices=[*SCENARIOS, observe.NAME])
    parser.add_argument("--seed", type=int, default=1, help="of the order and the placements")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), metavar="DIR")
    parser.add_argument("--resume", action="store_true",
                        help="keep the rounds that the same command has finished")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=COMMAND",
                        help="one more sched_ext scheduler to compare with")
    size = parser.add_argument_group(
        "size", "Each guest has as many vCPUs as the host has CPUs. These keep their size: "
        + ", ".join(name for name, scenario in SCENARIOS.items() if not scenario.scales) + ".")
    size.add_argument("--full", action="store_true",
                      help=f"every CPU of KVMSCHED_REAL_HOST, and samples of {FULL_SECONDS} s")
    size.add_argument("--cpus", type=int, metavar="N", help=f"{LAB_SIZE.cpus} by default")
    size.add_argument("--seconds", type=float, metavar="S",
                      help=f"of a sample; {LAB_SIZE.seconds} by default")
    tuning = parser.add_argument_group("tuning", "These mark the run as partial.")
    tuning.add_argument("--rounds", type=int, metavar="N")
    tuning.add_argument("--only", type=names, metavar="CASE,...")
    tuning.add_argument("--sides", type=names, metavar="SIDE,...",
                        help="default, kvmsched, no-MECHANISM, or a peer")
    return parser


def _size(args: argparse.Namespace) -> Size:
    if args.full and not real_cpus():
        raise ValueError("--full needs KVMSCHED_REAL_HOST")
    usual = Size(len(real_cpus()), FULL_SECONDS) if args.full else LAB_SIZE
    size = Size(usual.cpus if args.cpus is None else args.cpus,
                usual.seconds if args.seconds is None else args.seconds)
    if size.cpus < 2:
        raise ValueError("the guests need at least two CPUs")
    if not 0.5 <= size.seconds <= 60:
        raise ValueError("--seconds must be from 0.5 to 60")
    return size


def _sides(scenario: Scenario, args: argparse.Namespace) -> list[Side]:
    if args.rounds is not None and args.rounds < 1:
        raise ValueError("--rounds must be at least 1")
    known_sides = list(dict.fromkeys(side.name for side in scenario.sides))
    for kind, asked, known in (("cases", args.only, list(scenario.cases)),
                               ("sides", args.sides, known_sides)):
        if asked and not asked.issubset(known):
            raise ValueError(f"the {kind} of {scenario.name} are {', '.join(known)}")
    sides = narrow(scenario.sides, args.rounds, args.only, args.sides)
    if not sides:
        raise ValueError(f"in {scenario.name}, none of those sides runs any of those cases")
    return sides


def run_all(jobs: Sequence[Callable[[], tuple[Manifest, str]]], output: Path) -> bool:
    """A scenario that fails does not cost the hours of the others. Returns whether none did."""
    runs, ok = [], True
    letter = output / time.strftime("mail-%Y%m%d-%H%M%S.txt")
    for job in jobs:
        try:
            runs.append(job())
            letter.write_text(mail.compose(runs))
        except (LabError, OSError) as error:
            print(f"bench: {error}", *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
            ok = False
    if letter.exists():
        print(f"All reports as one message: {letter}", file=sys.stderr)
    return ok


def main() -> int:
    parser = _parser()
    args = parser.parse_args()
    try:
        commands = peers.parse(args.peer)
        options = runner.Options(args.output, args.seed, _size(args), args.resume, commands)
        scenarios = [peers.add(SCENARIOS[name], commands)
                     for name in args.scenarios if name in SCENARIOS]
        if commands and not any(scenario.takes_peers for scenario in scenarios):
            raise ValueError("--peer is for " + ", ".join(
                name for name, scenario in SCENARIOS.items() if scenario.takes_peers))
        plans = [(scenario, _sides(scenario, args)) for scenario in scenarios]
    except (ValueError, LabError) as error:
        parser.error(str(error))
    jobs = [functools.partial(runner.run, scenario, sides, options) for scenario, sides in plans]
    if observe.NAME in args.scenarios:
        jobs.append(functools.partial(observe.run, args.output))
    try:
        return 0 if run_all(jobs, args.output) else 1
    except KeyboardInterrupt:
        print("bench: interrupted; --resume goes on from here", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
