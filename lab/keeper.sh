#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# Runs the agent on a real host, and clears up after it. The agent ends when its input does,
# so this happens even if the driver is killed.
# Usage: keeper.sh GUEST_CGROUP HARNESS_CPUS
guests=$1
harness=$1-harness

mkdir "$harness" || exit
echo "$2" >"$harness/cpuset.cpus" &&
	(echo 0 >"$harness/cgroup.procs" && exec agent)

for group in "$harness" "$guests"; do
	[ -d "$group" ] || continue
	echo 1 >"$group/cgroup.kill"
	for _ in $(seq 200); do
		grep -q 'populated 0' "$group/cgroup.events" && break
		sleep 0.1
	done
	find "$group" -depth -type d -delete
done
