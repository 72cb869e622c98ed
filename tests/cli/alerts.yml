# SPDX-License-Identifier: GPL-2.0-only
# For `promtool test rules`. Each alert has a series that must fire it, and one that must not.
rule_files: [../../data/prometheus/kvmsched.rules.yml]
evaluation_interval: 15s
tests:
  - interval: 1m
    input_series:
      - {series: 'kvmsched_ejections_total{instance="bad"}', values: 0x20 1x10}
      - {series: 'kvmsched_ejections_total{instance="good"}', values: 3x30}
      - {series: 'kvmsched_active{instance="bad"}', values: 1x10 stale}
      - {series: 'kvmsched_active{instance="good"}', values: 1x30}
      - {series: 'kvmsched_active{instance="restarted",pod="a"}', values: 1x10 stale}
      - {series: 'kvmsched_active{instance="restarted",pod="b"}', values: _x11 1x20}
      - {series: 'kvmsched_active{instance="tried"}', values: 0x5 1 0 1 1 0x20}
      - {series: 'kvmsched_active{instance="only-watched"}', values: 0x30}
      - {series: 'kvmsched_config_ok{instance="bad"}', values: 0x30}
      - {series: 'kvmsched_config_ok{instance="good"}', values: 1x30}
      - {series: 'kvmsched_past_limit{instance="bad",limit="vms"}', values: 1x30}
      - {series: 'kvmsched_past_limit{instance="good",limit="vms"}', values: 0x30}
      - {series: 'kvmsched_vcpu_runnable{vm="bad",vcpu="0"}', values: 1x30}
      - {series: 'kvmsched_vcpu_runnable{vm="busy",vcpu="0"}', values: 1x30}
      - {series: 'kvmsched_vcpu_runnable{vm="idle",vcpu="0"}', values: 0x30}
      - {series: 'kvmsched_vcpu_run_seconds_total{vm="bad",vcpu="0"}', values: 5x30}
      - {series: 'kvmsched_vcpu_run_seconds_total{vm="busy",vcpu="0"}', values: 0+60x30}
      - {series: 'kvmsched_vcpu_run_seconds_total{vm="idle",vcpu="0"}', values: 5x30}
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="bad",vcpu="0"}', values: 0x30}
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="bad",vcpu="1"}', values: 0+15x30}
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="good",vcpu="0"}', values: 0+3x30}
      - {series: 'kvmsched_io_runnable{vm="bad",kind="vhost"}', values: 1x30}
      - {series: 'kvmsched_io_runnable{vm="busy",kind="vhost"}', values: 1x30}
      - {series: 'kvmsched_io_run_seconds_total{vm="bad",kind="vhost"}', values: 5x30}
      - {series: 'kvmsched_io_run_seconds_total{vm="busy",kind="vhost"}', values: 0+60x30}
      - {series: 'kvmsched_io_delay_seconds_total{vm="bad",kind="vhost",tid="7"}', values: 0+30x30}
      - {series: 'kvmsched_io_delay_seconds_total{vm="good",kind="main",tid="9"}', values: 0+1x30}
      - series: 'kvmsched_vm_quota_throttled_seconds_total{vm="bad",cgroup="/a",enforcer="kernel"}'
        values: 0+6x30
      - series: 'kvmsched_vm_quota_throttled_seconds_total{vm="good",cgroup="/b",enforcer="kernel"}'
        values: 9x30
      # It restarts half-way, and so has a new pid.
      - series: 'kvmsched_vm_throttled_thread_seconds_total{vm="bad",pid="1",enforcer="kernel"}'
        values: 0+6x15
      - series: 'kvmsched_vm_throttled_thread_seconds_total{vm="bad",pid="2",enforcer="kernel"}'
        values: _x14 0+6x15
      - {series: 'kvmsched_vm_reserve_cpus{vm="bad",kind="asked"}', values: 4x30}
      - {series: 'kvmsched_vm_reserve_cpus{vm="bad",kind="granted"}', values: 3x30}
      - {series: 'kvmsched_vm_reserve_cpus{vm="good",kind="asked"}', values: 2x30}
      - {series: 'kvmsched_vm_reserve_cpus{vm="good",kind="granted"}', values: 2x30}
      - {series: 'kvmsched_headroom_cpus{instance="bad"}', values: 5x30}
      - {series: 'kvmsched_bottleneck_headroom_cpus{instance="bad",cpus="0-1"}', values: -2x30}
      - {series: 'kvmsched_headroom_cpus{instance="good"}', values: 5x30}
      - {series: 'kvmsched_bottleneck_headroom_cpus{instance="good",cpus="0"}', values: _x12 -1}
    alert_rule_test:
      - alertname: HostFull
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: bad lacks 2 CPUs; see kvmsched capacity.}
      - alertname: VmReservationShort
        eval_time: 25m
        exp_alerts:
          - exp_labels: {vm: bad, severity: warning}
            exp_annotations: {summary: Only 3 CPUs of the reservation of bad are guaranteed.}
      - alertname: KvmschedEjected
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: The kernel ejected kvmsched on bad; its log has the dump.}
      - alertname: KvmschedNotScheduling
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: kvmsched no longer schedules bad.}
      - alertname: KvmschedBadConfiguration
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: kvmsched on bad refused its configuration file, and keeps its last good settings.
      - alertname: KvmschedPastLimit
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: bad, limit: vms, severity: warning}
            exp_annotations: {summary: bad has more vms than kvmsched can follow.}
      - alertname: VcpuStarved
        eval_time: 25m
        exp_alerts:
          - exp_labels: {vm: bad, vcpu: "0", severity: critical}
            exp_annotations: {summary: vCPU 0 of bad wants to run and gets no CPU.}
      - alertname: IoThreadStarved
        eval_time: 25m
        exp_alerts:
          - exp_labels: {vm: bad, kind: vhost, severity: critical}
            exp_annotations: {summary: The vhost thread of bad wants to run and gets no CPU.}
      - alertname: VmStealHigh
        eval_time: 25m
        exp_alerts:
          - exp_labels: {vm: bad, severity: warning}
            exp_annotations: {summary: A vCPU of bad loses 25% of its time.}
      - alertname: VmThrottled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {vm: bad, cgroup: /a, severity: info}
            exp_annotations: {summary: The quota of /a throttles bad.}
      - alertname: VmIoStarved
        eval_time: 25m
        exp_alerts:
          - exp_labels: {vm: bad, severity: warning}
            exp_annotations: {summary: An I/O thread of bad loses 50% of its time.}

  # Spare VMs and limits. Only the VM that waits besides being held may fire an alert.
  - interval: 1m
    input_series:
      - {series: 'kvmsched_vm_spare{vm="spare"}', values: 1x30}
      - {series: 'kvmsched_vm_spare{vm="was-spent"}', values: 1x20 0x10}
      - {series: 'kvmsched_vcpu_runnable{vm="spare",vcpu="0"}', values: 1x30}
      - {series: 'kvmsched_vcpu_run_seconds_total{vm="spare",vcpu="0"}', values: 5x30}
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="spare",vcpu="0"}', values: 0+60x30}
      - {series: 'kvmsched_io_runnable{vm="spare",kind="main",tid="7"}', values: 1x30}
      - {series: 'kvmsched_io_run_seconds_total{vm="spare",kind="main",tid="7"}', values: 5x30}
      - {series: 'kvmsched_io_delay_seconds_total{vm="spare",kind="main",tid="7"}', values: 0+60x30}
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="was-spent",vcpu="0"}', values: 0+30x20 600x10}
      - {series: 'kvmsched_vm_spare{vm="held"}', values: 0x30}
      - {series: 'kvmsched_vm_cap_cpus{vm="held"}', values: 0.5x30}
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="held",vcpu="0"}', values: 0+30x30}
      - {series: 'kvmsched_vm_capped_seconds_total{vm="held",enforcer="kvmsched"}', values: 0+30x30}
      - {series: 'kvmsched_vm_spare{vm="both"}', values: 0x30}
      - {series: 'kvmsched_vm_cap_cpus{vm="both"}', values: 0.5x30}
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="both",vcpu="0"}', values: 0+30x30}
      - {series: 'kvmsched_vm_capped_seconds_total{vm="both",enforcer="kvmsched"}', values: 0+15x30}
      - {series: 'kvmsched_service_reserve_cpus{cgroup="/bad",kind="asked"}', values: 2x30}
      - {series: 'kvmsched_service_reserve_cpus{cgroup="/bad",kind="granted"}', values: 1x30}
      - {series: 'kvmsched_service_reserve_cpus{cgroup="/good",kind="asked"}', values: 2x30}
      - {series: 'kvmsched_service_reserve_cpus{cgroup="/good",kind="granted"}', values: 2x30}
    alert_rule_test:
      - {alertname: VcpuStarved, eval_time: 22m, exp_alerts: []}
      - {alertname: IoThreadStarved, eval_time: 22m, exp_alerts: []}
      - {alertname: VmIoStarved, eval_time: 22m, exp_alerts: []}
      - alertname: VmStealHigh
        eval_time: 22m
        exp_alerts:
          - exp_labels: {vm: both, severity: warning}
            exp_annotations: {summary: A vCPU of both loses 25% of its time.}
      - alertname: ServiceReservationShort
        eval_time: 22m
        exp_alerts:
          - exp_labels: {cgroup: /bad, severity: warning}
            exp_annotations: {summary: Only 1 CPUs of the reservation of /bad are guaranteed.}

  # What fires within two minutes of its start at 5m, at two usual rates of scraping.
  - interval: 15s
    input_series:
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="bad",vcpu="0"}', values: 0x20 9+9x20}
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="mild",vcpu="0"}', values: 0x20 2.25+2.25x20}
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="blip",vcpu="0"}', values: 0x20 5x20}
      - {series: 'kvmsched_io_delay_seconds_total{vm="bad",kind="vhost"}', values: 0x20 9+9x20}
      - {series: 'kvmsched_vcpu_runnable{vm="starved",vcpu="0"}', values: 0x19 1x20}
      - {series: 'kvmsched_vcpu_run_seconds_total{vm="starved",vcpu="0"}', values: 5x40}
      - {series: 'kvmsched_headroom_cpus{instance="bad"}', values: 3x20 -2x20}
      # The kernel counts a hold once for both vCPUs while they share a CPU.
      - {series: 'kvmsched_vm_cap_cpus{vm="capped"}', values: 0.5x40}
      - {series: 'kvmsched_vm_capped_seconds_total{vm="capped"}', values: 0x20 7.5+7.5x20}
      - {series: 'kvmsched_vcpu_run_seconds_total{vm="capped",vcpu="0"}', values: 0x20 3.75+3.75x20}
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="capped",vcpu="0"}', values: 0x20 11.25+11.25x20}
      - {series: 'kvmsched_vcpu_run_seconds_total{vm="capped",vcpu="1"}', values: 0x20 3.75+3.75x20}
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="capped",vcpu="1"}', values: 0x20 11.25+11.25x20}
    alert_rule_test:
      - alertname: VmStealHigh
        eval_time: 7m
        exp_alerts:
          - exp_labels: {vm: bad, severity: warning}
            exp_annotations: {summary: A vCPU of bad loses 60% of its time.}
          - exp_labels: {vm: mild, severity: warning}
            exp_annotations: {summary: A vCPU of mild loses 15% of its time.}
      - alertname: VmIoStarved
        eval_time: 7m
        exp_alerts:
          - exp_labels: {vm: bad, severity: warning}
            exp_annotations: {summary: An I/O thread of bad loses 60% of its time.}
      - alertname: VcpuStarved
        eval_time: 7m
        exp_alerts:
          - exp_labels: {vm: starved, vcpu: "0", severity: critical}
            exp_annotations: {summary: vCPU 0 of starved wants to run and gets no CPU.}
      - alertname: HostFull
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: bad lacks 2 CPUs; see kvmsched capacity.}

  - interval: 1m
    input_series:
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="bad",vcpu="0"}', values: 0x5 36+36x5}
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="mild",vcpu="0"}', values: 0x5 9+9x5}
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="blip",vcpu="0"}', values: 0x5 5x5}
      - {series: 'kvmsched_io_delay_seconds_total{vm="bad",kind="vhost"}', values: 0x5 36+36x5}
      - {series: 'kvmsched_vcpu_runnable{vm="starved",vcpu="0"}', values: 0x4 1x5}
      - {series: 'kvmsched_vcpu_run_seconds_total{vm="starved",vcpu="0"}', values: 5x10}
      - {series: 'kvmsched_headroom_cpus{instance="bad"}', values: 3x5 -2x5}
      # The kernel counts a hold once for both vCPUs while they share a CPU.
      - {series: 'kvmsched_vm_cap_cpus{vm="capped"}', values: 0.5x10}
      - {series: 'kvmsched_vm_capped_seconds_total{vm="capped"}', values: 0x5 30+30x5}
      - {series: 'kvmsched_vcpu_run_seconds_total{vm="capped",vcpu="0"}', values: 0x5 15+15x5}
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="capped",vcpu="0"}', values: 0x5 45+45x5}
      - {series: 'kvmsched_vcpu_run_seconds_total{vm="capped",vcpu="1"}', values: 0x5 15+15x5}
      - {series: 'kvmsched_vcpu_delay_seconds_total{vm="capped",vcpu="1"}', values: 0x5 45+45x5}
    alert_rule_test:
      - alertname: VmStealHigh
        eval_time: 7m
        exp_alerts:
          - exp_labels: {vm: bad, severity: warning}
            exp_annotations: {summary: A vCPU of bad loses 60% of its time.}
          - exp_labels: {vm: mild, severity: warning}
            exp_annotations: {summary: A vCPU of mild loses 15% of its time.}
      - alertname: VmIoStarved
        eval_time: 7m
        exp_alerts:
          - exp_labels: {vm: bad, severity: warning}
            exp_annotations: {summary: An I/O thread of bad loses 60% of its time.}
      - alertname: VcpuStarved
        eval_time: 7m
        exp_alerts:
          - exp_labels: {vm: starved, vcpu: "0", severity: critical}
            exp_annotations: {summary: vCPU 0 of starved wants to run and gets no CPU.}
      - alertname: HostFull
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: bad lacks 2 CPUs; see kvmsched capacity.}

  # What must keep firing, and what must not be taken for it.
  - interval: 1m
    input_series:
      - {series: 'up{instance="stopped"}', values: 1x200}
      - {series: 'kvmsched_active{instance="stopped"}', values: 1x10 0x190}
      - {series: 'up{instance="retired"}', values: 1x10 stale}
      - {series: 'kvmsched_active{instance="retired"}', values: 1x10 stale}
      - {series: 'kvmsched_build_info{instance="retired",version="1"}', values: 1x10 stale}
      - {series: 'up{instance="dead",pod="a"}', values: 1x10 0x190}
      - {series: 'kvmsched_build_info{instance="dead",pod="a",version="1"}', values: 1x10 stale}
      - {series: 'up{instance="stillborn",job="kvmsched"}', values: 0x200}
      - {series: 'up{instance="unrelated",job="mail"}', values: 0x200}
      - {series: 'kvmsched_room_cpus{instance="tight"}', values: 1x200}
      - {series: 'kvmsched_usable_cpus{instance="tight"}', values: 16x200}
      - {series: 'kvmsched_room_cpus{instance="small"}', values: 1x200}
      - {series: 'kvmsched_usable_cpus{instance="small"}', values: 4x200}
      - {series: 'kvmsched_room_cpus{instance="full"}', values: 0x200}
      - {series: 'kvmsched_usable_cpus{instance="full"}', values: 4x200}
      - {series: 'kvmsched_headroom_cpus{instance="full"}', values: -1x200}
    alert_rule_test:
      - alertname: KvmschedExporterDown
        eval_time: 12m
        exp_alerts: &down
          - exp_labels: {instance: dead, severity: warning}
            exp_annotations: {summary: "The metrics of dead are missing, so its VMs are not watched."}
          - exp_labels: {instance: stillborn, job: kvmsched, severity: warning}
            exp_annotations:
              summary: The metrics of stillborn are missing, so its VMs are not watched.
      - {alertname: KvmschedExporterDown, eval_time: 3h, exp_alerts: *down}
      - alertname: KvmschedNotScheduling
        eval_time: 3h
        exp_alerts:
          - exp_labels: {instance: stopped, severity: critical}
            exp_annotations: {summary: kvmsched no longer schedules stopped.}
      - alertname: HostNearlyFull
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: tight, severity: info}
            exp_annotations: {summary: tight has room for only 1 CPUs more.}
