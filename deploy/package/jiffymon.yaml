# To let Prometheus scrape this node, change the next line to:  listen: ":14712"
listen: 127.0.0.1:14712

# Every flag of `jiffymon agent --help` is a key here. After a change:
#   systemctl restart jiffymon

# The token that readers of the records and the history need. Without it, only this machine can read them.
#api-token-file: /etc/jiffymon/api-token

# TLS and passwords for the port, as in Prometheus's web configuration.
#web-config-file: /etc/jiffymon/web.yaml

# Time between samples.
#interval: 1s

# The most disk space that the history takes, under /var/lib/jiffymon.
#history-max-size: 1GiB

# Which containers to find, and which of them to leave out.
#discover: [yarn, kubernetes, docker, podman, systemd]
#exclude: ["systemd-*"]

# Further cgroups to measure, by their path below /sys/fs/cgroup.
#cgroup: ["/batch/*"]

# Which figures Prometheus and OTLP get. The default is all.
#metrics: ["cpu_*", "memory_*"]

# Hadoop's configuration, and the NodeManager's values of the variables in it.
#yarn-conf: /etc/hadoop/conf
#yarn-define: [user.name=yarn]

# Report to a hub, for schedulers.
#heartbeat-url: https://hub.example.com:14713
#token-file: /etc/jiffymon/token

# Push to an OpenTelemetry receiver.
#otlp-endpoint: http://localhost:4318

# YARN, exit accounting without eBPF and the names of Docker's and Podman's containers
# need privileges, which the drop-ins in /usr/share/jiffymon/drop-ins grant.
