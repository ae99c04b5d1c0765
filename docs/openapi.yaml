openapi: 3.0.3
info:
  title: jiffymon
  version: "1"
  description: |
    The routes of the agent and of the hub. Tags say which serves each, and `feeds` marks those that the hub's
    `--feeds-listen` serves too. A later release may add members, figures and reasons: ignore what you do not know.

    A hub with `--token-file` asks for the token on all but the probes. With `--tls-client-ca-file` it asks for a
    client certificate, which this version of OpenAPI cannot express. A heartbeat needs each of the two that is set,
    and any other request either. A hub with neither serves only direct requests to localhost.

    An agent serves `/`, `/metrics`, `/api/v1/snapshot` and the probes to anyone. Its other routes need the token of
    `--api-token-file` or, without one, a direct request to localhost. A client that `--web-config-file` verifies needs neither.
servers:
  - {url: "http://127.0.0.1:14712", description: An agent}
  - {url: "http://127.0.0.1:14713", description: A hub}
tags: [{name: agent}, {name: hub}, {name: feeds}]
security: [{}, {token: []}, {password: []}]

paths:
  /:
    get:
      tags: [agent, hub]
      summary: The console. It loads its scripts and styles from `/ui/`, which has the same access
      responses:
        "200": {description: The page, content: {text/html: {schema: {type: string}}}}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "503": {$ref: "#/components/responses/Busy"}
  /metrics:
    get:
      tags: [agent, hub]
      summary: Metrics for Prometheus
      responses:
        "200":
          description: One of Prometheus' formats, as the Accept header asks
          content:
            text/plain: {schema: {type: string}}
            application/vnd.google.protobuf: {}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "503": {$ref: "#/components/responses/Busy"}
  /healthz:
    get:
      tags: [agent, hub, feeds]
      summary: Whether what is served is being kept up to date
      security: []
      responses: &probe
        "200": {description: It is so, content: {text/plain: {schema: {type: string}}}}
        "503": {description: Why it is not, content: {text/plain: {schema: {type: string}}}}
  /readyz:
    get:
      tags: [agent, hub, feeds]
      summary: Whether an agent has a snapshot, or a hub takes heartbeats
      security: []
      responses: *probe

  /api/v1/snapshot:
    get:
      tags: [agent]
      summary: The latest figures of the node and its containers
      responses:
        "200": {description: The snapshot, content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}}
        "503": {$ref: "#/components/responses/Busy"}
  /api/v1/finished:
    get:
      tags: [agent]
      summary: Containers that have ended, oldest first
      description: An answer ends at about 16 MiB. Ask again until the list is empty.
      parameters:
        - {name: after, in: query, description: The seq of the last record that you have, schema: {type: integer, minimum: 0, default: 0}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: The records
          content:
            application/json:
              schema:
                type: object
                required: [finished]
                properties:
                  finished: {type: array, items: {$ref: "#/components/schemas/Record"}}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {description: "The agent has no token, and the request is not local", content: &error {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
        "500": {description: The ledger cannot be read, content: *error}
        "503": {$ref: "#/components/responses/Busy"}
  /api/v1/running:
    get:
      tags: [agent]
      summary: The record so far of each running container
      responses:
        "200":
          description: The records. Each has the seq 0, and its last sample as its end
          content:
            application/json:
              schema:
                type: object
                required: [running]
                properties:
                  running: {type: array, items: {$ref: "#/components/schemas/Record"}}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {description: "The agent has no token, and the request is not local", content: *error}
        "503": {$ref: "#/components/responses/Busy"}
  /api/v1/usage:
    get:
      tags: [agent, hub]
      summary: What each workload used on each day, for report and advise
      description: The lines are JSON, and the summaries in them have a binary form. For figures, use those commands with `--format json`.
      parameters:
        - {name: since, in: query, schema: {type: string, format: date-time, example: "2026-01-01T00:00:00Z"}}
        - {name: until, in: query, schema: {type: string, format: date-time, example: "2026-02-01T00:00:00Z"}}
      responses:
        "200": {description: "The last line has `coverage`, or else `error`", content: {application/jsonl: {schema: {type: string}}}}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "503": {$ref: "#/components/responses/Busy"}
    post:
      tags: [hub]
      summary: Send the summaries that follow the position in the answer to a heartbeat
      description: A batch that the hub has had before is passed over.
      security: [{}, {token: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [version, node, batches]
              properties:
                version: {type: integer, enum: [1]}
                node: {type: string}
                batches:
                  type: array
                  items:
                    type: object
                    required: [seq, run]
                    properties:
                      seq: {type: integer, minimum: 1}
                      run: {type: string, description: New at each start of the agent}
                      from: {type: string, format: date-time}
                      time: {type: string, format: date-time}
                      entries: {type: string, format: byte}
      responses:
        "204": {description: Accepted}
        "400": {description: "`malformed` or `invalid`", content: *error}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {description: "`wrong_node`: the client certificate names another", content: *error}
        "413": {description: "`oversized`: above 1 MiB", content: *error}
        "503": {$ref: "#/components/responses/Busy"}
  /api/v1/history:
    get:
      tags: [agent]
      summary: Stored snapshots, in the order in which they were recorded
      parameters:
        - &since {name: since, in: query, description: "`10m` (ago), `03:12`, a date or RFC 3339. The default is an hour before `until`", schema: {type: string, example: 10m}}
        - &until {name: until, in: query, description: The default is now, schema: {type: string, example: now}}
        - &container {name: container, in: query, description: "An id or its start, a name, or a pod, application or job", schema: {type: string, example: stays}}
        - &resolution {name: resolution, in: query, schema: {type: string, enum: [finest, mean, max], default: finest, example: finest}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, default: 100}}
      responses:
        "200":
          description: The snapshots
          content:
            application/json:
              schema:
                type: object
                required: [snapshots, more]
                properties:
                  snapshots: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}
                  more: {type: boolean, description: "The limit cut it short: ask again from the last one's time"}
        <<: &historyErrors
          "400": {$ref: "#/components/responses/Malformed"}
          "401": {$ref: "#/components/responses/Unauthenticated"}
          "403": {description: "The agent has no token, and the request is not local", content: *error}
          "404": {description: "The agent keeps no history, or has none of that time or container", content: *error}
          "500": {description: The history cannot be read, content: *error}
          "503": {description: "Two requests for history are in flight, or this one took over a minute", content: *error}
  /api/v1/history/pack:
    get:
      tags: [agent]
      summary: The stored chunks that cover a time, as `jiffymon history --pack` writes them
      parameters: [*since, *until, *resolution]
      responses:
        "200": {description: "The pack: see internal/history/doc.go", content: {application/jsonl: {schema: {type: string}}}}
        <<: *historyErrors
  /api/v1/why:
    get:
      tags: [agent]
      summary: What went wrong in a stretch of the history, as `jiffymon why` prints it
      parameters: [*since, *until, *container]
      responses:
        "200": {description: The report, content: {application/json: {schema: {$ref: "#/components/schemas/Why"}}}}
        <<: *historyErrors
  /api/v1/timeline:
    get:
      tags: [agent]
      summary: The series of the console's charts, of the node or of a container
      parameters: [*since, *until, {name: container, in: query, description: A whole id, schema: {type: string, example: stays}}]
      responses:
        "200": {description: At most 360 steps, content: {application/json: {schema: {$ref: "#/components/schemas/Timeline"}}}}
        <<: *historyErrors
  /api/v1/ended:
    get:
      tags: [agent]
      summary: The records of the containers that ended last
      parameters:
        - {name: since, in: query, schema: {type: string, example: 10m}}
        - *until
        - {name: container, in: query, description: A whole id, schema: {type: string, example: ends}}
        - $ref: "#/components/parameters/q"
        - {name: seq, in: query, description: "That of the one record to give, whatever the times", schema: {type: integer, minimum: 1}}
        - &hundred {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: The records, the latest first. One request searches 20,000
          content:
            application/json:
              schema:
                type: object
                required: [ended, more]
                properties:
                  ended: {type: array, items: {$ref: "#/components/schemas/Record"}}
                  more: {type: boolean, description: There may be earlier ones}
                  searched_to: {type: string, format: date-time, description: "Where the search stopped, if it was too long"}
        <<: *historyErrors
  /api/v1/advice:
    get:
      tags: [agent, hub]
      summary: What `jiffymon advise --format json` gives for the last 28 days, at a risk of 1%
      parameters:
        - {name: workload, in: query, description: A whole name, schema: {type: string}}
        - {name: queue, in: query, schema: {type: string}}
        - {name: sort, in: query, description: "`name` or the key of a figure, after a `-` for the greatest first", schema: {type: string, example: -unused_gib_hours}}
        - $ref: "#/components/parameters/q"
        - *hundred
      responses:
        "200": {description: The advice, content: {application/json: {schema: {$ref: "#/components/schemas/Advice"}}}}
        "422": {description: There are too many workloads, content: *error}
        <<: *historyErrors
  /api/v1/findings:
    get:
      tags: [agent, hub]
      summary: Recent findings, the latest first
      description: An agent has those of the last 15 minutes, and ignores the parameters. A hub has those of the last day.
      parameters:
        - $ref: "#/components/parameters/q"
        - {name: app, in: query, schema: {type: string}}
        - {name: queue, in: query, schema: {type: string}}
        - {name: node, in: query, schema: {type: string}}
        - {name: kind, in: query, schema: {type: string}}
        - {name: since, in: query, schema: {type: string, format: date-time, example: "2026-01-31T03:00:00Z"}}
        - {name: until, in: query, schema: {type: string, format: date-time, example: "2026-01-31T04:00:00Z"}}
        - {name: limit, in: query, schema: {type: integer, minimum: 0, default: 1000}}
      responses:
        "200":
          description: The findings
          content:
            application/json:
              schema:
                type: object
                required: [findings]
                properties:
                  findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
                  total: {type: integer, description: "From a hub: how many match"}
                  apps:
                    type: array
                    description: "From a hub: the applications that have those findings, the latest first"
                    items:
                      type: object
                      required: [id, runtime, queue, name, findings, nodes]
                      properties:
                        id: {type: string, description: Empty for containers that have no application}
                        runtime: {type: string}
                        queue: {type: string}
                        name: {type: string}
                        findings: {type: object, description: Counts by kind, additionalProperties: {type: integer}}
                        nodes: {type: integer}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {description: "The agent has no token, and the request is not local", content: *error}
        "404": {description: The agent has --findings=false, content: *error}
        "503": {$ref: "#/components/responses/Busy"}

  /api/v1/heartbeat:
    post:
      tags: [hub]
      summary: Report a node's load
      description: An agent sends this same request to any `--heartbeat-url`, and takes any 2xx for success.
      security: [{}, {token: []}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Heartbeat"}}}
      responses:
        "204":
          description: Accepted
          headers:
            Jiffymon-Usage-Position: {description: "SEQ/RUN of the node's last batch of summaries, if the hub has room for more", schema: {type: string}}
        "400": {description: "`malformed`, or `invalid`: another version, or a figure that cannot be", content: *error}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {description: "`wrong_node`: the client certificate names another", content: *error}
        "409": {description: "`replayed`, `out_of_order`, or `conflict`: two agents claim the name", content: *error}
        "413": {description: "`oversized`: above 1 MiB", content: *error}
        "429": {description: "`full`: the hub has its limit of nodes", content: *error}
        "503": {$ref: "#/components/responses/Busy"}
  /api/v1/nodes:
    get:
      tags: [hub]
      summary: Nodes, by default the least loaded first
      parameters:
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/q"
        - {name: stale, in: query, schema: {type: boolean}}
        - {name: conflict, in: query, schema: {type: boolean}}
      responses:
        "200":
          description: A page of nodes
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Page"
                  - {type: object, required: [nodes], properties: {nodes: {type: array, items: {$ref: "#/components/schemas/HubNode"}}}}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "503": {$ref: "#/components/responses/Busy"}
  /api/v1/apps:
    get:
      tags: [hub]
      summary: Applications summed over their nodes, by default the busiest first
      parameters:
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/q"
        - {name: runtime, in: query, schema: {type: string}}
        - {name: queue, in: query, description: This queue or one below it, schema: {type: string}}
        - {name: user, in: query, schema: {type: string}}
        - {name: id, in: query, schema: {type: string}}
      responses:
        "200":
          description: A page of applications
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Page"
                  - {type: object, required: [apps], properties: {apps: {type: array, items: {$ref: "#/components/schemas/HubApp"}}}}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "503": {$ref: "#/components/responses/Busy"}
  /api/v1/queues:
    get:
      tags: [hub]
      summary: Queues and namespaces summed over their applications, by default the busiest first
      parameters:
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/q"
        - {name: runtime, in: query, schema: {type: string}}
        - {name: parent, in: query, description: "Only the children of this queue; if empty, only the topmost queues", schema: {type: string}}
      responses:
        "200":
          description: A page of queues
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Page"
                  - {type: object, required: [queues], properties: {queues: {type: array, items: {$ref: "#/components/schemas/Queue"}}}}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "503": {$ref: "#/components/responses/Busy"}

  /api/v1/placement:
    get:
      tags: [hub]
      summary: The nodes that have a part of an application
      parameters:
        - {name: app, in: query, schema: {type: string}}
        - {name: runtime, in: query, schema: {type: string}}
        - {name: queue, in: query, description: "A pod's namespace", schema: {type: string}}
      responses:
        "200":
          description: Their names
          content: {application/json: {schema: {type: object, required: [nodes], properties: {nodes: {type: array, items: {type: string}}}}}}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "503": {$ref: "#/components/responses/Busy"}
  /api/v1/containers:
    get:
      tags: [hub]
      summary: A node's snapshot. The hub asks for it in its answer to that node's next heartbeat
      parameters: [&node {name: node, in: query, required: true, schema: {type: string}}]
      responses:
        "200": {description: The snapshot, content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "400": {$ref: "#/components/responses/Malformed"}
        "404": {description: "`unknown_node`", content: *error}
        "503": {$ref: "#/components/responses/Busy"}
        "504": {description: "`silent`: the node is stale, or has sent nothing within 8 seconds", content: *error}
    post:
      tags: [hub]
      summary: Send the snapshot that the header `Jiffymon-Wants-Snapshot` of an answer to a heartbeat asks for
      security: [{}, {token: []}]
      parameters: [*node]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}}
      responses:
        "204": {description: Accepted}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {description: "`wrong_node`: the client certificate names another", content: *error}
        "413": {description: "`oversized`", content: *error}
        "503": {$ref: "#/components/responses/Busy"}
  /extender/filter:
    post:
      tags: [hub, feeds]
      summary: Take overloaded nodes out of a pod's candidates, for kube-scheduler
      requestBody: &extenderArgs
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Candidates"
                - {type: object, properties: {Pod: {type: object, additionalProperties: true, description: A Kubernetes Pod}}}
      responses:
        "200":
          description: The candidates that are left, in the form in which they came
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Candidates"
                  - type: object
                    required: [FailedAndUnresolvableNodes]
                    properties:
                      FailedAndUnresolvableNodes: {type: object, additionalProperties: {type: string}, description: "Why, by node"}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "413": &extenderOversized {description: "`oversized`: above 16 MiB", content: *error}
        "503": {$ref: "#/components/responses/Busy"}
  /extender/prioritize:
    post:
      tags: [hub, feeds]
      summary: Score a pod's candidates, for kube-scheduler, and charge the best for the pod
      requestBody: *extenderArgs
      responses:
        "200":
          description: A score for each candidate
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [Host, Score]
                  properties:
                    Host: {type: string}
                    Score: {type: integer, minimum: 0, maximum: 10, description: 0 for a node whose load is not known}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "413": *extenderOversized
        "503": {$ref: "#/components/responses/Busy"}
  /watcher:
    get:
      tags: [hub, feeds]
      summary: The load of live nodes in load-watcher's form, for Trimaran
      parameters:
        - {name: host, in: query, description: Only this node, schema: {type: string}}
      responses:
        "200": {description: The load, content: {application/json: {schema: {$ref: "#/components/schemas/Watcher"}}}}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "404": {description: "`unknown_node`: the host has no current figures", content: *error}
        "503": {$ref: "#/components/responses/Busy"}
  /watcher/health:
    get:
      tags: [hub, feeds]
      summary: Whether /watcher has any node
      responses:
        "200": {description: It has, content: {text/plain: {schema: {type: string}}}}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "503":
          description: It has none, or the route is busy
          content:
            text/plain: {schema: {type: string}}
            application/json: {schema: {$ref: "#/components/schemas/Error"}}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
    password: {type: http, scheme: basic, description: "For browsers: any user, and the token as the password"}

  parameters:
    sort:
      name: sort
      in: query
      description: >-
        `name`, the key of a figure, or for nodes `load_percent`. A leading `-` puts the greatest first.
        Rows that lack the figure come last either way.
      schema: {type: string}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
    offset: {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
    q: {name: q, in: query, description: "Words that must each be in one of a row's names, in any case", schema: {type: string}}

  responses:
    Malformed: {description: The query or the body is wrong, content: *error}
    Unauthenticated: {description: The server wants a token or a client certificate, content: *error}
    Busy:
      description: Too many requests in flight, or no snapshot yet
      headers: {Retry-After: {schema: {type: integer}}}
      content: *error

  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string, description: For people}
        cause:
          type: string
          description: For programs. Only a hub gives it
          enum: [malformed, invalid, unauthenticated, wrong_node, unknown_node, replayed, out_of_order, conflict, oversized, full, silent, busy]

    Figure: {type: number, nullable: true, description: Null when there is none}
    Reason: {type: string, enum: [unsupported, warming_up, denied, gone, reset, malformed, stale, unlimited]}
    Figures:
      type: object
      description: >-
        metrics.md defines the keys for a node, a GPU, a container, a finished container and an application.
        A key that is left out is unsupported
      required: [metrics, unavailable]
      properties:
        metrics: {type: object, additionalProperties: {$ref: "#/components/schemas/Figure"}}
        unavailable: {type: object, description: The reason for each null, additionalProperties: {$ref: "#/components/schemas/Reason"}}

    Snapshot:
      type: object
      required: [version, seq, time, interval_seconds, node, containers, sampler]
      properties:
        version: {type: integer, enum: [1]}
        seq: {type: integer, description: Counts the agent's ticks from 1}
        time: {type: string, format: date-time}
        interval_seconds: {type: number}
        node: {$ref: "#/components/schemas/Node"}
        containers: {type: array, items: {$ref: "#/components/schemas/Container"}}
        limits:
          type: array
          description: Cgroups above containers, such as pods and slices, whose limits they share
          items:
            allOf:
              - $ref: "#/components/schemas/Figures"
              - {type: object, required: [cgroup], properties: {cgroup: {type: string}}}
        gpus:
          type: array
          description: The node's GPUs, if it has any
          items:
            allOf:
              - $ref: "#/components/schemas/Figures"
              - type: object
                required: [id, vendor, index]
                properties:
                  id: {type: string, description: "NVIDIA's UUID, or else the PCI address"}
                  vendor: {type: string, enum: [nvidia, amd, intel]}
                  index: {type: integer}
                  device: {type: string}
                  pci: {type: string}
                  model: {type: string}
                  driver: {type: string}
                  mig: {type: boolean}
                  containers:
                    type: array
                    description: The innermost containers that use it
                    items:
                      type: object
                      required: [id, gpu_percent, gpu_memory_bytes]
                      properties:
                        id: {type: string}
                        gpu_percent: {$ref: "#/components/schemas/Figure"}
                        gpu_memory_bytes: {$ref: "#/components/schemas/Figure"}
        recent_oom_kills:
          type: array
          description: Containers that lost a process in the last 15 minutes, also if they have ended
          items:
            type: object
            required: [id, runtime, name, app, queue, time]
            properties:
              id: {type: string}
              runtime: {type: string}
              name: {type: string}
              app: {type: string}
              queue: {type: string}
              time: {type: string, format: date-time}
              cgroup: {type: string}
              kills: {type: integer, description: In the container's current run}
              memory_limit_bytes: {type: number}
              memory_peak_bytes: {type: number}
        busiest_processes:
          type: array
          description: Only in the history. Those that use the most CPU, memory and I/O
          items:
            type: object
            required: [container, pid, name, cpu_per_core_percent, memory_rss_bytes]
            properties:
              container: {type: string}
              pid: {type: integer}
              name: {type: string}
              cpu_per_core_percent: {$ref: "#/components/schemas/Figure"}
              memory_rss_bytes: {$ref: "#/components/schemas/Figure"}
              io_bytes_per_second: {type: number, description: Only where the container has no I/O figures}
        ended:
          type: array
          description: Only in the history. Up to 100 containers that got their records since the snapshot before
          items:
            type: object
            required: [id, runtime, end]
            properties:
              id: {type: string}
              runtime: {type: string}
              name: {type: string}
              app: {type: string}
              queue: {type: string}
              end: {type: string, format: date-time}
              exit_code: {type: number}
              oom_kills: {type: number}
              memory_peak_bytes: {type: number}
        sampler:
          type: object
          required: [tick_seconds, missed_ticks, stuck_reads, read_errors]
          properties:
            tick_seconds: {type: number}
            missed_ticks: {type: integer}
            stuck_reads: {type: integer}
            read_errors: {type: object, nullable: true, description: Counts by reason, additionalProperties: {type: integer}}
            failing_collectors: {type: object, description: Reasons by the collector's name, additionalProperties: {type: string}}
    Node:
      allOf:
        - $ref: "#/components/schemas/Figures"
        - type: object
          required: [name]
          properties:
            name: {type: string}
            boot_id: {type: string}
            kernel: {type: string}
            windows: {type: array, description: Shortest first, items: {$ref: "#/components/schemas/Window"}}
    Window:
      type: object
      required: [seconds, cpu_total_cores_percent, memory_used_percent]
      properties:
        seconds: {type: integer}
        cpu_total_cores_percent: {$ref: "#/components/schemas/Summary"}
        memory_used_percent: {$ref: "#/components/schemas/Summary"}
    Summary:
      type: object
      required: [coverage, mean, stddev, p50, p95, p99, max]
      properties:
        coverage: {type: number, minimum: 0, maximum: 1, description: The share of the window that has samples}
        mean: {$ref: "#/components/schemas/Figure"}
        stddev: {$ref: "#/components/schemas/Figure"}
        p50: {$ref: "#/components/schemas/Figure"}
        p95: {$ref: "#/components/schemas/Figure"}
        p99: {$ref: "#/components/schemas/Figure"}
        max: {$ref: "#/components/schemas/Figure"}
    Identity:
      type: object
      required: [id, runtime, name, app, queue, user, labels, source]
      properties:
        id: {type: string, description: The runtime's own full id}
        runtime: {type: string, example: kubernetes}
        name: {type: string}
        app: {type: string, description: "The YARN application, pod or Slurm job"}
        queue: {type: string, description: "The YARN queue, Kubernetes namespace or Slurm partition"}
        user: {type: string}
        workload: {type: string, description: What recurs or is replicated, example: prod/deployment/web/nginx}
        parent: {type: string, description: The container that this one runs inside}
        parents:
          type: object
          description: For each resource, the nearest container whose figures include this one's
          properties: {cpu: {type: string}, memory: {type: string}, io: {type: string}, pids: {type: string}}
        cgroup: {type: string}
        pid: {type: integer}
        labels: {type: object, additionalProperties: {type: string}}
        source:
          type: object
          required: [cpu, memory]
          properties:
            cpu: {type: string, example: cgroup}
            memory: {type: string, example: procfs}
    Container:
      allOf:
        - $ref: "#/components/schemas/Identity"
        - $ref: "#/components/schemas/Figures"
        - type: object
          properties:
            limit_cgroups:
              type: object
              description: For each resource, the cgroup that holds the binding limit
              properties: {cpu: {type: string}, memory: {type: string}, pids: {type: string}}
            cpus: {type: string, example: "0-3,8", description: "Those that its busiest processes may run on, once it has been busy or has waited"}
            disks:
              type: array
              items:
                type: object
                required: [device, read_bytes, write_bytes, reads, writes]
                properties:
                  device: {type: string}
                  read_bytes: {$ref: "#/components/schemas/Figure"}
                  write_bytes: {$ref: "#/components/schemas/Figure"}
                  reads: {$ref: "#/components/schemas/Figure"}
                  writes: {$ref: "#/components/schemas/Figure"}
                  stacked: {type: boolean, description: The traffic went on to another of the container's disks}
    Record:
      allOf:
        - $ref: "#/components/schemas/Identity"
        - $ref: "#/components/schemas/Figures"
        - type: object
          required: [seq, instance, node, end, complete]
          properties:
            seq: {type: integer}
            instance: {type: string, description: Tells this run of the container from every other}
            node: {type: string}
            start: {type: string, format: date-time}
            end: {type: string, format: date-time}
            complete: {type: boolean, description: False when the container's last moments may be missing}

    Finding:
      type: object
      required: [kind, container, start, end, ongoing, text]
      properties:
        kind: {type: string, example: cpu_contention, description: investigate.md lists the kinds}
        node: {type: string, description: Only from a hub}
        container: {type: string, description: "The id of the one that suffered, or empty for the whole node"}
        runtime: {type: string}
        name: {type: string}
        app: {type: string}
        queue: {type: string}
        start: {type: string, format: date-time}
        end: {type: string, format: date-time}
        ongoing: {type: boolean}
        text: {type: string, maxLength: 4096}
        culprits: {type: array, maxItems: 3, description: "Ids, the likeliest first", items: {type: string}}
        culprit_names: {type: array, maxItems: 3, items: {type: string}}
        limit_cgroup: {type: string, description: The cgroup whose limit was reached}
    Why:
      type: object
      required: [node, findings, findings_omitted, gaps, notes]
      properties:
        node: {type: string}
        since: {type: string, format: date-time, description: The first snapshot that was examined}
        until: {type: string, format: date-time}
        findings: {type: array, maxItems: 1000, description: By their starts, items: {$ref: "#/components/schemas/Finding"}}
        findings_omitted: {type: integer}
        gaps:
          type: array
          maxItems: 100
          items: {type: object, required: [start, end], properties: {start: {type: string, format: date-time}, end: {type: string, format: date-time}}}
        containers:
          type: array
          description: Those that were asked about, with what they used and waited for
          items: {type: object, required: [id, name, text], properties: {id: {type: string}, name: {type: string}, text: {type: string}}}
        notes: {type: array, description: What could not be judged, items: {type: string}}

    Timeline:
      type: object
      required: [step_seconds, series]
      properties:
        start: {type: string, format: date-time, description: Of the first step}
        step_seconds: {type: number}
        series:
          type: object
          description: In cores, bytes, percent and bytes a second. A step in which nothing was recorded is null
          additionalProperties: &steps {type: array, items: {$ref: "#/components/schemas/Figure"}}
        cpu_users: &users
          type: array
          description: The six workloads or containers that used the most, without what runs inside them
          items: {type: object, properties: {name: {type: string}, container: {type: string, description: Empty if it had several}, values: *steps}}
        memory_users: *users
        container: {$ref: "#/components/schemas/Container"}
        last_seen: {type: string, format: date-time}
    Advice:
      type: object
      required: [risk, total, workloads]
      properties:
        risk: {type: number}
        from: {type: string, format: date-time, description: The end of the data}
        time: {type: string, format: date-time}
        days: {type: integer}
        total: {type: integer, description: Workloads that match the filters}
        unnamed_container_hours: {type: object, additionalProperties: {type: number}}
        missing_nodes:
          type: array
          items: {type: object, properties: {name: {type: string}, reason: {type: string}, since: {type: string, format: date-time}}}
        workloads:
          type: array
          items:
            allOf:
              - $ref: "#/components/schemas/Figures"
              - type: object
                description: size.md explains the figures and the doubts
                properties:
                  name: {type: string}
                  runtime: {type: string}
                  queue: {type: string}
                  per: {type: string, enum: [day, run]}
                  days: {type: integer}
                  doubts: {type: object, additionalProperties: {type: array, items: {type: string}}}
                  settings: {type: string}
    Heartbeat:
      type: object
      required: [version, agent_id, seq, time, interval_seconds, node, apps, apps_omitted]
      properties:
        version: {type: integer, enum: [1]}
        agent_id: {type: string, description: New at each start of the agent}
        seq: {type: integer, minimum: 1, description: Counts this agent's heartbeats to this receiver}
        time: {type: string, format: date-time, description: "When the figures were sampled, by the node's clock"}
        interval_seconds: {type: number, minimum: 0, description: When the next heartbeat is due}
        node: {$ref: "#/components/schemas/Node"}
        apps: {type: array, maxItems: 1000, description: The busiest first, items: {$ref: "#/components/schemas/App"}}
        apps_omitted: {type: integer, minimum: 0, description: Applications for which there was no room}
        findings: {type: array, maxItems: 32, description: Those of the last five minutes, items: {$ref: "#/components/schemas/Finding"}}
    App:
      allOf:
        - $ref: "#/components/schemas/Figures"
        - type: object
          required: [id, runtime, queue, user]
          properties:
            id: {type: string}
            runtime: {type: string}
            queue: {type: string}
            user: {type: string}

    Page:
      type: object
      required: [time, total, coverage]
      properties:
        time: {type: string, format: date-time, description: "When the hub made this view, by its own clock"}
        total: {type: integer, description: Rows that match the filters}
        coverage:
          type: object
          description: Of the whole cluster, whatever the filters
          required: [nodes, stale_nodes, apps_omitted]
          properties:
            nodes: {type: integer, description: Stale ones included}
            stale_nodes: {type: integer}
            apps_omitted: {type: integer, description: Summed over the nodes}
        totals:
          type: object
          description: A page of nodes has these sums over all that are not stale
          properties:
            metrics: {type: object, additionalProperties: {$ref: "#/components/schemas/Figure"}}
            missing: {type: object, description: How many nodes each sum lacks, additionalProperties: {type: integer}}
    HubNode:
      allOf:
        - $ref: "#/components/schemas/Node"
        - type: object
          required: [stale, conflict, load_percent, age_seconds, agent_id, apps, apps_omitted]
          properties:
            stale: {type: boolean, description: "If so, every figure is null"}
            conflict: {type: boolean, description: Two agents claim the name}
            load_percent: {$ref: "#/components/schemas/Figure"}
            age_seconds: {type: number, description: Time since the last heartbeat that was accepted}
            agent_id: {type: string}
            apps: {type: integer}
            apps_omitted: {type: integer, description: Applications for which the heartbeat or the hub had no room}
    HubApp:
      allOf:
        - $ref: "#/components/schemas/App"
        - type: object
          required: [name, nodes, stale_nodes]
          properties:
            name: {type: string, description: "From the ResourceManager, or empty"}
            nodes: {type: integer, description: Stale ones included}
            stale_nodes: {type: integer}
    Queue:
      allOf:
        - $ref: "#/components/schemas/Figures"
        - type: object
          required: [name, runtime, parent, apps]
          properties:
            name: {type: string, description: Empty for the applications whose queue is not known}
            runtime: {type: string}
            parent: {type: string, description: "The YARN queue whose figures include this one's, or empty"}
            apps: {type: integer}
            lacks_stale_nodes: {type: boolean, description: "Some of its containers are on stale nodes, so its figures are lower bounds"}

    Candidates:
      type: object
      description: One of the two is not null
      properties:
        NodeNames: {type: array, nullable: true, items: {type: string}, description: For a nodeCacheCapable extender}
        Nodes: {type: object, nullable: true, additionalProperties: true, description: A Kubernetes NodeList}
    Watcher:
      type: object
      required: [timestamp, window, source, data]
      properties:
        timestamp: {type: integer, description: Unix seconds}
        window:
          type: object
          required: [duration, start, end]
          properties: {duration: {type: string, enum: [15m]}, start: {type: integer}, end: {type: integer}}
        source: {type: string}
        data:
          type: object
          required: [NodeMetricsMap]
          properties:
            NodeMetricsMap: {type: object, additionalProperties: {$ref: "#/components/schemas/WatcherNode"}}
    WatcherNode:
      type: object
      required: [metrics, tags, metadata]
      properties:
        metrics:
          type: array
          items:
            type: object
            required: [name, type, operator, rollup, value]
            properties:
              name: {type: string}
              type: {type: string, enum: [CPU, Memory]}
              operator: {type: string, enum: [AVG, STD]}
              rollup: {type: string, enum: [15m]}
              value: {type: number, minimum: 0, maximum: 100, description: Percent of the node}
        tags: {type: object}
        metadata: {type: object, properties: {dataCenter: {type: string}}}
