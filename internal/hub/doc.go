// Package hub receives the heartbeats of agents, and serves the cluster's load
// to people, Prometheus and schedulers. That is soft state. What workloads
// have used is kept by package archive.
//
// Heartbeats change a store, under a lock, at a cost that does not depend on
// the size of the cluster. Twice a second the store is copied into an immutable,
// sorted view. Every reader uses the view, so none waits for a heartbeat.
//
// # Sums
//
// The totals are in fixed point, so they do not drift. To save memory, an application on one
// node keeps no running total. The lists of applications and queues wait half a second for
// each 32,768 applications, so 4 seconds at most. An order other than the default is sorted
// once for each view, by the first to ask. Rows that lack the figure come last in either
// direction, and only pages that are sorted by name do not shift.
//
// load_percent is 100 − (100 − cpu) × (100 − memory) ÷ 100. It rises with either percentage,
// and is 100 when either is used up. CPU is the higher of the latest rate and the last
// minute's mean.
//
// An application's cpu_vcores is in the unit of its reservation: YARN's vcores, or else cores.
//
// The hub goes by its own clock alone. A node that is silent for --stale-after (15s) is stale:
// its figures are null, and it is last in every ranking by a figure. After a further
// --forget-after (10m) it is dropped. Keep --stale-after at five heartbeat intervals or more.
//
// A hub that did not run for over 2 seconds dates the heartbeats of its next 2 seconds to when
// it stopped, since they may have waited in its sockets. It cannot see a delay in the network
// or a proxy: such a heartbeat counts from its arrival.
//
// A sum with no known member is null. The allocation percentages are the means of the nodes'
// own, weighted by what is reserved on each. The hub cannot count a node that it has never
// heard from.
//
// With --yarn-rm-url the hub asks every 15 seconds for the names, queues and users of running
// applications. While none answers, the last answer stands. Without it, and while agents
// disagree after a move, the old queue stands until no node names it.
//
// Findings are kept in memory for a day: 256 of each node, and 8 MiB in all.
//
// # Series
//
//   - jiffymon_cluster_<key>: capacity and use, summed over the nodes that have the figure.
//   - jiffymon_cluster_nodes_missing, by metric: nodes that each of those sums lacks.
//   - jiffymon_queue_<key>, by runtime, queue: the applications in the queue itself, so a sum
//     over queues counts each once.
//   - jiffymon_parent_queue_<key>, by runtime, queue: a queue that has children, with all that
//     is below it.
//   - jiffymon_hub_nodes, by state: live and stale nodes.
//   - jiffymon_hub_node_conflicts, jiffymon_hub_apps, jiffymon_hub_apps_omitted,
//     jiffymon_hub_queues_omitted: counts.
//   - jiffymon_hub_heartbeats_total, by result: accepted, or the cause of a refusal.
//   - jiffymon_hub_yarn_polls_total, by result: accepted or failed.
//   - jiffymon_hub_build_info, process_*, go_*: the hub's version and its own cost.
//
// # Schedulers
//
//   - A node that is live, from its first CPU rate on: the score is 1 to 10: 1 + 9 × (100 −
//     load) ÷ 100, rounded. The filter refuses it above --filter-cpu-percent (90, the last
//     minute's mean) or --filter-memory-percent (95).
//   - A node that is stale, unknown, or claimed by two agents: the score is 0. The filter
//     never refuses it.
//
// An extender is not told which node won. So the hub charges its top-scored node the pod's
// requests, at least a quarter of a core and 256 MiB, and the charge halves every 30 seconds.
// That keeps a burst of pods off one node. A tie for the top score is broken by a point, so
// that the scheduler is likely to pick the node that was charged. Charges change only scores,
// and each hub keeps its own.
//
// The filter never refuses a DaemonSet's pod. A pod that it refuses everywhere preempts
// nothing, and stays pending until the scheduler tries again: at the next change in the
// cluster, or by default after five minutes.
//
// For Trimaran, /watcher gives each live node's mean and standard deviation of CPU and memory
// over 15 minutes, or over as much of that as its agent has run. Other nodes are left out,
// which Trimaran scores lowest. While the hub is down, Trimaran goes on with the last answer
// that it had.
//
// # Credentials
//
//   - With --token-file, a heartbeat needs the token, from the agent's --token-file. Other
//     routes need the token. A browser gives it as the password, with any user.
//   - With --tls-client-ca-file, a heartbeat needs a certificate made out to its node, from
//     --heartbeat-cert-file and --heartbeat-key-file. Other routes need any certificate of
//     that authority.
//   - With both, a heartbeat needs both. Other routes need either.
//
// /healthz and /readyz are always open. Token and certificate files are read again within a
// second of a change, and a new certificate serves from the next connection. While a file is
// unusable, its last good content stands. In a token file, a line that begins with # is a
// comment. An authority that is taken out of --tls-client-ca-file no longer counts on open
// connections either.
//
// # Refusals
//
// A refused heartbeat changes no figure. The answer is {"error":"…","cause":"…"}, and the
// agent logs the error.
//
//   - 400 malformed: not the JSON of a heartbeat.
//   - 400 invalid: another version, a negative or absurd figure, text that is not printable,
//     an application listed twice.
//   - 401 unauthenticated: no valid token or certificate; or the hub has neither, and the
//     request is not local.
//   - 403 wrong_node: the certificate names another node.
//   - 409 replayed, out_of_order: seq is not above the last of that agent.
//   - 409 conflict: two agents claim the name.
//   - 413 oversized: see the limits.
//   - 429 full: the hub has its limit of nodes.
//   - 503 busy: too many requests in flight, or too many large ones.
//
// A figure is absurd above:
//
//   - The node's own use: twice its CPUs, or all of its memory.
//   - Containers' use, also as a percentage of an allocation: 20 times the node's CPUs or
//     1,000 times its memory: short windows overshoot, and summed RSS counts shared pages many
//     times.
//   - Containers, and those that a sum lacks: 2²⁴, and the number of containers.
//   - A capacity or an allocation, and use where the capacity is unknown: 2²⁰ cores or vcores,
//     or 1 PiB.
//
// An agent sends such a figure as malformed, so that it does not cost the whole heartbeat.
//
// An agent that the hub has never seen takes its node's name at once, as after a restart. If
// the one that it replaced goes on sending, that one is refused and the node is flagged
// conflict, until either has been silent for --stale-after. The hub remembers a node's last
// eight agents, and none across its own restart. It cannot recognise a replay from before
// that; TLS prevents one.
//
// # Limits
//
//   - A heartbeat: 1 MiB, 1,000 applications. Past that: the agent sends the busiest and
//     counts the rest in apps_omitted. The hub refuses a larger one.
//   - Nodes of a hub: 8,192. Past that: 429.
//   - Applications of a hub: 262,144, of which 32,768 on several nodes; 393,216 pairs of
//     application and node. Past that: counted in apps_omitted.
//   - Their queues, and their names: 16,384 with the parents; 32 MiB of ids, runtimes, queues
//     and users. Past that: counted in apps_omitted.
//   - Queues at /metrics: the 5,000 busiest. Past that: counted in
//     jiffymon_hub_queues_omitted. The API has them all.
//   - An extender request: 16 MiB, 32,768 nodes, a pod of 4 MiB. Past that: 413 or 400.
//   - The ResourceManager's answer: 64 MiB, 65,536 applications, 16,384 queues, 10 seconds.
//     Past that: logged; the last answer stands.
//   - A token file: 16 KiB. Past that: an error at start. Later, its last good content stands.
//   - Requests in flight: 256 heartbeats; 2 each for /api/v1/nodes, /metrics and /watcher; 4
//     on each other route. Past that: 503 after a second's wait.
//   - Bodies above 48 KiB in flight: 24 MiB of heartbeats, 20 MiB of extender requests. Past
//     that: 503.
//   - Connections: 8,448, and 256 to --feeds-listen; on each port, 2 MiB of unfinished
//     handshakes and headers. Past that: an idle or stalled one is closed.
//   - A client: 10 seconds to send a body, 30 to read an answer. Past that: the connection is
//     closed.
//
// The garbage collector keeps the hub near 480 MiB at most, unless GOMEMLIMIT gives another
// figure. When the hub is short of CPU, heartbeats wait in their sockets, which cgroup v2
// charges to it too: up to 60 MiB in BenchmarkHubAtScale, and 176 MiB with TLS.
//
// # Measured
//
// These are medians of go test ./internal/hub -run '^$' -bench . -benchtime 1s, for 8,000 YARN
// nodes on two shared vCPUs of an AMD EPYC. The baseline sums and sorts the latest heartbeats
// for each question, and writes no JSON.
//
//   - Choosing the ten least loaded nodes: 2.2 µs, or 268 µs with their JSON, against 1.8 ms
//     for the baseline: 828 times the choice.
//   - Choosing the ten busiest applications: 8.3 µs, or 94 µs with their JSON, against 9.2 ms:
//     1,100 times.
//   - Applying a heartbeat, after 39 µs to decode it: 7.1 µs, against 4.2 µs in a cluster a
//     tenth the size: a ratio of 1.7.
//   - Renewing the lists, twice a second: 17 ms.
//   - Readers' waits for the heartbeats' lock, in the mutex and block profiles: 0, against
//     about 60 among the writers.
package hub
