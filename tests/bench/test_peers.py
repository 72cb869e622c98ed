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


def against(rival, rate, neighbour=1):
    """kvmsched does twice the default's work, which is 0.8 of the limit."""
    def sample(side, case, rate, neighbour=1):
        return Sample(0, side, case, 0, {"rate": rate, "rate_per_cpu": rate, "cpus": 2, "share": 1,
                                         "neighbour": neighbour})

    return verdicts("peers-2x", Results([each for name in SYNCHRONISING for each in (
        sample(DEFAULT, f"{name}-1x", 5), sample(DEFAULT, f"{name}-2x", 1),
        sample(KVMSCHED, f"{name}-2x", 2), sample(rival, f"{name}-2x", rate, neighbour))]))


@pytest.mark.parametrize("rival, said", [("scx_simple", "missed"), ("added", "missed"),
                                         ("packed", "missed"), ("short-slice", "met")])
def test_each_program_is_held_to_the_best_peer_or_pinning_by_its_cpu_time(rival, said):
    assert [verdict for claim, verdict in against(rival, 3).items()
            if "for each CPU-second" in claim] == [said] * len(SYNCHRONISING)


BY_GAIN, BY_LIMIT = "over the best peer that keeps shares", "part of the limit"


@pytest.mark.parametrize("rate, neighbour, spin, block", [
    (1, 1, BY_GAIN, BY_GAIN), (1.5, 1, BY_LIMIT, BY_GAIN), (3, 1, BY_LIMIT, BY_LIMIT),
    (3, 0.8, BY_GAIN, BY_GAIN)])
def test_a_gain_counts_over_peers_that_keep_shares_or_else_the_limit_does(
        rate, neighbour, spin, block):
    found = against("scx_simple", rate, neighbour)
    assert {claim: verdict for claim, verdict in found.items() if claim.startswith("those")} == {
        f"those that {kind}: {by}": "met" if by == BY_GAIN else "missed"
        for kind, by in (("spin", spin), ("block", block))}


@pytest.mark.parametrize("host, said", [("busy", ["met"]), ("quiet", ["met", "missed"])])
def test_overhead_is_held_to_scx_simple_only_while_nothing_waits(host, said):
    found = verdicts("overhead", Results([
        Sample(0, side, f"{host}-10-vms", 0, {"ns": ns})
        for side, ns in ((KVMSCHED, 10), ("scx_simple", 4), ("scx_flatcg", 11))]))
    assert [verdict for claim, verdict in found.items()
            if claim.startswith(f"{host}-10-vms: over")] == said
