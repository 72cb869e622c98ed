# SPDX-License-Identifier: GPL-2.0-only
# Rankings and alerts for Prometheus. docs/metrics.md explains them.
groups:
  - name: kvmsched-fleet
    interval: 15s
    rules:
      # A bottleneck has a series only while it is one, so its mean is over the host's samples.
      - record: instance:kvmsched_lacking_cpus:mean15m
        expr: >-
          -min without (cpus) (avg_over_time(kvmsched_headroom_cpus[15m])
          or sum_over_time(kvmsched_bottleneck_headroom_cpus[15m])
          / ignoring (cpus) group_left count_over_time(kvmsched_headroom_cpus[15m])) > 0.1

      # The room that a host had for nine tenths of the last hour.
      - record: instance:kvmsched_spare_cpus:p10_1h
        expr: quantile_over_time(0.1, kvmsched_room_cpus[1h]) > 0

      - record: vm:kvmsched_cpus_to_move:mean15m
        expr: >-
          sum without (pid) (avg_over_time(kvmsched_vm_demand_cpus[15m])
          and avg_over_time(kvmsched_vm_should_move[15m]) > 0.5 and kvmsched_vm_should_move)

      - alert: HostFull
        expr: -min without (cpus) (kvmsched_headroom_cpus or kvmsched_bottleneck_headroom_cpus) > 0.1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lacks {{ $value | humanize }} CPUs; see kvmsched capacity."

      # Nobody suffers yet, so it waits out a burst.
      - alert: HostNearlyFull
        expr: >-
          avg_over_time(kvmsched_room_cpus[5m]) < 0.1 * kvmsched_usable_cpus
          unless min without (cpus) (kvmsched_headroom_cpus or kvmsched_bottleneck_headroom_cpus)
          < -0.1
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has room for only {{ $value | humanize }} CPUs more."

  - name: kvmsched
    interval: 15s
    rules:
      - alert: KvmschedEjected
        expr: increase(kvmsched_ejections_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The kernel ejected kvmsched on {{ $labels.instance }}; its log has the dump.

      # These two remember a host for as long as Prometheus has it as a target, by referring to
      # themselves. The hour carries them over a restart of Prometheus or of a pod.
      - record: instance:kvmsched_has_exported:bool
        expr: >-
          group without (pod, version) (kvmsched_build_info)
          or max_over_time(instance:kvmsched_has_exported:bool[1h]) and ignoring (pod) up

      # A trial's periods are too short to count.
      - record: instance:kvmsched_has_scheduled:bool
        expr: >-
          group without (pod) (min_over_time(kvmsched_active[5m]) == 1)
          or max_over_time(instance:kvmsched_has_scheduled:bool[1h]) and ignoring (pod) up

      - alert: KvmschedExporterDown
        expr: >-
          max without (pod) (up) == 0
          and ignoring (pod) (instance:kvmsched_has_exported:bool or up{job=~".*kvmsched.*"})
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The metrics of {{ $labels.instance }} are missing, so its VMs are not watched.

      # The daemon's own endpoint goes when it does, so having been active is the sign.
      - alert: KvmschedNotScheduling
        expr: >-
          max_over_time(instance:kvmsched_has_scheduled:bool[1h])
          unless ignoring (pod) kvmsched_active == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: kvmsched no longer schedules {{ $labels.instance }}.

      - alert: KvmschedBadConfiguration
        expr: kvmsched_config_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: kvmsched on {{ $labels.instance }} refused its configuration file, and keeps its last good settings.

      - alert: KvmschedPastLimit
        expr: kvmsched_past_limit == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has more {{ $labels.limit }} than kvmsched can follow."

      - alert: VmReservationShort
        expr: >-
          sum without (kind, pid) (kvmsched_vm_reserve_cpus{kind="granted"})
          < sum without (kind, pid) (kvmsched_vm_reserve_cpus{kind="asked"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Only {{ $value }} CPUs of the reservation of {{ $labels.vm }} are guaranteed.

      - alert: ServiceReservationShort
        expr: >-
          sum without (kind) (kvmsched_service_reserve_cpus{kind="granted"})
          < sum without (kind) (kvmsched_service_reserve_cpus{kind="asked"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Only {{ $value }} CPUs of the reservation of {{ $labels.cgroup }} are guaranteed.

      # The part of a VM's steal time that was sold to it. That is all of it for a spare VM, and for
      # one that gets what its cap allows. For another with a cap, it is the time that the cap holds.
      - record: vm:kvmsched_steal_meant:ratio
        expr: >-
          max_over_time(kvmsched_vm_spare[2m]) == 1
          or (sum without (vcpu) (irate(kvmsched_vcpu_run_seconds_total[3m]))
          >= bool 0.9 * kvmsched_vm_cap_cpus) == 1
          or clamp_max(sum without (enforcer) (rate(kvmsched_vm_capped_seconds_total[2m]))
          / (sum without (vcpu) (rate(kvmsched_vcpu_delay_seconds_total[2m])) > 0), 1)

      # A minute may hold only one scrape, and irate() then takes the last two.
      - record: vm:kvmsched_worst_steal:ratio1m
        expr: >-
          max without (vcpu) (rate(kvmsched_vcpu_delay_seconds_total[1m])
          or irate(kvmsched_vcpu_delay_seconds_total[3m]))

      - record: vm:kvmsched_worst_io_delay:ratio1m
        expr: >-
          max without (kind, tid) (rate(kvmsched_io_delay_seconds_total[1m])
          or irate(kvmsched_io_delay_seconds_total[3m]))

      # The kernel counts a wait only when it ends, so starvation shows as no time at all.
      - alert: VcpuStarved
        expr: >-
          max without (pid) (min_over_time(kvmsched_vcpu_runnable[1m]) == 1
          and kvmsched_vcpu_runnable offset 1m == 1
          and irate(kvmsched_vcpu_run_seconds_total[3m]) < 0.001
          unless ignoring (vcpu) max_over_time(kvmsched_vm_spare[2m]) == 1)
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: vCPU {{ $labels.vcpu }} of {{ $labels.vm }} wants to run and gets no CPU.

      - alert: IoThreadStarved
        expr: >-
          max without (pid) (min_over_time(kvmsched_io_runnable[1m]) == 1
          and kvmsched_io_runnable offset 1m == 1
          and irate(kvmsched_io_run_seconds_total[3m]) < 0.001
          unless ignoring (kind, tid) max_over_time(kvmsched_vm_spare[2m]) == 1)
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.kind }} thread of {{ $labels.vm }} wants to run and gets no CPU.

      - alert: VmStealHigh
        expr: >-
          max without (pid) (vm:kvmsched_worst_steal:ratio1m * (1 - vm:kvmsched_steal_meant:ratio)
          or vm:kvmsched_worst_steal:ratio1m) > 0.1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A vCPU of {{ $labels.vm }} loses {{ $value | humanizePercentage }} of its time.

      - alert: VmIoStarved
        expr: >-
          max without (pid) (vm:kvmsched_worst_io_delay:ratio1m
          * (1 - vm:kvmsched_steal_meant:ratio) or vm:kvmsched_worst_io_delay:ratio1m) > 0.1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: An I/O thread of {{ $labels.vm }} loses {{ $value | humanizePercentage }} of its time.

      # It names the cause where VmStealHigh or VmIoStarved tells of the harm.
      - alert: VmThrottled
        expr: >-
          sum without (enforcer, pid) (rate(kvmsched_vm_quota_throttled_seconds_total[2m])
          unless ignoring (enforcer) kvmsched_vm_quota_is_cap == 1
          unless ignoring (cgroup, enforcer) kvmsched_vm_spare == 1) > 0
          and ignoring (cgroup)
          sum without (enforcer, pid) (rate(kvmsched_vm_throttled_thread_seconds_total[2m])) > 0.05
        for: 1m
        labels: {severity: info}
        annotations:
          summary: The quota of {{ $labels.cgroup }} throttles {{ $labels.vm }}.
