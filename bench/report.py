# SPDX-License-Identifier: GPL-2.0-only
"""A scenario's tables and its line for each target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .stats import Bound, Estimate, verdict

# How a figure is written.
PERCENT = "{:.1%}"
FINE_PERCENT = "{:.2%}"
MIB = "{:.1f} MiB"
TIMES = "{:.3f}x"
PLAIN = "{:.3f}"
WHOLE = "{:.0f}"


def show(estimate: Estimate, style: str) -> str:
    if math.isnan(estimate.value):
        return "-"
    if estimate.low == -math.inf:
        return f"{style.format(estimate.value)} [no interval]"
    value, low, high = map(style.format, estimate[:3])
    return f"{value} [{low}, {high}]"


class Target(NamedTuple):
    claim: str
    estimate: Estimate
    bound: Bound
    style: str

    def __str__(self) -> str:
        limits = " and ".join(f"{words} {self.style.format(limit)}"
                              for words, limit in zip(("at least", "at most"), self.bound)
                              if math.isfinite(limit))
        figure = (f"{show(self.estimate, self.style)}, n={self.estimate.samples}"
                  if self.estimate.samples else "no estimate")
        return f"{self.claim}, {limits}: {figure}: {verdict(self.estimate, self.bound)}"


@dataclass
class Table:
    rows: list[list[str]]

    def row(self, label: str, style: str, *estimates: Estimate, ratios: int = 0) -> None:
        """Adds a row, unless none of it was measured. The last `ratios` columns are ratios."""
        styles = [style] * (len(estimates) - ratios) + [TIMES] * ratios
        if any(estimate.samples for estimate in estimates):
            cells = [label, *map(show, estimates, styles)]
            self.rows.append(cells + [""] * (len(self.rows[0]) - len(cells)))

    def figures(self, label: str, *estimates: Estimate) -> None:
        """Adds a row of estimates of any size, without their intervals."""
        if any(estimate.samples for estimate in estimates):
            self.rows.append([label, *(f"{estimate.value:.4g}" if estimate.samples else "-"
                                       for estimate in estimates)])

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in self.rows]
        return "\n".join([lines[0], "  ".join("-" * width for width in widths), *lines[1:]])


@dataclass
class Report:
    tables: list[Table] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    bars: list[tuple[str, Estimate]] = field(default_factory=list)  # Of the chart.

    def bar(self, label: str, ratio: Estimate) -> None:
        if ratio.samples:
            self.bars.append((label, ratio))

    def table(self, *header: str) -> Table:
        self.tables.append(Table([list(header)]))
        return self.tables[-1]

    def target(self, claim: str, style: str, estimate: Estimate, *, at_least: float = -math.inf,
               at_most: float = math.inf) -> None:
        self.targets.append(Target(claim, estimate, Bound(at_least, at_most), style))

    def text(self, heading: Sequence[str]) -> str:
        parts = ["\n".join(heading), *(str(table) for table in self.tables if table.rows[1:]),
                 "\n".join(map(str, self.targets))]
        return "\n\n".join(filter(None, parts)) + "\n"
