# A whole configuration for trying jiffymon on one machine:
#
#   prometheus --config.file=deploy/prometheus/prometheus.yml
#
# To scrape other machines, give their agents an address that is not loopback,
# with `listen`, and list them under targets.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml
  - overcommit.yml

scrape_configs:
  - job_name: jiffymon
    # With --cadvisor-names, a series' namespace, pod and container must win
    # over any that service discovery gives the agent.
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:14712"]
