# SPDX-License-Identifier: GPL-2.0-only
"""A scenario's tables and its line for each target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .chart import Panel
from .stats import Bound, Estimate, verdict

# How a figure is written.
PERCENT = "{:.1%}"
FINE_PERCENT = "{:.2%}"
MIB = "{:.1f} MiB"
TIMES = "{:.3f}x"
PLAIN = "{:.3f}"
WHOLE = "{:.0f}"


def show(estimate: Estimate, style: str, exact: bool) -> str:
    if not estimate.samples:
        return "-"
    if len(estimate.samples) == 1:
        return style.format(estimate.value)
    value, low, high = map(style.format, (estimate.value, *estimate.span(exact)))
    return f"{value} [{low}, {high}]"


def columns(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([lines[0], "  ".join("-" * width for width in widths), *lines[1:]])


class Target(NamedTuple):
    claim: str
    estimate: Estimate
    bound: Bound
    style: str
    exact: bool

    @property
    def verdict(self) -> str:
        return verdict(self.estimate, self.bound, self.exact)

    def __str__(self) -> str:
        limits = " and ".join(f"{words} {self.style.format(limit)}"
                              for words, limit in zip(("at least", "at most"), self.bound)
                              if math.isfinite(limit))
        count = len(self.estimate.samples)
        figure = (f"{show(self.estimate, self.style, self.exact)}, n={count}" if count
                  else "no figure")
        return f"{self.claim}, {limits}: {figure}: {self.verdict}"


@dataclass
class Table:
    rows: list[list[str]]
    exact: bool

    def _add(self, estimates: Sequence[Estimate], cells: list[str]) -> None:
        """Leaves out a row of which nothing was measured."""
        if any(estimate.samples for estimate in estimates):
            self.rows.append(cells + [""] * (len(self.rows[0]) - len(cells)))

    def row(self, label: str, style: str, *estimates: Estimate, ratios: int = 0) -> None:
        """The last `ratios` columns are ratios."""
        styles = [style] * (len(estimates) - ratios) + [TIMES] * ratios
        self._add(estimates, [label, *(show(*cell, self.exact) for cell in zip(estimates, styles))])

    def figures(self, label: str, *estimates: Estimate) -> None:
        """Estimates of any size, without their spread."""
        self._add(estimates, [label, *(f"{estimate.value:.4g}" if estimate.samples else "-"
                                       for estimate in estimates)])

    def styled(self, label: str, *cells: tuple[str, Estimate]) -> None:
        """Estimates that each have a style of their own, without their spread."""
        self._add([estimate for _, estimate in cells],
                  [label, *(style.format(estimate.value) if estimate.samples else "-"
                            for style, estimate in cells)])

    def beside(self, label: str, reported: str, style: str, *estimates: Estimate) -> None:
        """Somebody else's figure, and then ours."""
        self._add(estimates, [label, reported,
                              *(show(estimate, style, self.exact) for estimate in estimates)])


@dataclass
class Report:
    exact: bool = True  # Whether the figures come from lockstep.
    partial: bool = False  # Then a target that was not measured is left out, and not missed.
    tables: list[Table] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    bars: list[tuple[str, float, Bound]] = field(default_factory=list)  # Of the chart.
    panels: list[Panel] = field(default_factory=list)  # Of the chart, in place of bars.

    def bar(self, label: str, ratio: Estimate) -> None:
        if ratio.value > 0:
            self.bars.append((label, ratio.value, ratio.span(self.exact)))

    def panel(self, panel: Panel) -> None:
        """A partial run may lack the quiet host or the floor, and then has nothing to draw."""
        if all(panel.curves.values()) and math.isfinite(panel.floor):
            self.panels.append(panel)

    def table(self, *header: str) -> Table:
        self.tables.append(Table([list(header)], self.exact))
        return self.tables[-1]

    def target(self, claim: str, style: str, estimate: Estimate, *, at_least: float = -math.inf,
               at_most: float = math.inf) -> None:
        if estimate.samples or not self.partial:
            self.targets.append(
                Target(claim, estimate, Bound(at_least, at_most), style, self.exact))

    def text(self, heading: Sequence[str]) -> str:
        parts = ["\n".join(heading),
                 *(columns(table.rows) for table in self.tables if table.rows[1:]),
                 "\n".join(map(str, self.targets))]
        return "\n\n".join(filter(None, parts)) + "\n"
