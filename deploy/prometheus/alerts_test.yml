# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an agent that is down for five minutes, and no other job
    interval: 1m
    input_series:
      - { series: 'up{job="jiffymon", instance="a"}', values: "1 0x10" }
      - { series: 'up{job="jiffymon", instance="restarted"}', values: "1 0 0 1x8" }
      - { series: 'up{job="other", instance="a"}', values: "0x11" }
    alert_rule_test:
      - { eval_time: 5m, alertname: JiffymonDown }
      - eval_time: 6m
        alertname: JiffymonDown
        exp_alerts:
          - exp_labels: { severity: warning, job: jiffymon, instance: a }
            exp_annotations: { summary: "Prometheus cannot scrape jiffymon on a." }

  - name: a stopped loop is one alert, and a long interval is none
    interval: 1m
    input_series:
      - { series: 'jiffymon_snapshot_age_seconds{instance="a"}', values: "6+60x20" }
      - { series: 'jiffymon_sampler_interval_seconds{instance="a"}', values: "1x20" }
      - { series: 'jiffymon_unavailable_figures{instance="a", scope="container", figure="cpu_seconds", reason="stale"}', values: "9x20" }
      - { series: 'jiffymon_snapshot_age_seconds{instance="slow"}', values: "59x20" }
      - { series: 'jiffymon_sampler_interval_seconds{instance="slow"}', values: "60x20" }
    alert_rule_test:
      - { eval_time: 20m, alertname: JiffymonFiguresUnavailable }
      - eval_time: 2m
        alertname: JiffymonStale
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "jiffymon on a answers, but has stopped sampling." }

  - name: refused reads, and not ordinary absence
    interval: 1m
    input_series:
      - { series: 'jiffymon_unavailable_figures{instance="a", scope="container", figure="cpu_seconds", reason="denied"}', values: "3x20" }
      - { series: 'jiffymon_unavailable_figures{instance="a", scope="container", figure="memory_footprint_bytes", reason="denied"}', values: "2x20" }
      - { series: 'jiffymon_unavailable_figures{instance="b", scope="container", figure="cpu_seconds", reason="gone"}', values: "1x20" }
      - { series: 'jiffymon_unavailable_figures{instance="b", scope="container", figure="io_read_bytes", reason="denied"}', values: "1x20" }
    alert_rule_test:
      - { eval_time: 14m, alertname: JiffymonFiguresUnavailable }
      - eval_time: 15m
        alertname: JiffymonFiguresUnavailable
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, scope: container, reason: denied }
            exp_annotations:
              summary: "3 containers on a have no CPU or memory figure: denied."
              description: "Run `jiffymon check` on the node, as the agent's user."

  - name: throttling in over a quarter of periods
    interval: 1m
    input_series:
      - { series: 'jiffymon_container_info{instance="a", id="1", name="web", app="shop"}', values: "1x20" }
      - { series: 'jiffymon_container_cpu_periods_total{instance="a", id="1"}', values: "0+600x20" }
      - { series: 'jiffymon_container_cpu_throttled_periods_total{instance="a", id="1"}', values: "0+300x20" }
      - { series: 'jiffymon_container_limit_info{instance="a", id="1", resource="cpu", cgroup="/shop.slice"}', values: "1x20" }
      - { series: 'jiffymon_container_info{instance="a", id="mild"}', values: "1x20" }
      - { series: 'jiffymon_container_cpu_periods_total{instance="a", id="mild"}', values: "0+600x20" }
      - { series: 'jiffymon_container_cpu_throttled_periods_total{instance="a", id="mild"}', values: "0+120x20" }
      - { series: 'jiffymon_container_info{instance="a", id="idle"}', values: "1x20" }
      - { series: 'jiffymon_container_cpu_periods_total{instance="a", id="idle"}', values: "0x20" }
      - { series: 'jiffymon_container_cpu_throttled_periods_total{instance="a", id="idle"}', values: "0x20" }
    alert_rule_test:
      - { eval_time: 10m, alertname: ContainerCPUThrottled }
      - eval_time: 20m
        alertname: ContainerCPUThrottled
        exp_alerts:
          - exp_labels: { severity: info, instance: a, id: "1", name: web, app: shop }
            exp_annotations:
              summary: "web on a runs out of CPU quota in 50% of its periods."
              description: "The quota is set on the cgroup /shop.slice."

  - name: a pod's quota throttles a container that has a generous one of its own
    interval: 1m
    input_series:
      - { series: 'jiffymon_container_info{instance="a", id="1", name="web"}', values: "1x20" }
      - { series: 'jiffymon_container_cpu_periods_total{instance="a", id="1"}', values: "0+660x20" }
      - { series: 'jiffymon_container_cpu_throttled_periods_total{instance="a", id="1"}', values: "0+54x20" }
      - { series: 'jiffymon_container_cpu_throttled_percent{instance="a", id="1"}', values: "90x20" }
      - { series: 'jiffymon_container_limit_info{instance="a", id="1", resource="cpu", cgroup="/pod"}', values: "1x20" }
    alert_rule_test:
      - eval_time: 20m
        alertname: ContainerCPUThrottled
        exp_alerts:
          - exp_labels: { severity: info, instance: a, id: "1", name: web }
            exp_annotations:
              summary: "web on a runs out of CPU quota in 90% of its periods."
              description: "The quota is set on the cgroup /pod."

  - name: an OOM kill is one alert, which names the container where that is known
    interval: 1m
    input_series:
      - { series: 'jiffymon_node_containers_oom_kills_total{instance="named"}', values: "0 0 1x18" }
      - { series: 'jiffymon_oom_kill_time_seconds{instance="named", id="1", name="web"}', values: "_ _ _ 121x13 stale" }
      - { series: 'jiffymon_node_containers_oom_kills_total{instance="unnamed"}', values: "0 0 1x18" }
    alert_rule_test:
      - { eval_time: 2m, alertname: ContainerOOMKilled }
      - eval_time: 3m
        alertname: ContainerOOMKilled
        exp_alerts:
          - exp_labels: { severity: warning, instance: named, id: "1", name: web }
            exp_annotations:
              summary: "web on named had a process killed for lack of memory."
              description: "`jiffymon why` on the node says whose limit it was, and who grew."
          - exp_labels: { severity: warning, instance: unnamed }
            exp_annotations:
              summary: "A container on unnamed had a process killed for lack of memory."
              description: "`jiffymon why` on the node says whose limit it was, and who grew."
      - { eval_time: 17m, alertname: ContainerOOMKilled }

  - name: a pod's memory that stays near its limit, and not a spike
    interval: 1m
    input_series:
      - { series: 'jiffymon_container_info{instance="a", id="we\"b"}', values: "1x10" }
      - { series: 'jiffymon_container_memory_limit_percent{instance="a", id="we\"b"}', values: "95.2x10" }
      - { series: 'jiffymon_container_limit_info{instance="a", id="we\"b", resource="memory", cgroup="/pod"}', values: "1x10" }
      - { series: 'jiffymon_container_info{instance="a", id="spike"}', values: "1x10" }
      - { series: 'jiffymon_container_memory_limit_percent{instance="a", id="spike"}', values: "50x7 99x2" }
    alert_rule_test:
      - eval_time: 10m
        alertname: ContainerNearMemoryLimit
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, id: 'we"b' }
            exp_annotations:
              summary: 'we"b on a is under a memory limit that is 95% full.'
              description: "The limit is set on the cgroup /pod."

  - name: threads near a pids limit
    interval: 1m
    input_series:
      - { series: 'jiffymon_container_info{instance="a", id="job_7"}', values: "1x10" }
      - { series: 'jiffymon_container_threads_limit_percent{instance="a", id="job_7"}', values: "100x10" }
      - { series: 'jiffymon_container_limit_info{instance="a", id="job_7", resource="pids", cgroup="/slurm"}', values: "1x10" }
    alert_rule_test:
      - { eval_time: 9m, alertname: ContainerNearPIDsLimit }
      - eval_time: 10m
        alertname: ContainerNearPIDsLimit
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, id: job_7 }
            exp_annotations:
              summary: "job_7 on a is under a pids limit that is 100% full."
              description: "The limit is set on the cgroup /slurm."

  - name: GPUs that are reserved and idle for an hour, and not those that work or cannot be measured
    interval: 1m
    input_series:
      - { series: 'jiffymon_container_info{instance="a", id="job_1", name="notebook"}', values: "1x60" }
      - { series: 'jiffymon_container_allocated_gpus{instance="a", id="job_1"}', values: "2x60" }
      - { series: 'jiffymon_container_gpu_idle_seconds_total{instance="a", id="job_1"}', values: "0+120x60" }
      - { series: 'jiffymon_container_info{instance="a", id="half"}', values: "1x60" }
      - { series: 'jiffymon_container_allocated_gpus{instance="a", id="half"}', values: "2x60" }
      - { series: 'jiffymon_container_gpu_idle_seconds_total{instance="a", id="half"}', values: "0+60x60" }
      - { series: 'jiffymon_container_info{instance="a", id="unmeasured"}', values: "1x60" }
      - { series: 'jiffymon_container_allocated_gpus{instance="a", id="unmeasured"}', values: "1x60" }
    alert_rule_test:
      - { eval_time: 55m, alertname: ContainerGPUReservedAndIdle }
      - eval_time: 60m
        alertname: ContainerGPUReservedAndIdle
        exp_alerts:
          - exp_labels: { severity: info, instance: a, id: job_1, name: notebook }
            exp_annotations:
              summary: "notebook on a leaves 100% of its reserved GPU time idle."

  - name: a GPU that stays lost, and not one without a sensor
    interval: 1m
    input_series:
      - { series: 'jiffymon_unavailable_figures{instance="a", scope="gpu", figure="memory_used_bytes", reason="gone"}', values: "2x15" }
      - { series: 'jiffymon_unavailable_figures{instance="b", scope="gpu", figure="memory_used_bytes", reason="unsupported"}', values: "1x15" }
    alert_rule_test:
      - eval_time: 15m
        alertname: JiffymonGPUUnreadable
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, reason: gone }
            exp_annotations:
              summary: "2 GPUs on a cannot be read: gone."
              description: "Run `jiffymon check` on the node, as the agent's user."

  - name: a neighbour that goes on doing harm, and not one that has stopped
    interval: 1m
    input_series:
      - { series: 'jiffymon_finding{instance="a", kind="cpu_contention", name="api", culprit="etl"}', values: "1x10" }
      - { series: 'jiffymon_finding{instance="b", kind="io_contention", name="db", culprit="backup"}', values: "1 1 0x8" }
      - { series: 'jiffymon_finding{instance="c", kind="cpu_contention", name="web"}', values: "1x10" }
    alert_rule_test:
      - { eval_time: 4m, alertname: ContainerSlowedByNeighbour }
      - eval_time: 6m
        alertname: ContainerSlowedByNeighbour
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, kind: cpu_contention, name: api, culprit: etl }
            exp_annotations:
              summary: "api on a is slowed by etl: cpu_contention."
              description: "`jiffymon why` on the node has the evidence."
