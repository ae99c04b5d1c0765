// Package publish hands snapshots to other programs: it serves them to
// Prometheus and as JSON, and pushes them to receivers.
//
// It reads only [metric.Snapshot] and [metric.Record], so no request causes
// sampling or delays it. In every format an unavailable figure is left out or
// null, never a number.
//
// # Prometheus
//
// /metrics answers in the text or protobuf format, with no timestamps, so a container's series
// end when it does.
//
//   - jiffymon_container_<key>, with _total on counters (labels: id, runtime): a container's
//     figure.
//   - jiffymon_container_info (labels: also name, app, queue, user, workload, parent,
//     cpu_parent, memory_parent, io_parent, pids_parent, cgroup, cpu_source, memory_source,
//     image, pod_uid, qos, label_<key>): 1. A label that is unknown is left out.
//   - jiffymon_limit_<key> (labels: cgroup): a limit that containers share, such as a pod's or
//     a slice's.
//   - jiffymon_container_limit_info (labels: id, runtime, resource, cgroup): 1. The cgroup
//     that holds a container's binding limit.
//   - jiffymon_oom_kill_time_seconds (labels: id, runtime, name, app, queue): when a container
//     last had an OOM kill. It stays for 15 minutes, even if the container ends.
//   - jiffymon_finding, jiffymon_findings_total (labels: see package diagnose): findings and
//     their culprits.
//   - jiffymon_node_<key>, jiffymon_node_info (labels: name and kernel on the info series):
//     the node's figures.
//   - jiffymon_node_window_<key> (labels: window_seconds, stat): mean, standard deviation,
//     percentiles and maximum of the node's CPU and memory.
//   - jiffymon_node_window_{cpu,memory}_coverage_ratio (labels: window_seconds): how much of
//     each window has samples.
//   - jiffymon_unavailable_figures (labels: scope, figure, reason): how many containers, nodes
//     or GPUs lack a figure.
//   - jiffymon_snapshot_age_seconds: time since the figures were sampled.
//   - jiffymon_sampler_* (labels: reason on read errors): the loop: interval, tick time,
//     ticks, missed ticks, stuck reads, read errors.
//   - jiffymon_http_errors_total (labels: reason): requests that got no full answer.
//   - jiffymon_otlp_requests_total (labels: result): accepted, partial, refused or
//     unreachable.
//   - jiffymon_build_info, process_*, go_*: the agent's version and its own cost.
//   - jiffymon_gpu_<key> (labels: gpu): a device's figure. --metrics selects it as gpu_<key>.
//   - jiffymon_gpu_info (labels: also vendor, index, device, pci, model, driver, mig): 1.
//   - jiffymon_gpu_container_percent, _memory_bytes (labels: gpu, id): one container's use of
//     one device.
//
// --dcgm-names adds DCGM_FI_DEV_ + GPU_UTIL, FB_USED, FB_FREE, POWER_USAGE,
// TOTAL_ENERGY_CONSUMPTION, GPU_TEMP and SM_CLOCK, with the labels gpu, UUID, device,
// modelName and Hostname. They are a whole device's figures, so they have namespace, pod and
// container only while one pod's container is its only user. There is no DCGM_FI_PROF_*.
//
// # cAdvisor's names
//
// A container's series have the labels id (the cgroup), name, image, node, namespace, pod and
// container.
//
//   - container_cpu_{usage,user,system}_seconds_total,
//     container_cpu_cfs_{periods,throttled_periods,throttled_seconds}_total.
//   - container_memory_{usage_bytes,working_set_bytes,max_usage_bytes,rss,cache,swap},
//     container_memory_failcnt, container_oom_events_total.
//   - container_spec_cpu_{quota,period,shares}, container_spec_memory_limit_bytes.
//   - container_network_{receive,transmit}_{bytes,packets,packets_dropped}_total.
//   - container_pressure_{cpu,memory,io}_{waiting,stalled}_seconds_total, container_processes,
//     container_threads, container_start_time_seconds, container_last_seen.
//   - container_fs_{reads,writes}_total, container_fs_{reads,writes}_bytes_total. Labels: also
//     device.
//   - machine_cpu_cores, machine_cpu_physical_cores, machine_memory_bytes. Labels: node.
//
// As in cAdvisor, the spec series hold what is set on the container's own cgroup, quota and
// period are microseconds, and a weight of cgroup v2 is converted to shares. --metrics selects
// container_last_seen with start_time_seconds.
//
// Dashboards sum the series that have a name, an image or a container. So where one container
// runs inside another, one of the two has only id and node:
//
//   - If the outer one is a pod's container, the names stay on the outer one.
//   - If it is a Docker or Podman container, the names stay on pods inside it, as on a kind
//     node, and otherwise the outer one.
//   - If it is anything else, such as a service, the names stay on the inner one.
//
// Traffic through stacked devices is given for the disks at the bottom. A Kubernetes container
// whose image is not known has image="unknown", because the dashboards select image!="".
//
// # OTLP
//
// The agent posts OTLP over HTTP, as protobuf, to /v1/metrics. The first export follows the
// second snapshot. Every point is a double and every sum is cumulative. The node is one
// resource and each container another.
//
//   - container.cpu.time, in s: by cpu.mode where both modes are known, else the total.
//   - container.cpu.usage, in {cpu}: cpu_per_core_percent ÷ 100.
//   - container.memory.usage, .working_set, .rss, in By: the figure of that name, which this
//     replaces.
//   - container.memory.available, in By: the binding limit less the working set of everything
//     under it.
//   - container.disk.io, container.network.io, in By: the byte counters, by direction, which
//     these replace.
//   - container.uptime, in s: start_time_seconds.
//   - k8s.container.{cpu,memory}.request.current, in {cpu}, By: allocated_*, for pods: what is
//     in force.
//   - k8s.container.{cpu,memory}.request.desired, in {cpu}, By: the pod's spec, which differs
//     while a resize is pending.
//   - system.cpu.logical.count, .physical.count, system.memory.limit,
//     system.memory.linux.available, in {cpu}, By: the node's figures, which these replace.
//   - hw.*, jiffymon.gpu.<key>: the node's GPUs.
//   - jiffymon.container.<key>, jiffymon.node.<key>: every other figure.
//   - jiffymon.unavailable_figures: as in Prometheus.
//
// In OTLP the node's resource has hw.gpu.utilization, hw.gpu.memory.usage,
// hw.gpu.memory.limit, hw.power, hw.energy and hw.temperature, and jiffymon.gpu.<key> for the
// rest, by hw.id.
//
// The attributes of resources are:
//
//   - All: service.name (jiffymon), host.name, service.instance.id (the node, or node/id).
//   - A container: container.id, container.name, container.runtime.name, container.image.name,
//     container.image.tags, container.label.<key>, process.linux.cgroup, user.name,
//     jiffymon.parent, jiffymon.cpu_source, jiffymon.memory_source.
//   - In Kubernetes: k8s.node.name, k8s.namespace.name, k8s.pod.name, k8s.pod.uid,
//     k8s.container.name.
//   - Elsewhere: jiffymon.app, jiffymon.queue.
//
// A receiver that makes deltas, such as the Collector's cumulativetodelta, takes a stream's
// first value as growth since its start time. The agent sets both so that nothing is counted
// twice. The start depends on the sum:
//
//   - A container's: the container's start, or its cgroup's if that was kept from an earlier
//     run.
//   - The node's CPU time, pressure and OOM kills: boot.
//   - The node's other sums: the agent's start.
//   - Network and throttling counters, which can be older than their container, and a counter
//     that fell: its first point, which is how OTLP says "unknown". Deltas begin there.
//   - One whose resource changes: a name arrives, or a pod's network namespace passes to
//     another container: the last point under the old resource. The value counts from there,
//     so it is lower than in Prometheus.
//
// With --state-dir, the agent notes what it has sent in the file otlp-sums after each export,
// and the next agent goes on from there. Without it, or if that file is damaged, an agent
// cannot know what was delivered before it. The sums of containers that are older than the
// agent then start at their first point, so deltas leave out the time between the two agents'
// exports.
//
// # OTLP variables
//
// Flags beat these. Each OTEL_EXPORTER_OTLP_X also has the form OTEL_EXPORTER_OTLP_METRICS_X,
// which wins. A value that the agent cannot honour stops it at start, with the variable's
// name, where OpenTelemetry's SDKs would warn and ignore it. No other OTEL_* variable is read.
//
//   - OTEL_EXPORTER_OTLP_ENDPOINT: a base URL, which alone turns the export on. The METRICS
//     form is the whole URL.
//   - OTEL_EXPORTER_OTLP_HEADERS: key=value,…, percent-encoded.
//   - OTEL_EXPORTER_OTLP_TIMEOUT: milliseconds for one request (10000), or 0 for no limit.
//   - OTEL_EXPORTER_OTLP_COMPRESSION: gzip or none (the default).
//   - OTEL_EXPORTER_OTLP_CERTIFICATE: a PEM file of the authorities to trust.
//   - OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE, …_CLIENT_KEY: PEM files. A renewed pair serves
//     from the next connection.
//   - OTEL_EXPORTER_OTLP_PROTOCOL: only http/protobuf.
//   - OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE: only cumulative. For deltas, convert
//     in a Collector.
//   - OTEL_METRIC_EXPORT_INTERVAL: milliseconds between exports (15000, where the SDKs have
//     60000).
//   - OTEL_RESOURCE_ATTRIBUTES, OTEL_SERVICE_NAME: attributes of every resource. A container's
//     own attributes win.
//   - OTEL_METRICS_EXPORTER without otlp in its list, OTEL_SDK_DISABLED=true: ignore the
//     endpoint variables.
//   - HTTPS_PROXY, HTTP_PROXY, NO_PROXY: as in other Go programs.
//
// # OTLP failures
//
// After a failed connection, a timeout, or status 429, 502, 503 or 504, the agent sends the
// request again. The pause doubles from 1 to 30 seconds, with jitter, or is the receiver's
// Retry-After if that is longer, up to 10 minutes. Once the next export is due, the newest
// snapshot takes the request's place. Nothing is queued: an outage leaves a gap in gauges, and
// the first export after it makes sums whole. Any other status, and a partial success, is
// final. A success that rejects no point and has a warning counts as accepted. The log has a
// line for each change of state.
//
// Redirects are not followed. The agent logs no header value, and neither the URL's password
// nor its query. Where a receiver's message quotes one, plain or as it was sent, each word of
// it with eight characters or more is hidden.
//
// # Heartbeats
//
// agent_id is new at each start of the agent, and seq counts its heartbeats to that receiver.
// The windows cover 1, 5 and 15 minutes. docs/openapi.yaml defines the body. A heartbeat also
// has up to 32 findings of the last five minutes. If sampling stops, heartbeats go on with
// every figure stale.
//
// Each receiver has its own goroutine and connection. The pause before the next heartbeat
// depends on what came before:
//
//   - The agent's start: a random part of --heartbeat-interval (3s).
//   - A 2xx: one interval. Every pause varies by a tenth either way.
//   - A refused connection, or a name that does not resolve: one interval, so a restarted hub
//     is full again within one.
//   - Any other answer, or none within --heartbeat-timeout (5s): one interval, then two, then
//     four. A redirect is not followed.
//   - Retry-After: that time, up to 10 minutes, and a random part of an interval.
//
// The agent logs each change in how a receiver answers, and counts
// jiffymon_heartbeats_total{receiver,result}. jiffymon check sends each receiver a GET and no
// heartbeat. It fails on 401, 403, a redirect and any 5xx but 501. A 404 gets a note, since it
// may be a wrong path or one that takes only a POST.
//
// # The YARN hand-over file
//
// The agent replaces it at each tick, and removes it when it stops. An agent that fails to
// start leaves it alone. The agent holds a lock on FILE.lock, so a second agent with the same
// file ends with status 2.
//
//	jiffymon-handover 1 RUN WALL_MS MONOTONIC_MS MAX_AGE_MS
//	PID CONTAINER_ID CPU_SOURCE CPU_US CPU_US_PER_SECOND RSS VIRTUAL SETTLED_RSS SETTLED_VIRTUAL
//	end
//
// There is a line for each container that has a pid file. Sizes are in bytes, and - is a
// figure that the agent lacks. Counters compare only within one RUN, container and source.
// Fields may be added to the end of a line within version 1.
//
// The plug-in uses Hadoop's calculator when the file is missing, stale, malformed, writable by
// others, or lacks the container. A thread of its own reads the file, so the NodeManager never
// waits for it. A killed agent's last figures stand for three of its intervals, and at least
// five seconds. With memory supplied, the first tick after that repeats the last CPU figure
// and allows twice the memory limit, as Hadoop does for new processes.
//
// The plug-in also ignores a file of over 4 MiB or 30 seconds of age. The NodeManager checks
// memory only where yarn.nodemanager.resource.memory.enforced is false or elastic memory
// control is on, with or without the plug-in.
//
// # Limits
//
//   - Connections to the agent: 256. Past that: a new one takes the place of an idle, silent
//     or stalled one.
//   - Requests in flight, per route: 8, or 10,000 ÷ the containers if that is fewer, and at
//     least 2; none for /healthz and /readyz. Past that: 503 with Retry-After.
//   - A client that stops reading: 10 seconds. Past that: the connection is broken.
//   - One response: 60 seconds. Past that: the connection is broken.
//   - Records in one answer of /api/v1/finished: 1,000 by default, 10,000 at most. Past that:
//     400.
//   - One OTLP request: 1 MiB and one container. Past that: a further request.
//   - Ended containers whose OTLP sums are remembered: 4,096, for 10 minutes. Past that: a
//     pod's next container starts its network sums at an unknown time.
//   - An OTLP receiver's reply: 4 MiB. Past that: the request counts as refused, and is not
//     sent again.
//
// # Cost
//
// For 1,000 containers of Kubernetes, without the cost of the socket, from go test ./publish
// -run '^$' -bench 1000 on a 2-core AMD EPYC virtual machine:
//
//	One                       Time    Allocated  Sent
//	Scrape, text              26 ms   2.2 MB     8.8 MB
//	Scrape, text with --gzip  101 ms  3.5 MB     2.7 MB
//	Scrape, protobuf          30 ms   9.2 MB     6.6 MB
//	JSON snapshot             24 ms   12 MB      3.1 MB
//	OTLP export               113 ms  32 MB      9.4 MB
//
// Each is encoded piece by piece, so little of that memory is in use at once. The cost follows
// the number of series, which --metrics lowers.
package publish
