# SPDX-License-Identifier: GPL-2.0-only
"""Test VMs and instruments. Tests judge counts and shares of CPU time, never speed."""

import itertools
import json
from collections import namedtuple

from bench.rig import parse_metrics
from lab import trace
from lab.process import Process, TinyVm
from lab.wait import REAL_TIME

HOG = "hog"

_numbers = itertools.count()


class Schedstat(namedtuple("Schedstat", "ran waited count")):
    """Seconds run, seconds waited, and times scheduled."""

    @classmethod
    def parse(cls, line):
        ran, waited, count = map(int, line.split())
        return cls(ran / 1e9, waited / 1e9, count)


def until(*args, **kwargs):
    """By the clock of the latest stage."""
    return Stage.clock.until(*args, **kwargs)


class Stage:
    """A host for one test, which gets cgroups of its own and leaves nothing running."""

    clock = REAL_TIME

    def __init__(self, host):
        Stage.clock = host.clock
        self.sleep = host.clock.sleep
        self.host = host
        self.cpus = host.guest_cpus
        self._name = f"test{next(_numbers)}"
        self._processes = []

    def group(self, name=None, **files):
        return self.host.cgroup(f"{self._name}/{name or next(_numbers)}", **files)

    def vm(self, args, group=None, program="tinyvm"):
        self._processes.append(TinyVm(self.host, group or self.group(), args, program))
        return self._processes[-1]

    def named_vm(self, name, args, group=None):
        self.host.run(f"ln -sf /usr/local/bin/tinyvm /tmp/{name}")
        return self.vm(args, group, program=f"/tmp/{name}")

    def busy_vm(self, nr_vcpus, group=None, args=""):
        return self.vm(f"--vcpus {nr_vcpus} 0-{nr_vcpus - 1}=busy-user {args}", group)

    def process(self, command, group=None):
        self._processes.append(Process(self.host, group or self.group(), command))
        return self._processes[-1]

    def hog(self, group=None, prefix=""):
        return self.process(f"exec {prefix} {HOG}", group)

    def clear(self):
        while self._processes:
            self._processes.pop().kill()

    def ask(self, command):
        return json.loads(self.host.run(f"kvmsched {command} --json").stdout)

    def seen(self, vm):
        """The VM as the scheduler itself knows it, or None."""
        return next((entry for entry in self.ask("vms")["vms"]
                     if entry["pid"] == vm.pid and entry["source"] == "scheduler"), None)

    def counters(self, vm):
        return until(lambda: self.seen(vm), "the scheduler to find the VM")["counters"]

    def cpus_used(self, *sources, warmup=0.7, seconds=2):
        """Sources are process ids, cgroups or idle:CPU."""
        used = parse_metrics(self.host.run(
            f"cputime --warmup {warmup} --seconds {seconds} " + " ".join(map(str, sources))).stdout)
        return [used[f"used.0.{n}"] / used["seconds.0"] for n in range(len(sources))]

    def shares(self, *processes, **timing):
        """Parts of the time that the processes got together, however much that was."""
        used = self.cpus_used(*(process.pid for process in processes), **timing)
        return [part / sum(used) for part in used]

    def stacking(self, *vms, seconds=2):
        threads = " ".join(",".join(map(str, vm.tids)) for vm in vms)
        return parse_metrics(self.host.run(
            f"stacking --warmup 0.5 --seconds {seconds} cpus={','.join(map(str, self.cpus))} "
            + threads).stdout)

    def place(self, placement):
        """Puts threads on CPUs for a moment, and lets them go."""
        self.host.run("place --hold 0.2 " + " ".join(f"{t}={c}" for t, c in placement.items()))

    def schedstat(self, tid):
        return Schedstat.parse(self.host.read(f"/proc/{tid}/schedstat"))

    def scheduled(self, tids, seconds, after="true"):
        """By how much each thread's schedstat grows in so long, from the end of a command."""
        read = "cat " + " ".join(f"/proc/{tid}/schedstat" for tid in tids)
        output = self.host.run(f"{after} && {read} && sleep {seconds} && {read}").stdout
        stats = list(map(Schedstat.parse, output.splitlines()))
        return [Schedstat(*(late - early for early, late in zip(first, last)))
                for first, last in zip(stats, stats[len(tids):])]

    def during(self, seconds, read):
        """By how much each of the figures that `read` returns grows, in at least so long."""
        before = read()
        self.sleep(seconds)
        return [late - early for early, late in zip(before, read())]

    def switches(self, tids, seconds):
        """(time, tid, is_running) each time that one of the threads gets or leaves a CPU."""
        chosen = " || ".join(f"prev_pid == {tid} || next_pid == {tid}" for tid in tids)
        return [(switch.at, tid, running) for switch in trace.switches(self.host, seconds, chosen)
                for tid, running in ((switch.prev, False), (switch.next, True)) if tid in tids]


def overlap(switches, tids):
    """Of the threads' CPU time, the part in which all of them ran."""
    running, some, every = set(), 0, 0
    for (at, tid, is_running), (then, _, _) in itertools.pairwise(switches):
        if tid in tids:
            (running.add if is_running else running.discard)(tid)
        some += (then - at) * len(running)
        every += (then - at) * len(running) * (len(running) == len(tids))
    return every / some


def spans(switches, tid, running=True):
    """When each of a thread's stays on a CPU began and ended, or each of its absences."""
    own = [(at, is_running) for at, who, is_running in switches if who == tid]
    return [(start, end) for (start, state), (end, _) in itertools.pairwise(own)
            if state == running]


def _spells(switches, tid, running):
    return [end - start for start, end in spans(switches, tid, running)]


def absences(switches, tid):
    """How long the thread was off a CPU each time, in seconds."""
    return _spells(switches, tid, False)


def stays(switches, tid):
    """How long it was on one each time."""
    return _spells(switches, tid, True)
