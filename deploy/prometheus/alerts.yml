groups:
  - name: jiffymon-agent
    rules:
      - alert: JiffymonDown
        expr: up{job=~".*jiffymon.*"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Prometheus cannot scrape jiffymon on {{ $labels.instance }}."

      # Past three intervals, and five seconds, the agent withdraws its figures.
      - alert: JiffymonStale
        expr: jiffymon_snapshot_age_seconds > clamp_min(3 * jiffymon_sampler_interval_seconds, 5)
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "jiffymon on {{ $labels.instance }} answers, but has stopped sampling."

      # The other reasons are ordinary: a first reading, a container that has
      # ended, a limit that is not set, a file that this kernel lacks.
      - alert: JiffymonFiguresUnavailable
        expr: |
          max without (figure) (
            jiffymon_unavailable_figures{
              scope="container", figure=~"cpu_seconds|memory_footprint_bytes", reason=~"denied|malformed|stale"
            }
          )
          unless on (job, instance) jiffymon_snapshot_age_seconds > clamp_min(3 * jiffymon_sampler_interval_seconds, 5)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} containers on {{ $labels.instance }} have no CPU or memory figure: {{ $labels.reason }}."
          description: "Run `jiffymon check` on the node, as the agent's user."

      # A lost GPU, or a driver that hangs, crashes or awaits its new kernel module.
      - alert: JiffymonGPUUnreadable
        expr: |
          max without (figure, scope) (
            jiffymon_unavailable_figures{scope="gpu", figure="memory_used_bytes", reason=~"gone|reset|stale"}
          )
          unless on (job, instance) jiffymon_snapshot_age_seconds > clamp_min(3 * jiffymon_sampler_interval_seconds, 5)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} GPUs on {{ $labels.instance }} cannot be read: {{ $labels.reason }}."
          description: "Run `jiffymon check` on the node, as the agent's user."

  - name: jiffymon-containers
    rules:
      # The counters add up a container's own quota and its share of its pod's, so
      # a generous own quota dilutes them. The gauge is of the binding quota alone.
      - alert: ContainerCPUThrottled
        expr: |
          (
            rate(jiffymon_container_cpu_throttled_periods_total[5m])
              / rate(jiffymon_container_cpu_periods_total[5m]) > 0.25
            or avg_over_time(jiffymon_container_cpu_throttled_percent[5m]) / 100 > 0.25
          ) * on (job, instance, id) group_left (name, app, queue) jiffymon_container_info
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "{{ or $labels.name $labels.id }} on {{ $labels.instance }} runs out of CPU quota in {{ $value | humanizePercentage }} of its periods."
          description: >-
            {{ with printf "jiffymon_container_limit_info{instance=%q, id=%q, resource='cpu'}" $labels.instance $labels.id | query -}}
            The quota is set on the cgroup {{ . | first | label "cgroup" }}.
            {{- end }}

      # The first series names the container for 15 minutes, even if it has ended.
      # The node's counter covers a kill that cannot be put down to one container.
      # The agent counts a kill a tick before it names it, hence the offset.
      - alert: ContainerOOMKilled
        expr: |
          jiffymon_oom_kill_time_seconds
          or on (job, instance)
          increase(jiffymon_node_containers_oom_kills_total[10m] offset 1m) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.name $labels.id "A container" }} on {{ $labels.instance }} had a process killed for lack of memory.'
          description: "`jiffymon why` on the node says whose limit it was, and who grew."

      - alert: ContainerNearMemoryLimit
        expr: |
          (jiffymon_container_memory_limit_percent > 90)
            * on (job, instance, id) group_left (name, app, queue) jiffymon_container_info
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.name $labels.id }} on {{ $labels.instance }} is under a memory limit that is {{ $value | printf "%.0f" }}% full.'
          description: >-
            {{ with printf "jiffymon_container_limit_info{instance=%q, id=%q, resource='memory'}" $labels.instance $labels.id | query -}}
            The limit is set on the cgroup {{ . | first | label "cgroup" }}.
            {{- end }}

      - alert: ContainerNearPIDsLimit
        expr: |
          (jiffymon_container_threads_limit_percent > 90)
            * on (job, instance, id) group_left (name, app, queue) jiffymon_container_info
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.name $labels.id }} on {{ $labels.instance }} is under a pids limit that is {{ $value | printf "%.0f" }}% full.'
          description: >-
            {{ with printf "jiffymon_container_limit_info{instance=%q, id=%q, resource='pids'}" $labels.instance $labels.id | query -}}
            The limit is set on the cgroup {{ . | first | label "cgroup" }}.
            {{- end }}

      - alert: ContainerSlowedByNeighbour
        expr: jiffymon_finding{kind=~".*_contention", culprit!=""} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.name "Every container" }} on {{ $labels.instance }} is slowed by {{ $labels.culprit }}: {{ $labels.kind }}.'
          description: "`jiffymon why` on the node has the evidence."

      # The counter stands still while use is unknown, so that is never taken for idle.
      - alert: ContainerGPUReservedAndIdle
        expr: |
          (rate(jiffymon_container_gpu_idle_seconds_total[15m]) / jiffymon_container_allocated_gpus > 0.95)
            * on (job, instance, id) group_left (name, app, queue) jiffymon_container_info
        for: 45m
        labels:
          severity: info
        annotations:
          summary: "{{ or $labels.name $labels.id }} on {{ $labels.instance }} leaves {{ $value | humanizePercentage }} of its reserved GPU time idle."
