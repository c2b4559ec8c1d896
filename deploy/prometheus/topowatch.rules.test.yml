# Run with: promtool test rules topowatch.rules.test.yml
rule_files: [topowatch.rules.yml]
evaluation_interval: 1m

tests:
  - name: each kind of finding alerts with its own severity, the host's name and a link
    interval: 1m
    input_series:
      - {series: 'topowatch_build_info{collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_cohort_nodes{cohort="h100", collector_url="https://c"}', values: 100x90}
      - {series: 'topowatch_node_findings{node="n-1", cohort="h100", kind="topology-drift", severity="critical", signature="s1", devices="GPU6", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-2", cohort="h100", kind="topology-outlier", severity="warning", signature="s1", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-3", cohort="h100", kind="topology-fault", severity="critical", signature="s1", devices="mlx5_2", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-4", cohort="h100", kind="bandwidth-drift", severity="warning", signature="s1", devices="mlx5_0", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-5", cohort="h100", kind="source-failed", severity="critical", signature="s1", devices="GPU1", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-6", cohort="h100", kind="source-failed", severity="warning", signature="s1", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-7", cohort="h100", kind="stale", severity="warning", signature="s1", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-8", cohort="h100", kind="duplicate-id", severity="warning", signature="s1", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_name{node="n-1", host="gpu001"}', values: 1x90}
      - {series: 'topowatch_node_name{node="n-2", host="gpu002"}', values: 1x90}
      - {series: 'topowatch_node_name{node="n-3", host="gpu003"}', values: 1x90}
      - {series: 'topowatch_node_name{node="n-4", host="gpu004"}', values: 1x90}
      - {series: 'topowatch_node_name{node="n-5", host="gpu005"}', values: 1x90}
      - {series: 'topowatch_node_name{node="n-6", host="gpu006"}', values: 1x90}
      - {series: 'topowatch_node_name{node="n-7", host="gpu007"}', values: 1x90}
      - {series: 'topowatch_node_name{node="n-8", host="gpu008"}', values: 1x90}
    alert_rule_test:
      - eval_time: 6m
        alertname: TopowatchTopologyDrift
        exp_alerts:
          - exp_labels: {node: n-1, host: gpu001, cohort: h100, kind: topology-drift, severity: critical, signature: s1, devices: GPU6, collector_url: 'https://c'}
            exp_annotations:
              summary: A node's topology differs from its baseline.
              description: 'gpu001: GPU6 changed from the baseline.'
              runbook_url: docs/runbooks/TopowatchTopologyDrift.md
              page_url: 'https://c/nodes/n-1#host=gpu001'
      - eval_time: 6m
        alertname: TopowatchTopologyOutlier
        exp_alerts:
          - exp_labels: {node: n-2, host: gpu002, cohort: h100, kind: topology-outlier, severity: warning, signature: s1, collector_url: 'https://c'}
            exp_annotations:
              summary: A node's topology differs from its cohort's.
              description: 'gpu002: the machine is unlike the rest of h100.'
              runbook_url: docs/runbooks/TopowatchTopologyOutlier.md
              page_url: 'https://c/nodes/n-2#host=gpu002'
      - eval_time: 6m
        alertname: TopowatchTopologyFault
        exp_alerts:
          - exp_labels: {node: n-3, host: gpu003, cohort: h100, kind: topology-fault, severity: critical, signature: s1, devices: mlx5_2, collector_url: 'https://c'}
            exp_annotations:
              summary: A node's topology is wrong on its face.
              description: 'gpu003: a fault at mlx5_2.'
              runbook_url: docs/runbooks/TopowatchTopologyFault.md
              page_url: 'https://c/nodes/n-3#host=gpu003'
      - eval_time: 6m
        alertname: TopowatchBandwidthDrift
        exp_alerts:
          - exp_labels: {node: n-4, host: gpu004, cohort: h100, kind: bandwidth-drift, severity: warning, signature: s1, devices: mlx5_0, collector_url: 'https://c'}
            exp_annotations:
              summary: A probe is confirmed slow.
              description: 'gpu004: mlx5_0 is slower than it should be.'
              runbook_url: docs/runbooks/TopowatchBandwidthDrift.md
              page_url: 'https://c/nodes/n-4#host=gpu004'
      - eval_time: 6m
        alertname: TopowatchGpuLost
        exp_alerts:
          - exp_labels: {node: n-5, host: gpu005, cohort: h100, kind: source-failed, severity: critical, signature: s1, devices: GPU1, collector_url: 'https://c'}
            exp_annotations:
              summary: The vendor's tool says that a GPU is lost.
              description: 'gpu005: GPU1 no longer answers its driver.'
              runbook_url: docs/runbooks/TopowatchGpuLost.md
              page_url: 'https://c/nodes/n-5#host=gpu005'
      - eval_time: 13m
        alertname: TopowatchSourceFailed
        exp_alerts:
          - exp_labels: {node: n-6, host: gpu006, cohort: h100, kind: source-failed, severity: warning, signature: s1, collector_url: 'https://c'}
            exp_annotations:
              summary: A tool or probe fails, so part of a node's state is unknown.
              description: 'gpu006: a tool or probe fails.'
              runbook_url: docs/runbooks/TopowatchSourceFailed.md
              page_url: 'https://c/nodes/n-6#host=gpu006'
      - eval_time: 16m
        alertname: TopowatchNodeStale
        exp_alerts:
          - exp_labels: {node: n-7, host: gpu007, cohort: h100, kind: stale, severity: warning, signature: s1, collector_url: 'https://c'}
            exp_annotations:
              summary: A node stopped reporting.
              description: 'gpu007 stopped reporting.'
              runbook_url: docs/runbooks/TopowatchNodeStale.md
              page_url: 'https://c/nodes/n-7#host=gpu007'
      - eval_time: 6m
        alertname: TopowatchDuplicateId
        exp_alerts:
          - exp_labels: {node: n-8, host: gpu008, cohort: h100, kind: duplicate-id, severity: warning, signature: s1, collector_url: 'https://c'}
            exp_annotations:
              summary: Two machines report under one id.
              description: 'Two machines report as gpu008.'
              runbook_url: docs/runbooks/TopowatchDuplicateId.md
              page_url: 'https://c/nodes/n-8#host=gpu008'
    promql_expr_test:
      - eval_time: 4m
        expr: &firing 'count by (alertname, severity) (ALERTS{alertstate="firing"})'
        exp_samples: []

  - name: with no name for the node and no collector_url, the id and the scraped address stand in
    interval: 1m
    input_series:
      - {series: 'topowatch_build_info{instance="localhost:9473"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-1", cohort="h100", kind="topology-drift", severity="critical", signature="s1", devices="GPU6"}', values: 1x90}
      - {series: 'topowatch_node_name{node="n-2", host="gpu002"}', values: 1x90}
    alert_rule_test:
      - eval_time: 6m
        alertname: TopowatchTopologyDrift
        exp_alerts:
          - exp_labels: {node: n-1, cohort: h100, kind: topology-drift, severity: critical, signature: s1, devices: GPU6}
            exp_annotations:
              summary: A node's topology differs from its baseline.
              description: 'n-1: GPU6 changed from the baseline.'
              runbook_url: docs/runbooks/TopowatchTopologyDrift.md
              page_url: 'http://localhost:9473/nodes/n-1'

  - name: two collectors and two names for a node give one alert, which ends with the repair
    interval: 1m
    input_series:
      - {series: 'topowatch_build_info{collector_url="https://c", instance="a"}', values: 1x90}
      - {series: 'topowatch_build_info{collector_url="https://c", instance="b"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-1", cohort="h100", kind="topology-drift", severity="critical", signature="s1", devices="GPU6", collector_url="https://c", instance="a"}', values: 1x9 stale}
      - {series: 'topowatch_node_findings{node="n-1", cohort="h100", kind="topology-drift", severity="critical", signature="s1", devices="GPU6", collector_url="https://c", instance="b"}', values: 1x9 stale}
      - {series: 'topowatch_node_name{node="n-1", host="gpu001"}', values: 1x90}
      - {series: 'topowatch_node_name{node="n-1", host="gpu001-ib"}', values: 1x90}
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TopowatchTopologyDrift", severity="critical"}', value: 1}
      - eval_time: 10m
        expr: *firing
        exp_samples: []

  - name: one cause alerts once, and another device's or a worse fault alerts too
    interval: 1m
    input_series:
      - {series: 'topowatch_build_info{collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_cohort_nodes{cohort="h100", collector_url="https://c"}', values: 100x90}
      - {series: 'topowatch_node_findings{node="n-1", cohort="h100", kind="topology-drift", severity="critical", signature="s1", devices="mlx5_2", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-1", cohort="h100", kind="topology-fault", severity="critical", signature="s2", devices="mlx5_2", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-1", cohort="h100", kind="bandwidth-drift", severity="critical", signature="s3", devices="mlx5_2", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-2", cohort="h100", kind="topology-outlier", severity="critical", signature="s1", devices="GPU0", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-2", cohort="h100", kind="topology-fault", severity="critical", signature="s2", devices="GPU0", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-2", cohort="h100", kind="topology-fault", severity="critical", signature="s4", devices="GPU1", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-3", cohort="h100", kind="topology-drift", severity="warning", signature="s5", devices="GPU0", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-3", cohort="h100", kind="topology-fault", severity="critical", signature="s6", devices="GPU0", collector_url="https://c"}', values: 1x90}
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TopowatchTopologyDrift", severity="critical"}', value: 1}
          - {labels: '{alertname="TopowatchTopologyDrift", severity="warning"}', value: 1}
          - {labels: '{alertname="TopowatchTopologyOutlier", severity="critical"}', value: 1}
          - {labels: '{alertname="TopowatchTopologyFault", severity="critical"}', value: 2}

  - name: a cohort-wide change is one alert, which hides no other finding
    interval: 1m
    input_series:
      - {series: 'topowatch_build_info{collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_cohort_nodes{cohort="h100", collector_url="https://c"}', values: 20x90}
      - {series: 'topowatch_cohort_nodes{cohort="a100", collector_url="https://c"}', values: 20x90}
      - {series: 'topowatch_node_findings{node="n-1", cohort="h100", kind="topology-drift", severity="critical", signature="s1", devices="GPU6", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-1", cohort="h100", kind="topology-fault", severity="critical", signature="s2", devices="GPU6", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-2", cohort="h100", kind="topology-drift", severity="critical", signature="s1", devices="GPU6", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-2", cohort="h100", kind="topology-fault", severity="critical", signature="s2", devices="GPU6", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-3", cohort="h100", kind="topology-drift", severity="critical", signature="s1", devices="GPU6", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-3", cohort="h100", kind="topology-fault", severity="critical", signature="s2", devices="GPU6", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-3", cohort="h100", kind="topology-drift", severity="critical", signature="s3", devices="GPU0", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-4", cohort="a100", kind="topology-drift", severity="critical", signature="s1", devices="GPU6", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_name{node="n-1", host="gpu001"}', values: 1x90}
    alert_rule_test:
      - eval_time: 6m
        alertname: TopowatchCohortChange
        exp_alerts:
          - exp_labels: {cohort: h100, kind: topology-drift, severity: critical, signature: s1, collector_url: 'https://c'}
            exp_annotations:
              summary: Many nodes of a cohort have the same finding.
              description: '3 nodes of h100 have the same topology-drift, signature s1.'
              runbook_url: docs/runbooks/TopowatchCohortChange.md
              page_url: 'https://c/nodes/n-1#host=gpu001'
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TopowatchCohortChange", severity="critical"}', value: 1}
          - {labels: '{alertname="TopowatchTopologyDrift", severity="critical"}', value: 2}

  - name: three nodes of a large cohort, or three devices of one node, are not a cohort-wide change
    interval: 1m
    input_series:
      - {series: 'topowatch_build_info{collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_cohort_nodes{cohort="h100", collector_url="https://c"}', values: 1000x90}
      - {series: 'topowatch_cohort_nodes{cohort="a100", collector_url="https://c"}', values: 4x90}
      - {series: 'topowatch_node_findings{node="n-1", cohort="h100", kind="bandwidth-drift", severity="critical", signature="s1", devices="mlx5_0", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-2", cohort="h100", kind="bandwidth-drift", severity="critical", signature="s1", devices="mlx5_0", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-3", cohort="h100", kind="bandwidth-drift", severity="critical", signature="s1", devices="mlx5_0", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-4", cohort="a100", kind="bandwidth-drift", severity="warning", signature="s2", devices="mlx5_0", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-4", cohort="a100", kind="bandwidth-drift", severity="warning", signature="s2", devices="mlx5_1", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-4", cohort="a100", kind="bandwidth-drift", severity="warning", signature="s2", devices="mlx5_2", collector_url="https://c"}', values: 1x90}
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TopowatchBandwidthDrift", severity="critical"}', value: 3}
          - {labels: '{alertname="TopowatchBandwidthDrift", severity="warning"}', value: 3}

  - name: stale nodes page only once they are a tenth of the site
    interval: 1m
    input_series:
      - {series: 'topowatch_build_info{collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_cohort_nodes{cohort="h100", collector_url="https://c"}', values: 20x90}
      - {series: 'topowatch_cohort_nodes{cohort="a100", collector_url="https://c"}', values: 20x90}
      - {series: 'topowatch_node_findings{node="n-1", cohort="h100", kind="stale", severity="warning", signature="s1", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-2", cohort="h100", kind="stale", severity="warning", signature="s1", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-3", cohort="h100", kind="stale", severity="warning", signature="s1", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_findings{node="n-4", cohort="a100", kind="stale", severity="warning", signature="s1", collector_url="https://c"}', values: _x20 1x70}
    alert_rule_test:
      - eval_time: 40m
        alertname: TopowatchManyNodesStale
        exp_alerts:
          - exp_labels: {severity: critical, collector_url: 'https://c'}
            exp_annotations:
              summary: A tenth of the fleet or more stopped reporting.
              description: '4 nodes stopped reporting.'
              runbook_url: docs/runbooks/TopowatchManyNodesStale.md
              page_url: 'https://c/'
    promql_expr_test:
      - eval_time: 19m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TopowatchCohortChange", severity="warning"}', value: 1}
      - eval_time: 40m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TopowatchManyNodesStale", severity="critical"}', value: 1}

  - name: a week with no probe result warns, unless the node is stale
    interval: 1m
    input_series:
      - {series: 'topowatch_build_info{collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_last_probe_timestamp_seconds{node="n-1", collector_url="https://c", instance="a"}', values: -687540x90}
      - {series: 'topowatch_node_last_probe_timestamp_seconds{node="n-1", collector_url="https://c", instance="b"}', values: -687540x90}
      - {series: 'topowatch_node_last_probe_timestamp_seconds{node="n-2", collector_url="https://c", instance="a"}', values: -500000x90}
      - {series: 'topowatch_node_last_probe_timestamp_seconds{node="n-3", collector_url="https://c", instance="a"}', values: -687540x90}
      - {series: 'topowatch_node_stale{node="n-3", collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_node_name{node="n-1", host="gpu001"}', values: 1x90}
    alert_rule_test:
      - eval_time: 61m
        alertname: TopowatchProbesNotRun
        exp_alerts:
          - exp_labels: {node: n-1, host: gpu001, severity: warning, collector_url: 'https://c'}
            exp_annotations:
              summary: A node's bandwidth has not been measured for a week.
              description: 'gpu001 has had no probe result for 8d 0h 0m 0s.'
              runbook_url: docs/runbooks/TopowatchProbesNotRun.md
              page_url: 'https://c/nodes/n-1#host=gpu001'

  - name: an outage pages once, resolves nothing, and keeps a cohort-wide change whole
    interval: 1m
    input_series:
      - {series: 'up{job="topowatch", collector_url="https://c", instance="a"}', values: 1x9 0x30 1x9}
      - {series: 'topowatch_build_info{collector_url="https://c", instance="a"}', values: 1x9 stale _x30 1x9}
      - {series: 'topowatch_cohort_nodes{cohort="h100", collector_url="https://c"}', values: 20x9 stale _x30 20x9}
      - {series: 'topowatch_node_findings{node="n-1", cohort="h100", kind="topology-drift", severity="critical", signature="s1", devices="GPU6", collector_url="https://c"}', values: 1x9 stale}
      - {series: 'topowatch_node_findings{node="n-2", cohort="h100", kind="topology-drift", severity="critical", signature="s1", devices="GPU6", collector_url="https://c"}', values: 1x9 stale}
      - {series: 'topowatch_node_findings{node="n-3", cohort="h100", kind="topology-drift", severity="critical", signature="s1", devices="GPU6", collector_url="https://c"}', values: 1x9 stale}
      - {series: 'topowatch_node_findings{node="n-4", cohort="h100", kind="topology-fault", severity="critical", signature="s2", devices="GPU0", collector_url="https://c"}', values: 1x9 stale}
    alert_rule_test:
      - eval_time: 21m
        alertname: TopowatchNoCollector
        exp_alerts:
          - exp_labels: {severity: critical, collector_url: 'https://c'}
            exp_annotations:
              summary: No collector answers, so the fleet is not watched.
              description: 'Prometheus can scrape no collector of https://c.'
              runbook_url: docs/runbooks/TopowatchNoCollector.md
              page_url: 'https://c/'
    promql_expr_test:
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TopowatchCohortChange", severity="critical"}', value: 1}
          - {labels: '{alertname="TopowatchTopologyFault", severity="critical"}', value: 1}
      - eval_time: 40m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TopowatchCohortChange", severity="critical"}', value: 1}
          - {labels: '{alertname="TopowatchTopologyFault", severity="critical"}', value: 1}
          - {labels: '{alertname="TopowatchNoCollector", severity="critical"}', value: 1}
      - eval_time: 42m
        expr: *firing
        exp_samples: []

  - name: a collector that was never scraped pages
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x20}
    promql_expr_test:
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TopowatchNoCollector", severity="critical"}', value: 1}

  - name: one site's outage pages while another site answers
    interval: 1m
    input_series:
      - {series: 'up{job="topowatch", collector_url="https://c", instance="a"}', values: 0x20}
      - {series: 'topowatch_build_info{collector_url="https://other"}', values: 1x90}
    promql_expr_test:
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TopowatchNoCollector", severity="critical"}', value: 1}

  - name: a new collector_url is no outage, and leaves no alert behind
    interval: 1m
    input_series:
      - {series: 'topowatch_build_info{collector_url="https://c"}', values: 1x9 stale}
      - {series: 'topowatch_node_findings{node="n-1", cohort="h100", kind="topology-drift", severity="critical", signature="s1", collector_url="https://c"}', values: 1x9 stale}
      - {series: 'topowatch_build_info{collector_url="https://new"}', values: _x10 1x20}
    promql_expr_test:
      - eval_time: 25m
        expr: *firing
        exp_samples: []

  - name: one collector of two down only warns
    interval: 1m
    input_series:
      - {series: 'up{job="topowatch", collector_url="https://c", instance="a"}', values: 1x20}
      - {series: 'topowatch_build_info{collector_url="https://c", instance="a"}', values: 1x90}
      - {series: 'up{job="topowatch", collector_url="https://c", instance="b"}', values: 0x20}
    alert_rule_test:
      - eval_time: 11m
        alertname: TopowatchCollectorDown
        exp_alerts:
          - exp_labels: {severity: warning, job: topowatch, instance: b, collector_url: 'https://c'}
            exp_annotations:
              summary: One of several collectors does not answer.
              description: 'Prometheus cannot scrape b.'
              runbook_url: docs/runbooks/TopowatchCollectorDown.md
              page_url: 'https://c/'
    promql_expr_test:
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TopowatchCollectorDown", severity="warning"}', value: 1}

  - name: a stalled fleet pass warns
    interval: 1m
    input_series:
      - {series: 'topowatch_build_info{collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_fleet_pass_timestamp_seconds{collector_url="https://c", instance="a"}', values: 0+60x30}
      - {series: 'topowatch_fleet_pass_timestamp_seconds{collector_url="https://c", instance="b"}', values: 0x30}
    alert_rule_test:
      - eval_time: 17m
        alertname: TopowatchFleetPassStalled
        exp_alerts:
          - exp_labels: {severity: warning, instance: b, collector_url: 'https://c'}
            exp_annotations:
              summary: A collector no longer compares the nodes with each other.
              description: 'b has not finished a fleet pass for 15 minutes or more.'
              runbook_url: docs/runbooks/TopowatchFleetPassStalled.md
              page_url: 'https://c/'

  - name: steady refusals warn, and one burst does not
    interval: 1m
    input_series:
      - {series: 'topowatch_build_info{collector_url="https://c"}', values: 1x90}
      - {series: 'topowatch_refused_batches_total{reason="unauthorized", collector_url="https://c"}', values: 0+1x40}
      - {series: 'topowatch_refused_batches_total{reason="busy", collector_url="https://c"}', values: 0 0 500x38}
    alert_rule_test:
      - eval_time: 33m
        alertname: TopowatchReportsRefused
        exp_alerts:
          - exp_labels: {severity: warning, reason: unauthorized, collector_url: 'https://c'}
            exp_annotations:
              summary: The collector keeps refusing reports.
              description: 'Reports have been refused as unauthorized for 30 minutes.'
              runbook_url: docs/runbooks/TopowatchReportsRefused.md
              page_url: 'https://c/'
