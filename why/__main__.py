# SPDX-License-Identifier: GPL-2.0-only
"""Names the longest waits of a run with the rules that caused them, and draws it for Perfetto."""

import argparse
import json
import sys
from pathlib import Path

from hunt import hostfile
from hunt.model import BadHost
from lab import LabError

from . import perfetto, record, report
from .timeline import Timeline
from .tracefile import BadTrace, Trace

MAX_SECONDS = 10**9


def _seconds(text: str) -> float:
    if not 0 <= (value := float(text)) <= MAX_SECONDS:
        raise argparse.ArgumentTypeError("a time is a number of seconds, from 0 on")
    return value


def _count(text: str) -> int:
    if (value := int(text)) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return value


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--tenant", default="*", metavar="GLOB", help="only these VMs or tasks")
    common.add_argument("--top", type=_count, default=5, metavar="N", help="waits to name")
    common.add_argument("--from", type=_seconds, dest="start", metavar="S",
                        help="since the run began; for a host's file, its warm-up by default")
    common.add_argument("--to", type=_seconds, dest="end", default=MAX_SECONDS, metavar="S")
    common.add_argument("--output", type=Path, default=Path("build/why"), metavar="DIR")
    common.add_argument("--json", action="store_true", help="print one line for each trace")
    parser = argparse.ArgumentParser(prog="python3 -m why", description=__doc__)
    sources = parser.add_subparsers(required=True, dest="source")
    for name, what, purpose in (("simulate", "HOST", "run a host's file in the simulator"),
                                ("lab", "HOST", "run a host's file in the lab"),
                                ("read", "TRACE", "read a trace again")):
        sources.add_parser(name, parents=[common], help=purpose).add_argument(
            "file", type=Path, metavar=what)
    run = sources.add_parser("run", parents=[common],
                             help="run any command that uses the lab, or a simulator's test")
    run.add_argument("command", nargs="+", help="put -- before it")
    return parser


def _explain(path: Path, args: argparse.Namespace) -> None:
    timeline = Timeline(Trace(path), round((args.start or 0) * 1e9), round(args.end * 1e9))
    picture = args.output / f"{path.stem}.perfetto.json"
    perfetto.write(timeline, report.longest_waits(timeline, args.tenant, args.top), picture)
    summary = report.summarise(timeline, args.tenant, args.top)
    if args.json:
        print(json.dumps(summary | {"trace": str(path), "perfetto": str(picture)}))
    else:
        print(report.as_text(summary), f"\nThe trace is {path}. Perfetto opens {picture}.\n",
              sep="\n")


def _record(args: argparse.Namespace) -> tuple[int, list[Path]]:
    if args.source == "read":
        return 0, [args.file]
    if args.source == "run":
        return record.of_command(args.command, args.output)
    spec = hostfile.load(args.file)
    if args.start is None and spec.warmup_s < args.end:
        args.start = spec.warmup_s
    if args.source == "simulate":
        record.make("build/simulate")
        return 0, [record.in_simulator(spec, args.output / f"{args.file.stem}.trace")]
    record.make("all", "lab-tools")
    return 0, [record.in_lab(spec, args.output)]


def main() -> int:
    parser = _parser()
    args = parser.parse_args()
    if (args.start or 0) >= args.end:
        parser.error("--to must be later than --from")
    try:
        args.output.mkdir(parents=True, exist_ok=True)
        status, paths = _record(args)
        for path in paths:
            _explain(path, args)
        if status:
            raise LabError(f"the command ended with status {status}")
        if not paths:
            raise LabError("the command did not run the scheduler, so there is no trace")
    except (BadHost, BadTrace, LabError, OSError) as error:
        print(f"why: {error}", *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
        return 2 if isinstance(error, (BadHost, BadTrace)) else 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
