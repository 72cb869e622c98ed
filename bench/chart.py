# SPDX-License-Identifier: GPL-2.0-only
"""Ratios to the default scheduler with their spread, drawn by gnuplot."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lab import cache

from .stats import Bound

SCRIPT = """\
set terminal svg size 760,{height} background "white" font "sans,12" noenhanced
set title {title}
set xlabel "throughput over the default scheduler's"
set logscale x 2
set xrange [{least}:{most}]
set yrange [{count}:-1]
set format x "%gx"
set ytics scale 0
set grid xtics
set arrow from 1,graph 0 to 1,graph 1 nohead
unset key
$rows << END
{rows}
END
plot $rows using 2:0:3:4:5:ytic(1) with xerrorbars pointtype 7 pointsize 0.6 linecolor rgb variable
"""
GAIN, LOSS = 0x1f5fa8, 0xc0392b


def _quoted(text: str) -> str:
    return '"' + "".join(char for char in text if char not in '"`\\\n') + '"'


def draw(path: Path, title: str, bars: Sequence[tuple[str, float, Bound]]) -> None:
    rows = [f"{_quoted(label)} {value} {low if low > 0 else value} "
            f"{high if high < math.inf else value} {GAIN if value >= 1 else LOSS}"
            for label, value, (low, high) in bars]
    values = [1, *(value for _, value, _ in bars)]
    with tempfile.NamedTemporaryFile("w") as script:
        script.write(SCRIPT.format(height=110 + 17 * len(rows), title=_quoted(title),
                                   count=len(rows), rows="\n".join(rows),
                                   least=min(values) / 2, most=max(values) * 2))
        script.flush()
        path.write_text(cache.run_tool("gnuplot", script.name))
