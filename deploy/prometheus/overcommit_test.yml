rule_files: [overcommit.yml]
tests:
  - name: a node goes by its fuller prediction, and without one by its use
    input_series:
      - {series: 'jiffymon_node_info{job="j", instance="10.0.0.1:14712", name="old"}', values: 1x5}
      - {series: 'jiffymon_node_cpu_logical_cores{job="j", instance="10.0.0.1:14712"}', values: 8x5}
      - {series: 'jiffymon_node_cpu_per_core_percent{job="j", instance="10.0.0.1:14712"}', values: 100x5}
      - {series: 'jiffymon_node_cpu_predicted_peak_cores{job="j", instance="10.0.0.1:14712"}', values: 6x5}
      - {series: 'jiffymon_node_memory_total_bytes{job="j", instance="10.0.0.1:14712"}', values: 100x5}
      - {series: 'jiffymon_node_memory_used_bytes{job="j", instance="10.0.0.1:14712"}', values: 10x5}
      - {series: 'jiffymon_node_memory_predicted_peak_bytes{job="j", instance="10.0.0.1:14712"}', values: 50x5}
      - {series: 'jiffymon_node_info{job="j", instance="10.0.0.2:14712", name="new"}', values: 1x5}
      - {series: 'jiffymon_node_cpu_logical_cores{job="j", instance="10.0.0.2:14712"}', values: 8x5}
      - {series: 'jiffymon_node_cpu_per_core_percent{job="j", instance="10.0.0.2:14712"}', values: 100x5}
      - {series: 'jiffymon_node_memory_total_bytes{job="j", instance="10.0.0.2:14712"}', values: 100x5}
      - {series: 'jiffymon_node_memory_used_bytes{job="j", instance="10.0.0.2:14712"}', values: 25x5}
    promql_expr_test:
      - expr: node:jiffymon_peak:ratio
        eval_time: 3m
        exp_samples:
          - {labels: 'node:jiffymon_peak:ratio{instance="old"}', value: 0.75}
          - {labels: 'node:jiffymon_peak:ratio{instance="new"}', value: 0.25}
