# SPDX-License-Identifier: GPL-2.0-only
# Rankings and alerts for Prometheus. docs/metrics.md explains them.
groups:
  - name: kvmsched-fleet
    rules:
      # A bottleneck has a series only while it is one, so its mean is over the host's samples.
      - record: instance:kvmsched_lacking_cpus:mean15m
        expr: >-
          -min without (cpus) (avg_over_time(kvmsched_headroom_cpus[15m])
          or sum_over_time(kvmsched_bottleneck_headroom_cpus[15m])
          / ignoring (cpus) group_left count_over_time(kvmsched_headroom_cpus[15m])) > 0.1

      # What was free for nine tenths of the last hour.
      - record: instance:kvmsched_spare_cpus:p10_1h
        expr: quantile_over_time(0.1, kvmsched_headroom_cpus[1h]) > 0

      - record: vm:kvmsched_cpus_to_move:mean15m
        expr: >-
          sum without (pid) (avg_over_time(kvmsched_vm_demand_cpus[15m])
          and avg_over_time(kvmsched_vm_should_move[15m]) > 0.5 and kvmsched_vm_should_move)

      - alert: HostFull
        expr: instance:kvmsched_lacking_cpus:mean15m
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lacks {{ $value | humanize }} CPUs; see kvmsched capacity."

  - name: kvmsched
    rules:
      - alert: KvmschedEjected
        expr: increase(kvmsched_ejections_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The kernel ejected kvmsched on {{ $labels.instance }}; its log has the dump.

      # The daemon's own endpoint goes when it does, so having been active is the sign.
      # A trial's periods are too short to count.
      - alert: KvmschedNotScheduling
        expr: >-
          max without (pod) (max_over_time(min_over_time(kvmsched_active[5m])[1h:1m])) == 1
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
          summary: kvmsched on {{ $labels.instance }} refused its configuration, and would not restart.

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

      # The part of a VM's steal time that is meant: all of a spare VM's, and what a limit holds.
      - record: vm:kvmsched_steal_meant:ratio5m
        expr: >-
          max_over_time(kvmsched_vm_spare[5m]) == 1
          or (sum without (role) (rate(kvmsched_vm_held_seconds_total{role="vcpu"}[5m])) > 0)
          / (sum without (role) (rate(kvmsched_vm_held_seconds_total{role="vcpu"}[5m]))
          + rate(kvmsched_vm_wait_seconds_sum[5m]))
          and max_over_time(kvmsched_vm_limit_cpus[5m])

      # The kernel counts a wait only when it ends, so starvation shows as no time at all.
      - alert: VcpuStarved
        expr: >-
          max without (pid) (min_over_time(kvmsched_vcpu_runnable[3m]) == 1
          and rate(kvmsched_vcpu_run_seconds_total[3m]) < 0.001
          unless ignoring (vcpu) max_over_time(kvmsched_vm_spare[3m]) == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: vCPU {{ $labels.vcpu }} of {{ $labels.vm }} wants to run and gets no CPU.

      - alert: IoThreadStarved
        expr: >-
          max without (pid) (min_over_time(kvmsched_io_runnable[3m]) == 1
          and rate(kvmsched_io_run_seconds_total[3m]) < 0.001
          unless ignoring (kind, tid) max_over_time(kvmsched_vm_spare[3m]) == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.kind }} thread of {{ $labels.vm }} wants to run and gets no CPU.

      - alert: VmStealHigh
        expr: >-
          max without (vcpu, pid) (rate(kvmsched_vcpu_delay_seconds_total[5m])
          * ignoring (vcpu) group_left () (1 - vm:kvmsched_steal_meant:ratio5m)
          or rate(kvmsched_vcpu_delay_seconds_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A vCPU of {{ $labels.vm }} loses {{ $value | humanizePercentage }} of its time.

      - alert: VmThrottled
        expr: >-
          sum without (enforcer, pid) (rate(kvmsched_vm_quota_throttled_seconds_total[5m])) > 0
          and ignoring (cgroup)
          sum without (enforcer, pid) (rate(kvmsched_vm_throttled_thread_seconds_total[5m])) > 0.05
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The quota of {{ $labels.cgroup }} throttles {{ $labels.vm }}.

      - alert: VmIoStarved
        expr: >-
          max without (kind, tid, pid) (rate(kvmsched_io_delay_seconds_total[5m])
          * ignoring (kind, tid) group_left () (1 - vm:kvmsched_steal_meant:ratio5m)
          or rate(kvmsched_io_delay_seconds_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An I/O thread of {{ $labels.vm }} loses {{ $value | humanizePercentage }} of its time.
