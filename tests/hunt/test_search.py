# SPDX-License-Identifier: GPL-2.0-only
"""The search shrinks, repeats and reports as it should, and today's faults are the known ones."""

import itertools
import math
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from hunt import hostfile, known, search, simulator
from hunt.__main__ import main
from hunt.generator import draw_host, groups_for
from hunt.lab import Deployment
from hunt.lockstep import Lab
from hunt.model import Group, HostSpec, Tenant, Threads, Topology
from hunt.promises import broken_on
from hunt.run import Finding
from hunt.shrink import shrink
from lab import LabError

LATE = Finding("wait", "vm1", 3, "waits")


def plain_host(cpus):
    return HostSpec(Topology(cpus), (Group("a"),),
                    (Tenant("a", "vm", "a", (Threads(1, "computes"),)),))


def planted(spec):
    """A fault that needs several caches, and a VM of two vCPUs or more beside vm1."""
    names = {tenant.name: tenant.width for tenant in spec.tenants}
    return [LATE] * bool(spec.machine.caches > 1 and names.pop("vm1", 0)
                         and max(names.values(), default=0) >= 2)


def hunt_planted(tmp_path, faults=(), trial=planted):
    hunt = search.Search(search.Ground("simulator", lambda specs: list(map(trial, specs)), trial,
                                       faults), tmp_path)
    hunt.run(search.simulator_hosts(0, 16), seconds=math.inf, most_hosts=5)
    return hunt


def test_a_new_fault_is_shrunk_and_stored_and_fails_the_search(tmp_path, capsys):
    hunt = hunt_planted(tmp_path)
    assert hunt.new and not hunt.has_passed
    for path in hunt.new:
        spec = hostfile.load(path)
        assert (spec.machine.cpus, spec.machine.caches) == (8, 2) and not spec.changes
        assert sorted(tenant.width for tenant in spec.tenants) == [1, 2]
    assert f"{hunt.new[0].name}\n" in capsys.readouterr().out.partition("-m hunt replay ")[2]


def test_a_known_fault_fails_the_search_only_once_it_is_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(known.Fault, "path", hunt_planted(tmp_path).new[0])
    fault = known.Fault("planted", "wait", LATE.severity)
    assert hunt_planted(tmp_path, (fault,)).has_passed
    assert hunt_planted(tmp_path, (fault,), trial=lambda spec: []).mended == [fault]
    assert hunt_planted(tmp_path, (fault,), lambda spec: [LATE]).new, "it needs no caches"
    assert hunt_planted(tmp_path, (fault._replace(severity=2),)).new, "it has grown worse"


@pytest.mark.parametrize("findings, shrinks, batch, nr_hosts", [
    ([], True, 1, 100), ([LATE], True, 1, 60), ([LATE], False, 1, 100), ([], True, 12, 100)])
def test_time_is_kept_back_only_if_there_is_something_to_shrink(
        findings, shrinks, batch, nr_hosts, tmp_path, monkeypatch):
    """Each host takes a little more than a second."""
    ground = search.Ground("simulator", lambda specs: [findings] * len(specs), lambda spec: [], ())
    hunt = search.Search(ground, tmp_path, shrinks=shrinks)
    monkeypatch.setattr(search, "time", SimpleNamespace(monotonic=lambda: 1.001 * hunt.nr_hosts))
    hunt.run(itertools.repeat([plain_host(4)] * batch), seconds=100, most_hosts=1000)
    assert hunt.nr_hosts == nr_hosts


def all_planted(specs):
    return list(map(planted, specs))


def test_several_jobs_find_what_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "QUEUED_PER_JOB", 2)
    one, three = (search.Search(search.Ground("simulator", all_planted, planted, ()), tmp_path,
                                jobs) for jobs in (1, 3))
    for hunt in one, three:
        hunt.look(search.simulator_hosts(0, 16), 30, math.inf)
    assert one.catches and three.catches == one.catches and three.nr_hosts == 30


def test_findings_outlast_a_failure_of_the_search(tmp_path):
    def then_fails():
        yield from itertools.islice(search.simulator_hosts(0, 16), 5)
        raise LabError("the host is gone")

    hunt = search.Search(search.Ground("simulator", all_planted, planted, ()), tmp_path)
    with pytest.raises(LabError):
        hunt.run(then_fails(), math.inf, 10)
    assert hunt.new and all(planted(hostfile.load(path)) for path in hunt.new)


def test_shrinking_keeps_a_finding_clearly_severe():
    def fades(spec):
        return [replace(LATE, severity=min(3, 0.7 + 0.5 * len(spec.tenants)))]

    spec, finding = shrink(draw_host(3, 16), LATE, fades)
    assert len(spec.tenants) == 3 and finding.severity >= 2


def harmed_on(monkeypatch, **runs):
    """Each host is given as the findings of its runs, and all of those must be used."""
    lab = Lab()
    monkeypatch.setattr(lab, "compare", lambda specs, **_: [runs[spec].pop(0) for spec in specs])
    findings = lab.harmed_on(list(runs))
    assert not any(runs.values())
    return findings


def test_a_suspect_is_reported_only_if_each_repeat_has_it(monkeypatch):
    other, milder = replace(LATE, tenant="vm2"), replace(LATE, severity=2)
    assert harmed_on(monkeypatch, steady=[[LATE, other], [milder], [LATE, other]],
                     fluke=[[LATE], [LATE], []], sound=[[]]) == [[milder], [], []]


@pytest.mark.parametrize("defaults, ours, is_reported", [
    ([5, 6, 7, 5], [4, 3, 4, 4], True),
    ([5, 6, 7, 4], [4, 3, 6, 3], False),  # Each pair by itself looks like harm.
    ([5, 5, 5, 5], [4, 4, 4, 5], False)])
def test_a_low_share_must_be_below_all_of_the_defaults(monkeypatch, defaults, ours, is_reported):
    low, lab = Finding("harmed-share", "vm1", 2, "gets little"), Lab()
    runs = {False: iter(defaults), True: iter(ours)}
    monkeypatch.setattr(lab, "compare", lambda specs, **_: [[LATE, low] for _ in specs])
    monkeypatch.setattr(lab, "_run", lambda spec, is_ours: next(runs[is_ours]))
    monkeypatch.setattr(lab, "_run_ours", lambda spec: next(runs[True]))
    monkeypatch.setattr("hunt.lockstep.harms", lambda spec, theirs, mine: [low] * (mine < theirs))
    assert lab.harmed_on(["host"]) == [[LATE] + [low] * is_reported]


def test_one_ejection_is_enough(monkeypatch):
    ejected = [Finding("ejected", "", math.inf, "is ejected")]
    assert harmed_on(monkeypatch, first=[ejected], later=[[LATE], ejected]) == [ejected, ejected]


def test_an_ejection_in_the_lab_is_a_finding_with_its_reason(monkeypatch):
    def ejecting(deployment, daemon):
        deployment.host.write("/proc/sysrq-trigger", "S")
        return run(deployment, daemon)

    run, spec = Deployment.run, replace(plain_host(2), warmup_s=0, seconds=0.1)
    monkeypatch.setattr(Deployment, "run", ejecting)
    with closing(Lab()) as lab:
        [[finding]] = lab.harmed_on([spec])
    assert finding.check == "ejected" and "sysrq" in finding.text


def test_a_failed_assertion_in_the_simulator_breaks_safety():
    """Each vCPU needs a cgroup, and the simulator asserts that it has room for them."""
    vms = tuple(Tenant(f"vm{n}", "vm", f"vm{n}", (Threads(1024, "computes"),)) for n in range(8))
    [finding] = broken_on(HostSpec(Topology(1), groups_for(vms), vms))
    assert finding.check == "safety" and "SIM_MAX_GROUPS" in finding.text


def test_a_run_that_does_not_end_breaks_safety(monkeypatch):
    monkeypatch.setattr(simulator, "_patience_s", lambda spec: 1)
    [finding] = broken_on(replace(draw_host(1, machine=Topology(64)), seconds=3600))
    assert finding.check == "safety" and "CPU time limit" in finding.text


@pytest.mark.parametrize("most_cpus", [8, 64])
def test_the_first_dozen_hosts_in_the_lab_have_every_shape(most_cpus):
    for seed in range(10):
        hosts = itertools.chain.from_iterable(search.lab_hosts(seed, most_cpus))
        shapes = {(spec.machine.caches > 1, spec.machine.nodes > 1)
                  for spec in itertools.islice(hosts, 12)}
        assert shapes == {(False, False), (True, False), (True, True)}


def test_the_command_line_tells_sound_hosts_from_failing_ones_and_bad_files(
        tmp_path, monkeypatch, capsys):
    path = tmp_path / "host.json"
    monkeypatch.setattr("sys.argv", ["hunt", "replay", str(path)])
    assert main() == 2 and "No such file" in capsys.readouterr().err
    hostfile.save(draw_host(1, 4), path)
    for findings, status, words in ([], 0, "Every promise holds"), ([LATE], 1, "wait: vm1 waits"):
        monkeypatch.setattr("hunt.promises.broken_on", lambda spec: findings)
        assert main() == status and words in capsys.readouterr().out


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="a known fault")
@pytest.mark.parametrize("fault", [
    pytest.param(fault, id=fault.name, marks=[pytest.mark.long] * fault.is_in_lab)
    for fault in known.FAULTS])
def test_a_known_fault_is_mended(fault):
    spec = hostfile.load(fault.path)
    with closing(Lab()) as lab:
        findings = lab.compare([spec])[0] if fault.is_in_lab else broken_on(spec)
    assert fault.check not in {finding.check for finding in findings}


@pytest.mark.parametrize("path", [
    pytest.param(path, id=path.stem, marks=[pytest.mark.long] * path.stem.endswith("-harms"))
    for path in sorted(Path(__file__).with_name("mended").glob("*.json"))])
def test_a_mended_fault_stays_away(path):
    spec = hostfile.load(path)
    with closing(Lab()) as lab:
        findings = lab.harmed_on([spec])[0] if path.stem.endswith("-harms") else broken_on(spec)
    assert not findings


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("eased").glob("*.json")),
                         ids=lambda path: path.stem)
def test_an_eased_fault_stays_rare(path):
    """A run that keeps all promises counts as 0, and one that just breaks a promise as 1."""
    spec = hostfile.load(path)
    runs = [broken_on(replace(spec, seed=seed)) for seed in range(8)]
    assert sum(findings[0].severity for findings in runs if findings) < 0.9 * len(runs)


@pytest.mark.parametrize("seed", range(6))
def test_tasks_that_a_plan_misses_give_an_idle_vm_no_weight(seed):
    """Many wake-ups hide the busy VM's vCPUs from some plans, and the idle VM seems marginal."""
    spec = hostfile.load(Path(__file__).with_name("mended") / "idle-gang-holds-clock.json")
    run = simulator.simulate(replace(spec, seed=seed)).run
    assert run["vm11"].cpus < 0.01 * run["vm6"].cpus


def test_a_host_is_drawn_again_as_a_search_of_small_machines_drew_it(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["hunt", "draw", "0", "--cpus", "8"])
    assert main() == 0
    assert [hostfile.loads(capsys.readouterr().out)] == next(search.simulator_hosts(0, 8))


def test_each_stored_host_is_a_known_fault():
    paths = [fault.path for fault in known.FAULTS]
    assert sorted(paths) == sorted(known.FOLDER.glob("*"))


def unknown(ground, batches, nr_hosts, tmp_path):
    hunt = search.Search(ground, tmp_path)
    hunt.look(batches, nr_hosts, math.inf)
    assert hunt.nr_hosts >= nr_hosts
    return [f"host {catch.spec.seed}: {catch.finding}" for catch in hunt.catches if not catch.fault]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_fixed_seeds_find_nothing_new_in_the_simulator(seed, tmp_path):
    assert not unknown(search.in_simulator(), search.simulator_hosts(seed, 32), 15, tmp_path)


def test_a_fixed_seed_finds_nothing_new_in_the_lab(tmp_path):
    with closing(Lab()) as lab:
        assert not unknown(search.in_lab(lab), iter([next(search.lab_hosts(1, 4))[:2]]), 2,
                           tmp_path)


def test_the_affinity_backend_is_owed_no_settings_that_it_lacks():
    def has_terms(backend):
        return any(tenant.reserve or tenant.limit or tenant.class_ != "normal"
                   for batch in itertools.islice(search.lab_hosts(1, 8, backend), 6)
                   for spec in batch for tenant in spec.after(*spec.changes).tenants)

    assert has_terms("scx") and not has_terms("affinity")


@pytest.mark.long
def test_a_fixed_seed_finds_no_harm_by_the_affinity_backend(tmp_path):
    with closing(Lab(backend="affinity")) as lab:
        ground = search.in_lab(lab)
        assert not unknown(ground, search.lab_hosts(1, 8, "affinity"), 4, tmp_path)
        assert "--lab --backend affinity " in ground.replay_command(tmp_path)


@pytest.mark.long
def test_the_default_does_not_harm_itself(tmp_path):
    with closing(Lab(against_itself=True)) as lab:
        assert not unknown(search.in_lab(lab)._replace(faults=()), search.lab_hosts(1, 8), 12,
                           tmp_path)
