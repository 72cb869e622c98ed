# SPDX-License-Identifier: GPL-2.0-only
"""Runs scenarios in the lab, or on the CPUs of this machine that KVMSCHED_REAL_HOST lists."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from lab import LabError, Machine, open_host

from . import observe, record
from .experiment import Results, Scenario, Side, narrow, plan, take_samples
from .report import Report
from .rig import VCPUS, Rig
from .scenarios import SCENARIOS


def _run(scenario: Scenario, sides: Sequence[Side], seed: int, output: Path) -> None:
    partial = list(sides) != narrow(scenario.sides, None, None, None)
    stem = output / (scenario.name + "-partial" * partial)
    results, report = Results(), Report()
    with open_host(Machine(cpus=VCPUS)) as host:
        rig = Rig(host, scenario.guests, scenario.net, scenario.adapt)
        if scenario.prepare:
            scenario.prepare(rig)
        about = record.manifest(rig) | {"seed": seed, "partial": partial}
        try:
            for sample in take_samples(scenario, rig, plan(sides, seed), seed):
                results.samples.append(sample)
        except BaseException:
            record.save(output / f"{scenario.name}-aborted.json", scenario.name,
                        about | {"partial": True}, results, report)
            raise
    scenario.judge(results, report)
    record.publish(stem, scenario.name, about, results, report,
                   record.heading(scenario.name, about))


def _parser() -> argparse.ArgumentParser:
    def names(text: str) -> set[str]:
        return set(text.split(","))

    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    parser.add_argument("scenarios", nargs="+", choices=[*SCENARIOS, observe.NAME])
    parser.add_argument("--seed", type=int, default=1, help="of the order and the placements")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), metavar="DIR")
    tuning = parser.add_argument_group("tuning", "These mark the run as partial.")
    tuning.add_argument("--rounds", type=int, metavar="N")
    tuning.add_argument("--only", type=names, metavar="CASE,...")
    tuning.add_argument("--sides", type=names, metavar="SIDE,...",
                        help="default, kvmsched, no-MECHANISM")
    return parser


def main() -> int:
    parser = _parser()
    args = parser.parse_args()
    if args.rounds is not None and args.rounds < 1:
        parser.error("--rounds must be at least 1")
    runs = []
    for scenario in (SCENARIOS[name] for name in args.scenarios if name in SCENARIOS):
        for kind, asked, known in (("cases", args.only, list(scenario.cases)),
                                   ("sides", args.sides, [side.name for side in scenario.sides])):
            if asked and not asked.issubset(known):
                parser.error(f"the {kind} of {scenario.name} are {', '.join(known)}")
        sides = narrow(scenario.sides, args.rounds, args.only, args.sides)
        if not sides:
            parser.error(f"in {scenario.name}, none of those sides runs any of those cases")
        runs.append((scenario, sides))
    try:
        for scenario, sides in runs:
            _run(scenario, sides, args.seed, args.output)
        if observe.NAME in args.scenarios:
            observe.run(args.output)
    except LabError as error:
        print(f"bench: {error}", *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
