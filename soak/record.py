# SPDX-License-Identifier: GPL-2.0-only
"""What a soak leaves behind: progress lines, a log, the evidence of each failure, and a report."""

import json
import time
from collections import Counter
from pathlib import Path

from . import growth
from .plan import Step

LOG_VERSION = 1


class Record:
    def __init__(self, directory: Path, seed: int, replay: str) -> None:
        """`replay` holds the options that give the same plan."""
        directory.mkdir(parents=True)
        self.samples: list[growth.Sample] = []
        self._directory = directory
        self._replay = replay
        self._began = time.monotonic()
        self._struck: Counter[str] = Counter()
        self._failures: list[str] = []
        self._traps: list[str] = []
        self._log("start", version=LOG_VERSION, seed=seed, replay=replay)
        self._say(f"seed {seed}; writing to {directory}")

    def elapsed_s(self) -> float:
        return time.monotonic() - self._began

    def _log(self, event: str, **fields: object) -> None:
        with open(self._directory / "log.jsonl", "a") as log:
            print(json.dumps({"event": event, "at_s": round(self.elapsed_s(), 1), **fields}),
                  file=log)

    def _say(self, text: str) -> None:
        minutes, seconds = divmod(int(self.elapsed_s()), 60)
        print(f"soak: {minutes:2}:{seconds:02} {text}", flush=True)

    def begin(self, step: Step) -> None:
        self._struck.update(step.faults)
        self._log("step", **step._asdict())
        self._say(f"step {step.number}: {' + '.join(step.faults)}, {step.seconds:g} s")

    def end(self, step: Step, done: list[str], sample: growth.Sample) -> None:
        self.samples.append(sample)
        self._log("done", number=step.number, done=done, life=sample.life, load=sample.load,
                  figures=sample.figures)
        self._say(f"    {'; '.join(done)} ({len(self._failures)} failures so far)")

    def fail(self, step: Step, error: Exception, evidence: str, trap: bool) -> None:
        path = self._directory / f"step-{step.number}.txt"
        with open(path, "a") as file:
            print(evidence, file=file)
        cause = (str(error) or repr(error)).splitlines()[0]
        line = f"step {step.number} ({' + '.join(step.faults)}): {cause}; see {path}"
        (self._traps if trap else self._failures).append(line)
        self._log("trap" if trap else "failure", number=step.number, cause=cause)
        self._say(f"{'EMULATOR TRAP' if trap else 'FAILED'} in {line}")

    def _growth_lines(self) -> list[str]:
        life, load = (max(spans(self.samples), key=len) for spans in (growth.lives, growth.loads))
        lines = [f"Longest {what}: {len(span)} steps in {span[-1].at_s - span[0].at_s:.0f} s"
                 for what, span in (("load", load), ("life of a daemon", life))]
        if len(life) < growth.MIN_SAMPLES:
            lines.append("That is too short to judge growth.")
        lines.append(f"  {'In that life':24}{'first':>8}{'most':>8}{'last':>8}")
        return lines + [f"  {name:24}{values[0]:8g}{max(values):8g}{values[-1]:8g}"
                        for name, values in growth.series(life).items()]

    def report(self, complete: bool) -> bool:
        """Prints the report, and returns whether the soak has passed."""
        failures = [*self._failures, *growth.growth(self.samples)]
        if not self.samples:
            failures.append("no step was completed")
        verdict = "FAILED" if failures else "passed" if complete else "was interrupted"
        lines = [
            f"The soak {verdict}: {self._struck.total()} faults in {self.elapsed_s() / 60:.1f} "
            f"minutes, {len(failures)} failures, {len(self._traps)} emulator traps",
            *(f"  {name:24}{count:8}" for name, count in sorted(self._struck.items())),
            *(self._growth_lines() if self.samples else []),
            *(f"Failure: {line}" for line in failures),
            *(f"Emulator trap: {line}" for line in self._traps),
            f"To replay: python3 -m soak {self._replay} [--first-step N] [--last-step N]"]
        self._log("end", verdict=verdict, failures=failures)
        (self._directory / "report.txt").write_text("\n".join(lines) + "\n")
        print(*lines, sep="\n", flush=True)
        return complete and not failures
