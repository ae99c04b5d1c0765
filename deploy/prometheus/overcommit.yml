# Each node's predicted peak for the next hour, as a share of the node from 0 to 1, for
# Kubernetes' descheduler and Volcano. Both want the node's name, so that is the label
# instance. A node that has no prediction yet goes by its use. docs/size.md has the rest.
groups:
  - name: jiffymon-overcommit
    rules:
      - record: node:jiffymon_cpu_peak:ratio
        expr: |
          max by (instance) (label_replace(
            clamp_max((jiffymon_node_cpu_predicted_peak_cores or jiffymon_node_cpu_per_core_percent / 100) / jiffymon_node_cpu_logical_cores, 1)
              * on (job, instance) group_left (name) jiffymon_node_info,
            "instance", "$1", "name", "(.*)"))
      - record: node:jiffymon_memory_peak:ratio
        expr: |
          max by (instance) (label_replace(
            (jiffymon_node_memory_predicted_peak_bytes or jiffymon_node_memory_used_bytes) / jiffymon_node_memory_total_bytes
              * on (job, instance) group_left (name) jiffymon_node_info,
            "instance", "$1", "name", "(.*)"))
      - record: node:jiffymon_peak:ratio
        expr: max by (instance) (node:jiffymon_cpu_peak:ratio > node:jiffymon_memory_peak:ratio or node:jiffymon_memory_peak:ratio)
