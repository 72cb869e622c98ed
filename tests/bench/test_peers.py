# SPDX-License-Identifier: GPL-2.0-only
"""Peers from the command line, and the verdicts on peers and on overhead."""

import pytest
from test_scenarios import verdicts

from bench import peers
from bench.contest import SYNCHRONISING
from bench.experiment import DEFAULT, KVMSCHED, Results, Sample
from bench.scenarios import SCENARIOS
from lab import LabError


@pytest.mark.parametrize("options, cause", [
    (["scx_lavd"], "NAME=COMMAND"), (["a b=true"], "NAME=COMMAND"), (["a= "], "NAME=COMMAND"),
    (["a='true"], "quotation"), (["spread=true"], "another side"),
    (["a=true", "a=false"], "another side"), (["a=/nowhere/scx"], "no program")])
def test_a_bad_peer_is_refused(options, cause):
    with pytest.raises(LabError, match=cause):
        peers.add(SCENARIOS["peers-2x"], peers.parse(options))


def test_a_peer_runs_every_case_as_often_as_the_default():
    default, *_, added = peers.add(SCENARIOS["peers-2x"], {"fifo": "scx_simple -f"}).sides
    assert added == default._replace(name="fifo")


def test_each_peer_is_a_target_of_its_own():
    rates = {DEFAULT: 1, KVMSCHED: 2, "spread": 1, "packed": 3, "scx_simple": 1.5, "added": 2.5}
    found = verdicts("peers-2x", Results([
        Sample(n, side, f"{name}-2x", 0, {"rate": rate})
        for n in range(3) for side, rate in rates.items() for name in SYNCHRONISING]))
    assert [found[f"throughput over {name}"]
            for name in (DEFAULT, "the best pinning", "scx_simple", "added")] == [
        "met", "missed", "met", "missed"]
    assert "throughput over scx_flatcg" not in found, "it did not run"


@pytest.mark.parametrize("simple, flatcg, verdict", [(6, 5, "met"), (4, 11, "met"),
                                                     (4, 9, "missed")])
def test_overhead_is_held_to_the_higher_allowance(simple, flatcg, verdict):
    found = verdicts("overhead", Results([
        Sample(n, side, "busy-10-vms", 0, {"ns": ns}) for n in range(3)
        for side, ns in ((KVMSCHED, 10), ("scx_simple", simple), ("scx_flatcg", flatcg))]))
    assert [said for claim, said in found.items()
            if claim.startswith("busy-10-vms: over")] == [verdict]
