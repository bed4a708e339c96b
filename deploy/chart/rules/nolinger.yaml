# Recording and alerting rules for nolinger. They assume job="nolinger", and name a node by its
# `node` label, or else by `instance`.
groups:
  - name: nolinger
    # Ports can run out within a minute.
    interval: 15s
    rules:
      - record: nolinger:destination_ports_taken:ratio
        expr: (nolinger_destination_ports_used - nolinger_destination_ports_reusable) / nolinger_destination_ports_capacity
      - record: nolinger:conntrack_taken:ratio
        expr: nolinger_conntrack_entries / nolinger_conntrack_entries_limit
      - record: nolinger:schedule_lag_seconds:p99_5m
        expr: |
          histogram_quantile(0.99, rate(nolinger_schedule_lag_seconds_bucket[5m]))
          or histogram_quantile(0.99, rate(nolinger_schedule_lag_seconds[5m]))

      # No `for`: the warning may be only seconds ahead. The range keeps a wavering forecast from flapping.
      - alert: NolingerPortsRunningOut
        expr: |
          min_over_time(nolinger_destination_ports_exhaustion_seconds[1m]) < 600
          or nolinger:destination_ports_taken:ratio >= 0.7
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.node $labels.instance }} is running out of ports towards {{ $labels.destination }}.'
          runbook_url: https://github.com/nolinger/nolinger/blob/main/docs/runbooks.md#nolingerportsrunningout

      # increase() misses what a new daemon counted before its first scrape.
      - alert: NolingerPortsExhausted
        expr: |
          increase(nolinger_port_allocation_failures_total[5m]) > 0
          or (nolinger_port_allocation_failures_total > 0 and on (job, instance) process_start_time_seconds > time() - 300)
        labels:
          severity: critical
        annotations:
          summary: 'Connects on {{ or $labels.node $labels.instance }} found no free port.'
          runbook_url: https://github.com/nolinger/nolinger/blob/main/docs/runbooks.md#nolingerportsexhausted

      - alert: NolingerConntrackRunningOut
        expr: |
          min_over_time(nolinger_conntrack_exhaustion_seconds[1m]) < 600
          or nolinger:conntrack_taken:ratio >= 0.7
        labels:
          severity: warning
        annotations:
          summary: 'The conntrack table of {{ or $labels.node $labels.instance }} is filling up.'
          runbook_url: https://github.com/nolinger/nolinger/blob/main/docs/runbooks.md#nolingerconntrackrunningout

      # The kernel also counts each packet that loses a race, so those and a few others matter only in a fuller table.
      - alert: NolingerConntrackDropping
        expr: |
          (increase(nolinger_conntrack_drops_total[5m]) > 50
            unless increase(nolinger_conntrack_drops_total[5m]) - increase(nolinger_conntrack_insert_failed_total[5m]) <= 50)
          or (increase(nolinger_conntrack_drops_total[5m]) > 0 and max_over_time(nolinger:conntrack_taken:ratio[5m]) >= 0.9)
        labels:
          severity: critical
        annotations:
          summary: 'Conntrack on {{ or $labels.node $labels.instance }} is dropping packets.'
          runbook_url: https://github.com/nolinger/nolinger/blob/main/docs/runbooks.md#nolingerconntrackdropping

      # A reason's series can begin above zero, which increase() misses. So a new series counts too,
      # unless it is new only because the daemon was not being scraped.
      - alert: NolingerNodeFailsProbes
        expr: |
          sum without (protocol, result) (
            increase(nolinger_results_total{blame="node"}[5m]) > 0
            or (
              (nolinger_results_total{blame="node"} > 0 unless nolinger_results_total offset 5m)
              and on (job, instance) (nolinger_build_info offset 5m or process_start_time_seconds > time() - 300)
            )
          )
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.node $labels.instance }} kept probes from a verdict: {{ $labels.reason }}.'
          runbook_url: https://github.com/nolinger/nolinger/blob/main/docs/runbooks.md#nolingernodefailsprobes

      - alert: NolingerProbeFailing
        expr: nolinger_probe_state == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'The probe {{ $labels.probe }} on {{ or $labels.node $labels.instance }} is failing.'
          runbook_url: https://github.com/nolinger/nolinger/blob/main/docs/runbooks.md#nolingerprobefailing

      - alert: NolingerProbeUnknown
        expr: nolinger_probe_state == -1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'The probe {{ $labels.probe }} on {{ or $labels.node $labels.instance }} has no verdict.'
          runbook_url: https://github.com/nolinger/nolinger/blob/main/docs/runbooks.md#nolingerprobeunknown

      # A restart of the kubelet turns the shield off for a moment.
      - alert: NolingerShieldNotOn
        expr: |
          nolinger_shield_mode{mode="on"} == 0
          and ignoring (mode) nolinger_shield_requested_mode{mode=~"on|auto"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The kubelet's probes on {{ or $labels.node $labels.instance }} are not shielded, though the shield should be on."
          runbook_url: https://github.com/nolinger/nolinger/blob/main/docs/runbooks.md#nolingershieldnoton

      - alert: NolingerAccountingDegraded
        expr: |
          nolinger_accounting_info{source!="ebpf"}
          or nolinger_node_verdict{verdict="unknown"} == 1
          or increase(nolinger_ebpf_map_overflow_total[5m]) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: 'nolinger cannot see all that uses ports on {{ or $labels.node $labels.instance }}.'
          runbook_url: https://github.com/nolinger/nolinger/blob/main/docs/runbooks.md#nolingeraccountingdegraded

      - alert: NolingerLagging
        expr: nolinger:schedule_lag_seconds:p99_5m > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Probes on {{ or $labels.node $labels.instance }} start late.'
          runbook_url: https://github.com/nolinger/nolinger/blob/main/docs/runbooks.md#nolingerlagging

      - alert: NolingerConfigInvalid
        expr: nolinger_config_errors > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'A probe file on {{ or $labels.node $labels.instance }} has errors, so its last good probes still run.'
          runbook_url: https://github.com/nolinger/nolinger/blob/main/docs/runbooks.md#nolingerconfiginvalid

      - alert: NolingerDown
        expr: up{job="nolinger"} == 0 or absent(up{job="nolinger"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'nolinger cannot be scraped on {{ or $labels.node $labels.instance "any node" }}.'
          runbook_url: https://github.com/nolinger/nolinger/blob/main/docs/runbooks.md#nolingerdown
