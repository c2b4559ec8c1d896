# docs/alerts.md explains these rules. They are one group, since each builds on those above it.
groups:
  - name: topowatch
    interval: 1m
    rules:
      - record: site:topowatch_unreachable:bool
        expr: |
          group by (collector_url) (max by (collector_url) (up{job="topowatch"}) == 0)
            or group by (collector_url) (last_over_time(topowatch_build_info[1d])) unless on () topowatch_build_info

      # `max` makes one series of what several collectors say. While none of them answers, the last values stand:
      # an outage must not look like a repair.
      - record: cohort:topowatch_nodes:max
        expr: |
          max by (collector_url, cohort) (topowatch_cohort_nodes)
            or cohort:topowatch_nodes:max and on (collector_url) site:topowatch_unreachable:bool

      - record: node:topowatch_findings:max
        expr: |
          max by (collector_url, cohort, node, kind, severity, signature, devices) (topowatch_node_findings)
            or node:topowatch_findings:max and on (collector_url) site:topowatch_unreachable:bool

      # One cause can show as a drift, a fault and a slow probe. The first of these speaks for the device.
      - record: node:topowatch_findings:distinct
        expr: |
          node:topowatch_findings:max{kind=~"topology-drift|topology-outlier"}
            or on (node, devices, severity) node:topowatch_findings:max{kind="topology-fault"}
            or on (node, devices, severity) node:topowatch_findings:max{kind="bandwidth-drift"}
            or node:topowatch_findings:max{kind!~"topology-.*|bandwidth-drift"}

      # Stale in bulk: a tenth of the site's nodes, and at least 3.
      - record: site:topowatch_stale_nodes:bulk
        expr: |
          count by (collector_url) (node:topowatch_findings:max{kind="stale"})
            >= clamp_min(sum by (collector_url) (cohort:topowatch_nodes:max) / 10, 3)

      # Cohort-wide: one signature on a twentieth of a cohort's nodes, but at least 3, and 10 are always enough.
      - record: cohort:topowatch_changed_nodes:bulk
        expr: |
          count without (node) (group without (devices) (node:topowatch_findings:distinct))
            >= on (collector_url, cohort) group_left clamp(cohort:topowatch_nodes:max / 20, 3, 10)

      - record: node:topowatch_findings:lone
        expr: |
          node:topowatch_findings:distinct
            unless on (collector_url, cohort, kind, severity, signature) cohort:topowatch_changed_nodes:bulk
            unless (node:topowatch_findings:distinct{kind="stale"} and on (collector_url) site:topowatch_stale_nodes:bulk)

      - record: node:topowatch_findings:named
        expr: |
          node:topowatch_findings:lone * on (node) group_left (host) topk by (node) (1, topowatch_node_name)
            or on (node) node:topowatch_findings:lone

      # Unprobed: no result for 7 days, on a node that still reports.
      - record: node:topowatch_unprobed_seconds:overdue
        expr: |
          time() - max by (collector_url, node) (topowatch_node_last_probe_timestamp_seconds) > 7 * 86400
            unless on (node) topowatch_node_stale == 1
            or node:topowatch_unprobed_seconds:overdue and on (collector_url) site:topowatch_unreachable:bool

      # An alert for a finding has the finding's own severity.
      - alert: TopowatchTopologyDrift
        expr: node:topowatch_findings:named{kind="topology-drift"}
        for: 5m
        annotations:
          summary: A node's topology differs from its baseline.
          description: '{{ or $labels.host $labels.node }}: {{ or $labels.devices "the machine" }} changed from the baseline.'
          runbook_url: docs/runbooks/TopowatchTopologyDrift.md
          # The node's page; for a cohort-wide change that of one of its nodes; else the fleet's.
          # With no `collector_url`, the collector is taken to be at its scraped address, as in a trial.
          page_url: &page |-
            {{ $site := reReplaceAll "/+$" "" $labels.collector_url -}}
            {{ if not $site }}{{ with query `last_over_time(topowatch_build_info{collector_url=""}[1d])` -}}
              {{ $site = sortByLabel "instance" . | first | label "instance" | print "http://" -}}
            {{ end }}{{ end -}}
            {{ $node := $labels.node }}{{ $host := $labels.host -}}
            {{ if and $labels.signature (not $node) -}}
              {{ $same := printf "collector_url=%q, cohort=%q, signature=%q" $labels.collector_url $labels.cohort $labels.signature -}}
              {{ with printf "node:topowatch_findings:distinct{%s}" $same | query -}}
                {{ $node = sortByLabel "node" . | first | label "node" -}}
                {{ with printf "topowatch_node_name{node=%q}" $node | query }}{{ $host = first . | label "host" }}{{ end -}}
              {{ end -}}
            {{ end -}}
            {{ $site }}/{{ with $node }}nodes/{{ . }}{{ end }}{{ with $host }}#host={{ urlquery . }}{{ end }}

      - alert: TopowatchTopologyOutlier
        expr: node:topowatch_findings:named{kind="topology-outlier"}
        for: 5m
        annotations:
          summary: A node's topology differs from its cohort's.
          description: '{{ or $labels.host $labels.node }}: {{ or $labels.devices "the machine" }} is unlike the rest of {{ $labels.cohort }}.'
          runbook_url: docs/runbooks/TopowatchTopologyOutlier.md
          page_url: *page

      - alert: TopowatchTopologyFault
        expr: node:topowatch_findings:named{kind="topology-fault"}
        for: 5m
        annotations:
          summary: A node's topology is wrong on its face.
          description: '{{ or $labels.host $labels.node }}: a fault at {{ or $labels.devices "the machine" }}.'
          runbook_url: docs/runbooks/TopowatchTopologyFault.md
          page_url: *page

      - alert: TopowatchBandwidthDrift
        expr: node:topowatch_findings:named{kind="bandwidth-drift"}
        for: 5m
        annotations:
          summary: A probe is confirmed slow.
          description: '{{ or $labels.host $labels.node }}: {{ or $labels.devices "the machine" }} is slower than it should be.'
          runbook_url: docs/runbooks/TopowatchBandwidthDrift.md
          page_url: *page

      - alert: TopowatchGpuLost
        expr: node:topowatch_findings:named{kind="source-failed", severity="critical"}
        for: 5m
        annotations:
          summary: The vendor's tool says that a GPU is lost.
          description: '{{ or $labels.host $labels.node }}: {{ or $labels.devices "a GPU" }} no longer answers its driver.'
          runbook_url: docs/runbooks/TopowatchGpuLost.md
          page_url: *page

      # Waits for a third failed cycle.
      - alert: TopowatchSourceFailed
        expr: node:topowatch_findings:named{kind="source-failed", severity="warning"}
        for: 12m
        annotations:
          summary: A tool or probe fails, so part of a node's state is unknown.
          description: '{{ or $labels.host $labels.node }}: a tool or probe fails{{ with $labels.devices }} for {{ . }}{{ end }}.'
          runbook_url: docs/runbooks/TopowatchSourceFailed.md
          page_url: *page

      - alert: TopowatchNodeStale
        expr: node:topowatch_findings:named{kind="stale"}
        for: 15m
        annotations:
          summary: A node stopped reporting.
          description: '{{ or $labels.host $labels.node }} stopped reporting.'
          runbook_url: docs/runbooks/TopowatchNodeStale.md
          page_url: *page

      - alert: TopowatchDuplicateId
        expr: node:topowatch_findings:named{kind="duplicate-id"}
        for: 5m
        annotations:
          summary: Two machines report under one id.
          description: 'Two machines report as {{ or $labels.host $labels.node }}.'
          runbook_url: docs/runbooks/TopowatchDuplicateId.md
          page_url: *page

      - alert: TopowatchProbesNotRun
        expr: |
          node:topowatch_unprobed_seconds:overdue * on (node) group_left (host) topk by (node) (1, topowatch_node_name)
            or on (node) node:topowatch_unprobed_seconds:overdue
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: A node's bandwidth has not been measured for a week.
          description: '{{ or $labels.host $labels.node }} has had no probe result for {{ humanizeDuration $value }}.'
          runbook_url: docs/runbooks/TopowatchProbesNotRun.md
          page_url: *page

      - alert: TopowatchCohortChange
        expr: |
          cohort:topowatch_changed_nodes:bulk
            unless (cohort:topowatch_changed_nodes:bulk{kind="stale"} and on (collector_url) site:topowatch_stale_nodes:bulk)
        for: 5m
        annotations:
          summary: Many nodes of a cohort have the same finding.
          description: '{{ $value }} nodes of {{ $labels.cohort }} have the same {{ $labels.kind }}, signature {{ $labels.signature }}.'
          runbook_url: docs/runbooks/TopowatchCohortChange.md
          page_url: *page

      - alert: TopowatchManyNodesStale
        expr: site:topowatch_stale_nodes:bulk
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: A tenth of the fleet or more stopped reporting.
          description: '{{ $value }} nodes stopped reporting.'
          runbook_url: docs/runbooks/TopowatchManyNodesStale.md
          page_url: *page

      - alert: TopowatchNoCollector
        expr: site:topowatch_unreachable:bool or on () absent(topowatch_build_info)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No collector answers, so the fleet is not watched.
          description: 'Prometheus can scrape no collector{{ with $labels.collector_url }} of {{ . }}{{ end }}.'
          runbook_url: docs/runbooks/TopowatchNoCollector.md
          page_url: *page

      - alert: TopowatchCollectorDown
        expr: up{job="topowatch"} == 0 and on (collector_url) topowatch_build_info
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: One of several collectors does not answer.
          description: 'Prometheus cannot scrape {{ $labels.instance }}.'
          runbook_url: docs/runbooks/TopowatchCollectorDown.md
          page_url: *page

      - alert: TopowatchFleetPassStalled
        expr: time() - topowatch_fleet_pass_timestamp_seconds > 300
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A collector no longer compares the nodes with each other.
          description: '{{ $labels.instance }} has not finished a fleet pass for 15 minutes or more.'
          runbook_url: docs/runbooks/TopowatchFleetPassStalled.md
          page_url: *page

      # The window is shorter than `for`, so one burst does not alert, and longer than an agent's interval.
      - alert: TopowatchReportsRefused
        expr: sum by (collector_url, reason) (increase(topowatch_refused_batches_total[15m])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The collector keeps refusing reports.
          description: 'Reports have been refused as {{ $labels.reason }} for 30 minutes.'
          runbook_url: docs/runbooks/TopowatchReportsRefused.md
          page_url: *page
