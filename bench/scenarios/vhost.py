# SPDX-License-Identifier: GPL-2.0-only
"""The report of 2012 on vhost-net: do three guests' workers share one CPU fairly? And does a
guest answer promptly on a full host?"""

import functools
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from lab import LabError

from ..experiment import DEFAULT, KVMSCHED, Boot, Case, Results, Scenario, Side, both_sides
from ..report import PLAIN, TIMES, WHOLE, Report
from ..rig import FOREVER, LEAD_S, PATIENCE_S, WARMUP_S, Metrics, Rig, finish
from ..stats import geomean, mean, pool, quotient

ROUNDS = 2
GUESTS = 3
ROUND_TRIP_S = 2
STREAM_PORT = 5001
ECHO_PORT = 5002


def _prepare(rig: Rig) -> None:
    rig.guests[0].start(f"tcp-rtt echo {rig.guests[0].address}:{ECHO_PORT}")


@contextmanager
def _workers_on_one_cpu(rig: Rig) -> Iterator[None]:
    def confine(cpus: list[int]) -> None:
        mask = ",".join(map(str, cpus))
        rig.host.run(" && ".join(f"taskset -pc {mask} {tid}" for tid in tids))

    names = " ".join(f"/proc/{guest.pid}/task/*/comm" for guest in rig.guests)
    tids = [path.split("/")[4]
            for path in rig.host.run(f"grep -l ^vhost- {names}", check=False).stdout.split()]
    if len(tids) != len(rig.guests):
        raise LabError(f"found {len(tids)} vhost workers for {len(rig.guests)} guests")
    confine(rig.host.guest_cpus[:1])
    yield
    confine(rig.host.guest_cpus)


def _stream(nr_guests: int, rig: Rig) -> Metrics:
    guests = rig.guests[:nr_guests]
    endpoints = [f"{guest.host_address}:{STREAM_PORT}" for guest in guests]
    rig.keep_busy([])
    with _workers_on_one_cpu(rig):
        # The sink shares the guests' CPUs: the harness's one would limit three streams.
        sink = rig.host.start_in(rig.host.cgroup("sink"), f"tcp-stream sink {' '.join(endpoints)} "
                                 f"--warmup {LEAD_S:g} --seconds {rig.seconds}")
        senders = [guest.start(f"tcp-stream send {to}") for guest, to in zip(guests, endpoints)]
        rig.host.run(rig.shuffle_command(nr_guests))
        metrics = finish(sink)
        for sender in senders:
            finish(sender)
    rates = list(metrics.values())
    if not any(rates):
        raise LabError("no stream carried any data")
    return {"mbit": sum(rates), "slowest": min(rates), "fastest": max(rates),
            "evenness": min(rates) / max(rates)}


def _round_trip(busy: bool, rig: Rig) -> Metrics:
    rig.keep_busy(range(1, GUESTS) if busy else [])
    # The client stands for another machine, so it stays on the harness's CPU.
    return finish(rig.host.start(f"{rig.shuffle_command(GUESTS)} && tcp-rtt client "
                                 f"{rig.guests[0].address}:{ECHO_PORT} "
                                 f"--warmup {WARMUP_S} --seconds {ROUND_TRIP_S}"))


def _round_trip_at_share(rig: Rig) -> Metrics:
    """The guest computes on half of its vCPUs, so fairness alone gives its wakers no head start."""
    load = rig.guests[0].start(f"compute --threads {len(rig.tids[0]) // 2} --work {rig.work} "
                               + FOREVER)
    metrics = _round_trip(True, rig)
    if load.done():
        raise LabError("the guest's own load has ended")
    load.signal(signal.SIGKILL)
    load.wait(PATIENCE_S)
    return metrics


def _judge_streams(results: Results, report: Report) -> None:
    table = report.table("1 KiB TCP messages, workers on one CPU", DEFAULT, KVMSCHED, "ratio")
    for case in STREAMS:
        default, ours = (results.series(side, case, "mbit") for side in (DEFAULT, KVMSCHED))
        table.row(f"{case}: Mbit/s in all", PLAIN, geomean(default), geomean(ours),
                  geomean(quotient(ours, default)), ratios=1)
        if case == "stream-1":
            report.target(f"{case}: throughput over the default's", TIMES,
                          geomean(quotient(ours, default)), at_least=0.985)
            continue
        evenness = [mean(results.series(side, case, "evenness")) for side in (DEFAULT, KVMSCHED)]
        table.row(f"{case}: slowest over fastest", PLAIN, *evenness)
        report.target(f"{case}: slowest over fastest", PLAIN, evenness[1], at_least=0.95)
    report.target("stream-2 and stream-3, pooled: sum over the default's", TIMES,
                  geomean(pool(results.ratio(f"stream-{n}", "mbit") for n in (2, 3))),
                  at_least=0.97)


def _judge_round_trips(results: Results, report: Report) -> None:
    table = report.table("round trip to a guest, us", DEFAULT, KVMSCHED, "ratio")
    for case in ROUND_TRIPS:
        for label, metric in (("median", "p50_us"), ("99th percentile", "p99_us")):
            table.row(f"{case}: {label}", WHOLE, *(geomean(results.series(side, case, metric))
                                                   for side in (DEFAULT, KVMSCHED)),
                      geomean(results.ratio(case, metric)), ratios=1)
    report.target("rtt-busy: median over the default's on a quiet host", TIMES,
                  geomean(quotient(results.series(KVMSCHED, "rtt-busy", "p50_us"),
                                   results.series(DEFAULT, "rtt-quiet", "p50_us"))), at_most=1.2)
    report.target("rtt-busy: 99th percentile over the default's", TIMES,
                  geomean(results.ratio("rtt-busy", "p99_us")), at_most=1 / 3)


def _beside_the_report(results: Results, report: Report) -> None:
    table = report.table("", "the report: before, after", DEFAULT, KVMSCHED)
    for label, reported, metric, style in (
            ("three streams: fastest, Mbit/s", "3202, 1045", "fastest", WHOLE),
            ("three streams: slowest, Mbit/s", "under 1, 1028", "slowest", WHOLE),
            ("three streams: slowest over fastest", "0.000, 0.984", "evenness", PLAIN)):
        table.beside(label, reported, style, *(mean(results.series(side, "stream-3", metric))
                                               for side in (DEFAULT, KVMSCHED)))
    table.beside("one stream, over the earlier side", "1, 0.985", PLAIN, *(
        geomean(results.ratio("stream-1", "mbit", side)) for side in (DEFAULT, KVMSCHED)))


def judge(results: Results, report: Report) -> None:
    _beside_the_report(results, report)
    _judge_streams(results, report)
    _judge_round_trips(results, report)
    table = report.table("no-io", f"over {DEFAULT}", f"over {KVMSCHED}")
    for label, case, metric in (("Mbit/s in all", "stream-2", "mbit"),
                                ("slowest over fastest", "stream-2", "evenness"),
                                ("median", "rtt-busy", "p50_us"),
                                ("99th percentile", "rtt-busy", "p99_us"),
                                ("median", "rtt-at-share", "p50_us"),
                                ("99th percentile", "rtt-at-share", "p99_us")):
        table.row(f"{case}: {label}", TIMES, *(geomean(results.ratio(case, metric, "no-io", base))
                                               for base in (DEFAULT, KVMSCHED)))


STREAMS = {f"stream-{n}": functools.partial(_stream, n) for n in range(1, GUESTS + 1)}
ROUND_TRIPS: dict[str, Case] = {
    "rtt-quiet": functools.partial(_round_trip, False),
    "rtt-busy": functools.partial(_round_trip, True),
    "rtt-at-share": _round_trip_at_share}
BOOT = Boot({**STREAMS, **ROUND_TRIPS}, 4, [4] * GUESTS, _prepare, scales=True)
SCENARIO = Scenario("vhost", [BOOT], judge=judge, net=True, seconds=0.5, sides=[
    *both_sides(ROUNDS, BOOT), Side("no-io", ROUNDS, ["stream-2", "rtt-busy", "rtt-at-share"])])
