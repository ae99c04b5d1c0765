# No image is published: docs/kubernetes.md says how to build and push one.
# The default name is for an image that was loaded onto the nodes.
image:
  repository: localhost/jiffymon
  tag: devel
  digest: "" # sha256:..., which wins over the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

agent:
  # Exact totals and exit codes of containers that end, and cheaper sampling. The
  # agent then starts as root, with CAP_BPF, CAP_PERFMON and CAP_SETUID alone, and
  # gives all that up once its programs are loaded.
  ebpf: false

  # Further flags, such as --interval=5s. docs/configuration.md lists them.
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

  # The CPU request is the agent's weight on a busy node: on cgroup v2, 20m
  # weighs no more than a best-effort pod. There is no CPU limit, which would
  # delay samples. The agent fits itself into the memory limit, and measures one
  # container for each 64 KiB of it: 4,096 by default.
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 256Mi}

  # /healthz fails when the sampling loop stops, and /readyz until it has run.
  startupProbe:
    httpGet: {path: /readyz, port: http}
    periodSeconds: 2
    timeoutSeconds: 5
    failureThreshold: 90
  livenessProbe:
    httpGet: {path: /healthz, port: http}
    periodSeconds: 20
    timeoutSeconds: 10
    failureThreshold: 6
  readinessProbe:
    httpGet: {path: /readyz, port: http}
    periodSeconds: 20
    timeoutSeconds: 10

  tolerations:
    - operator: Exists
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  # One agent at a time can use a node's ledger, so leave maxSurge at 0.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 10%}

# For the pods of both the agent and the hub.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

# Where things are on the node. Both are mounted read-only.
host:
  cgroupRoot: /sys/fs/cgroup
  containerLogs: /var/log/containers

gpu:
  # NVIDIA's container runtime gives the agent the node's GPUs and libnvidia-ml.
  # The agent reserves no GPU, and gets no CUDA. Every node that it runs on needs
  # that runtime: see docs/gpu.md for a cluster where only some have it.
  nvidia:
    enabled: false
    runtimeClassName: nvidia # empty where it is the default runtime

# Images, requests, limits and QoS classes, from a watch of the node's pods.
# RBAC cannot confine that to one node: the agent's token may list every pod.
# Without it the agent has no token and no role, and still knows names.
apiServer:
  enabled: true
  podLabels: [] # labels of pods to copy onto their containers

# Records of finished containers, and up to 1 GiB of history, kept on the node so
# that they outlive the pod.
ledger:
  enabled: true
  hostPath: /var/lib/jiffymon-kubernetes
  # An init container, root with CAP_CHOWN alone, gives the empty directory to
  # runAsUser. Turn it off if your nodes come with the directory prepared.
  chown: true

# The token that a reader of the agents' records needs. Without one, only
# `kubectl exec` and `kubectl port-forward` reach them.
apiToken:
  enabled: true
  # A Secret with the key "token". Without one, the first install makes a
  # random token; `helm template` makes a new one each time.
  existingSecret: ""

# Receives heartbeats and serves schedulers. Every agent reports to every replica.
hub:
  enabled: false
  replicas: 2
  # A Secret with the key "token". Without one, the first install makes a
  # random token; `helm template` makes a new one each time.
  existingSecret: ""
  # Serves /watcher and /extender on port 14714 with no token, which schedulers
  # cannot send. Any pod can then read the nodes' load and sway their scores.
  feeds: false
  clusterIP: "" # a fixed address, for a scheduler that cannot use cluster DNS
  # The spec of a PersistentVolumeClaim for the summaries of workloads, such as
  # {accessModes: [ReadWriteOnce], resources: {requests: {storage: 4Gi}}}. Without
  # one, a new pod gets them again from the agents, and lacks those of nodes that
  # have gone. Kubernetes lets you change this only after you delete the StatefulSet.
  stateClaim: {}
  extraArgs: []
  # The memory limit fits the largest cluster that a hub takes.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 640Mi}
  tolerations: []
  nodeSelector:
    kubernetes.io/os: linux
  priorityClassName: ""

# A ConfigMap with a kube-scheduler configuration that asks the hub.
scheduler:
  enabled: false
  weight: 5

# For the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {} # what your Prometheus selects monitors by
  interval: 15s
  relabelings: [] # further ones for the agents' targets, such as a cluster label
  # Feeds Kubernetes' dashboards and rules in place of the kubelet's
  # /metrics/cadvisor. Stop scraping that, or every sum doubles.
  cadvisor:
    enabled: false
    interval: 30s
    # What they select. These are kube-prometheus's.
    targetLabels:
      job: kubelet
      metrics_path: /metrics/cadvisor
