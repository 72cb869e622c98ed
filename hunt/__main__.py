# SPDX-License-Identifier: GPL-2.0-only
"""Searches random hosts for a broken promise or a harmed VM. See docs/hunt.md."""

import argparse
import math
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from lab import LabError
from lab.image import BUILD

from . import hostfile, search
from .generator import draw_host
from .lockstep import BACKENDS, SCX, Lab
from .model import BadHost
from .search import Ground, Search

EXIT_FOUND, EXIT_TROUBLE = 1, 2
MAX_SEED = 20_000
MOST_CPUS = {"simulator": 512, "lab": 8}
MAX_LAB_CPUS = 64
MAX_JOBS = 1024


def _between(least: float, most: float, kind: type = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        value: float = kind(text)
        if not least <= value <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most}")
        return value

    return number


def _search_in(where: str, args: argparse.Namespace) -> tuple[str, bool]:
    with closing(Lab(args.against_itself, args.backend)) as lab:
        if where == "lab":
            ground = search.in_lab(lab)
            batches = search.lab_hosts(args.seed, min(args.cpus or MOST_CPUS[where], MAX_LAB_CPUS),
                                       args.backend)
        else:
            ground = search.in_simulator()
            batches = search.simulator_hosts(args.seed, args.cpus or MOST_CPUS[where])
        if args.against_itself:
            ground = ground._replace(faults=())
        hunt = Search(ground, BUILD / f"hunt/{args.seed}", 1 if where == "lab" else args.jobs,
                      not args.no_shrink)
        hunt.run(batches, 60 * args.minutes, args.hosts)
    suspects = f"; suspects at the first run: {lab.nr_suspects}" * (where == "lab")
    return hunt.summary() + suspects, hunt.has_passed


def _search(args: argparse.Namespace) -> bool:
    if args.against_itself and args.only == "simulator":
        raise LabError("--against-itself needs the lab, since only that has the default scheduler")
    if args.backend != SCX and args.only == "simulator":
        raise LabError(f"--backend {args.backend} needs the lab, since the simulator lacks it")
    needs_lab = args.against_itself or args.backend != SCX
    grounds = ["lab"] if needs_lab else [args.only] if args.only else list(MOST_CPUS)
    with ProcessPoolExecutor(len(grounds)) as pool:
        searches = [pool.submit(_search_in, where, args) for where in grounds]
    # One half's summary is worth having even if the other half has broken down.
    for summary, _ in (each.result() for each in searches if not each.exception()):
        print(summary)
    return all([each.result()[1] for each in searches])


@contextmanager
def _ground(args: argparse.Namespace) -> Iterator[Ground]:
    if args.backend != SCX and not args.lab:
        raise LabError(f"--backend {args.backend} needs --lab, since the simulator lacks it")
    with closing(Lab(backend=args.backend)) as lab:
        yield search.in_lab(lab) if args.lab else search.in_simulator()


def _replay(args: argparse.Namespace) -> bool:
    spec = hostfile.load(args.file)
    with _ground(args) as ground:
        findings = ground.judge([spec])[0]
    print(f"{search.describe(spec)}, at a load of {spec.load:.2f}")
    print("\n".join(map(str, findings))
          or ("Nobody is harmed." if args.lab else "Every promise holds."))
    return not findings


def _shrink(args: argparse.Namespace) -> bool:
    spec, deadline = hostfile.load(args.file), time.monotonic() + 60 * args.minutes
    with _ground(args) as ground:
        findings = [each for each in ground.judge([spec])[0] if args.check in (None, each.check)]
        if not findings:
            raise LabError(f"{args.file} passes {args.check or 'every check'}: nothing to shrink")
        spec, finding = search.smallest(ground, spec, findings[0], deadline)
    path = args.file.with_suffix(".shrunk.json")
    hostfile.save(spec, path)
    print(f"{search.describe(spec)}: {finding}\n{ground.replay_command(path)}")
    return True


def _draw(args: argparse.Namespace) -> bool:
    print(hostfile.dumps(draw_host(args.seed, args.cpus)))
    return True


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python3 -m hunt", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    hunt = commands.add_parser("search", help="judge random hosts, and shrink those that fail")
    replay = commands.add_parser("replay", help="judge the host in a file")
    shrink = commands.add_parser("shrink", help="make a failing host as small as it can be")
    draw = commands.add_parser("draw", help="print the simulator's host with a seed")
    for command, function in ((hunt, _search), (replay, _replay), (shrink, _shrink), (draw, _draw)):
        command.set_defaults(function=function)

    hunt.add_argument("--seed", type=_between(0, MAX_SEED), default=0)
    hunt.add_argument("--only", choices=MOST_CPUS, help="by default, both run side by side")
    hunt.add_argument("--hosts", type=_between(1, search.HOSTS_PER_SEED),
                      default=search.HOSTS_PER_SEED, help="stop after so many")
    hunt.add_argument("--cpus", type=_between(4, 512), help="of the largest machine")
    hunt.add_argument("--jobs", type=_between(1, MAX_JOBS), default=1,
                      help="simulated hosts to judge at once")
    hunt.add_argument("--no-shrink", action="store_true",
                      help="search for all of the time, and store failing hosts as they are")
    hunt.add_argument("--against-itself", action="store_true",
                      help="run the default scheduler on both sides, which must find nothing")
    for command in (hunt, shrink):
        command.add_argument("--minutes", type=_between(0, math.inf, float), default=10)
    for command in (hunt, replay, shrink):
        command.add_argument("--backend", choices=BACKENDS, default=SCX, help="of kvmsched")
    for command in (replay, shrink):
        command.add_argument("--lab", action="store_true", help="look for harm, in lockstep")
        command.add_argument("file", type=Path)
    shrink.add_argument("--check", help="by default, the one that fails by most")
    draw.add_argument("seed", type=_between(0, 2**31 - 1))
    draw.add_argument("--cpus", type=_between(4, 512), default=MOST_CPUS["simulator"],
                      help="as it was given to the search")
    return parser


def main() -> int:
    args = _parser().parse_args()
    try:
        return 0 if args.function(args) else EXIT_FOUND
    except (BadHost, LabError, OSError) as error:
        print(f"hunt: {error}", *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
        return EXIT_TROUBLE
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
