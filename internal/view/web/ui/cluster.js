// A hub's lists: nodes, queues and applications. The hub sorts and filters them.

import { allFigures, figure, figureColumn, IN_CORES, numberOf, properties, tile, withoutFigures } from "./figures.js";
import { filterBox } from "./filter.js";
import { findingSection, hubFindings } from "./findings.js";
import { clock, duration, format, plural } from "./format.js";
import { badge, list, nameColumn, orderOf, pending, rowLimit, whole } from "./list.js";
import { h } from "./preact.js";
import { link, parameter, place, query } from "./route.js";
import { ask } from "./server.js";

/** @import { Answer } from "./server.js" */
/** @import { App, Column, HubNode, HubPage, Queue, Subject } from "./types.js" */

/** Returns the hub's sums, which also say whether it is live.
 * @returns {Answer<HubPage>} */
export const askCluster = () => ask("nodes?limit=1");

/** Returns a page of a list. If the hub cannot be reached, its rows lose their figures and nothing else.
 * @param {string} route @param {Record<string, string>} parameters @param {string} blanks parameters that are wanted empty @returns {Answer<HubPage>} */
function askList(route, parameters, blanks = "") {
  /** @type {Answer<HubPage>} */
  const answer = ask(`${route}?${query({ q: parameter("q").trim(), limit: String(rowLimit()), ...parameters })}${blanks}`, {
    keep: `${route} ${parameters.stale} ${place()}`,
  });
  const page = answer.data;
  if (!page || (answer.fresh && !askCluster().problem)) return answer;
  return {
    ...answer,
    data: { ...page, nodes: page.nodes?.map(withoutFigures), apps: page.apps?.map(withoutFigures), queues: page.queues?.map(withoutFigures) },
  };
}

function clusterTiles() {
  const { data, fresh } = askCluster();
  if (!data) return null;
  const sums = fresh ? data.totals : withoutFigures(data.totals);
  const { nodes, stale_nodes } = data.coverage;
  /** @param {string} title @param {[string, string, string, string]} keys @param {string} unit @param {number} per */
  const resource = (title, [used, total, reserved, reclaimable], unit, per) => {
    const share = (100 * (numberOf(sums, used) ?? Number.NaN)) / per / (numberOf(sums, total) ?? Number.NaN);
    const note = ["of ", figure(sums, total, unit), "; reserved ", figure(sums, reserved, unit), ", reclaimable ", figure(sums, reclaimable, unit)];
    return tile(title, figure(sums, used, unit, per), note, Number.isFinite(share) ? share : null);
  };
  return h(
    "div",
    { class: "tiles" },
    tile(
      "Live nodes",
      fresh ? format(nodes - stale_nodes, "number") : figure(sums, "containers", "number"),
      fresh && stale_nodes > 0 && `${stale_nodes} more ${stale_nodes === 1 ? "is" : "are"} stale, and in no sum`,
    ),
    tile("Containers", figure(sums, "containers", "number"), "on the live nodes"),
    resource("Cores used", ["cpu_per_core_percent", "cpu_logical_cores", "cpu_reserved_cores", "cpu_reclaimable_cores"], "cores", 100),
    resource("Memory used", ["memory_used_bytes", "memory_total_bytes", "memory_reserved_bytes", "memory_reclaimable_bytes"], "bytes", 1),
  );
}

/** @type {Column<HubNode>} */
const NODE_NAME = nameColumn(
  "Node",
  (n) => n.name,
  (n) => link("node", { node: n.name }),
  (n) => n.conflict && badge("two agents have this name", "bad"),
);

/** @type {Column<HubNode>[]} */
const NODE_COLUMNS = [
  NODE_NAME,
  figureColumn("node", "Containers", "containers", 2),
  figureColumn("node", "CPU", "cpu_total_cores_percent", 0, { withBar: true }),
  figureColumn("node", "Cores used", "cpu_per_core_percent", 2, IN_CORES),
  figureColumn("node", "Cores reserved", "cpu_reserved_cores", 1),
  figureColumn("node", "Cores reclaimable", "cpu_reclaimable_cores", 2),
  figureColumn("node", "Waiting for CPU", "cpu_pressure_percent", 3),
  figureColumn("node", "Memory", "memory_used_percent", 0, { withBar: true }),
  figureColumn("node", "Memory used", "memory_used_bytes", 2),
  figureColumn("node", "Memory reserved", "memory_reserved_bytes", 1),
  figureColumn("node", "Memory reclaimable", "memory_reclaimable_bytes", 2),
];

/** @param {HubPage} page */
function staleList(page) {
  /** @param {HubNode} n */
  const heard = (n) => [clock(Date.parse(page.time) - 1000 * n.age_seconds), h("small", null, `${duration(Math.round(n.age_seconds))} ago`)];
  const columns = [NODE_NAME, { title: "Last heard", key: "", rank: 0, numeric: true, cell: heard }];
  return list({ id: "stale", title: "Stale nodes", columns, rows: page.nodes, total: page.total, keyOf: (n) => n.name, empty: "" });
}

export function nodesView() {
  const order = orderOf(NODE_COLUMNS, "-cpu_total_cores_percent");
  const [stale, live] = [askList("nodes", { stale: "true", sort: "name" }), askList("nodes", { stale: "false", sort: order })];
  const hasGPUs = live.data?.nodes.some((n) => numberOf(n, "gpus"));
  return [
    clusterTiles(),
    stale.data && stale.data.total > 0 && staleList(stale.data),
    live.data
      ? list({
          id: "nodes",
          title: "Nodes",
          columns: [...NODE_COLUMNS, ...(hasGPUs ? [{ ...figureColumn("node", "GPU", "gpu_percent", 1), key: "" }] : [])],
          order,
          rows: live.data.nodes,
          total: live.data.total,
          keyOf: (n) => n.name,
          tools: filterBox("nodes"),
          empty: `No node is sending heartbeats.${stale.data?.total ? "" : " Give each agent this hub's address in --heartbeat-url."}`,
        })
      : pending(live),
  ];
}

/** @template {Subject} Row @returns {Column<Row>[]} */
const usageColumns = () => [
  figureColumn("usage", "Containers", "containers", 2),
  figureColumn("usage", "Vcores used", "cpu_vcores", 0),
  figureColumn("usage", "Vcores reserved", "allocated_vcores", 1),
  figureColumn("usage", "CPU of reserved", "cpu_allocation_percent", 2),
  figureColumn("usage", "Memory used", "memory_footprint_bytes", 0),
  figureColumn("usage", "Memory reserved", "allocated_memory_bytes", 1),
  figureColumn("usage", "Memory of reserved", "memory_allocation_percent", 2),
];

/** @type {Column<Queue>[]} */
const QUEUE_COLUMNS = [
  nameColumn(
    "Queue",
    (q) => q.name || "(no queue)",
    (q) => link("apps", { queue: q.name, runtime: q.runtime, unqueued: q.name ? "" : "true" }),
    (q) => [
      [q.runtime, plural(q.apps, "application"), q.parent && `part of ${q.parent}`].filter(Boolean).join(" · "),
      q.name && [" · ", h("a", { href: link("workloads", { queue: q.name }) }, "waste")],
    ],
  ),
  ...usageColumns(),
];

export function queuesView() {
  const order = orderOf(QUEUE_COLUMNS, "-cpu_vcores");
  const answer = askList("queues", { sort: order });
  if (!answer.data) return pending(answer);
  const { queues, total } = answer.data;
  const empty = "No container belongs to a YARN application, a pod or a Slurm job.";
  return list({
    id: "queues",
    title: "Queues",
    columns: QUEUE_COLUMNS,
    order,
    rows: queues,
    total,
    keyOf: (q) => `${q.runtime} ${q.name}`,
    tools: filterBox("queues"),
    empty,
  });
}

/** @type {Column<App>[]} */
const APP_COLUMNS = [
  nameColumn(
    "Application",
    (a) => (a.name ? `${a.name} (${a.id})` : a.id),
    (a) => link("app", { id: a.id, runtime: a.runtime, queue: a.queue }),
    (a) => [[a.runtime, a.queue, a.user].filter(Boolean).join(" · "), a.stale_nodes > 0 && badge(`lacks ${plural(a.stale_nodes, "stale node")}`, "bad")],
  ),
  ...usageColumns(),
];

export function appsView() {
  const [order, queue] = [orderOf(APP_COLUMNS, "-cpu_vcores"), parameter("queue")];
  const answer = askList("apps", { sort: order, queue, runtime: parameter("runtime") }, parameter("unqueued") && "&queue=");
  if (!answer.data) return pending(answer);
  const { apps, total, coverage } = answer.data;
  return [
    list({
      id: "apps",
      title: queue ? `Applications in ${queue}` : "Applications",
      columns: APP_COLUMNS,
      order,
      rows: apps,
      total,
      keyOf: (a) => [a.runtime, a.queue, a.id].join(),
      tools: [queue && h("a", { class: "button", href: link("workloads", { queue }) }, "Its workloads"), filterBox("applications")],
      empty: "No container belongs to a YARN application, a pod or a Slurm job.",
    }),
    coverage.apps_omitted > 0 && h("p", { class: "note problem" }, `This lacks ${plural(coverage.apps_omitted, "application")} for which there was no room.`),
  ];
}

const MAX_NODES_SHOWN = 200;

export function appView() {
  const [id, runtime, queue] = ["id", "runtime", "queue"].map(parameter);
  const answer = askList("apps", { id, q: "", runtime, queue: runtime === "yarn" ? "" : queue, sort: "name" });
  /** @type {Answer<{ nodes: string[] }>} */
  const placement = ask(`placement?${query({ app: id, runtime, queue })}`);
  const app = answer.data?.apps.find((a) => a.id === id);
  const nodes = placement.data?.nodes ?? [];
  const links = nodes.slice(0, MAX_NODES_SHOWN).map((node, i) => [i ? ", " : "", h("a", { href: link("node", { node, q: id }) }, node)]);
  return [
    h("h2", { class: "subject" }, whole(app?.name ? `${app.name} (${id})` : id)),
    !app && (answer.data ? h("p", { class: "note" }, "It has ended, or its nodes no longer report.") : pending(answer)),
    app && [
      h(
        "div",
        { class: "tiles" },
        tile("Vcores used", figure(app, "cpu_vcores", "vcores"), ["reserved ", figure(app, "allocated_vcores", "vcores")]),
        tile("Memory used", figure(app, "memory_footprint_bytes", "bytes"), ["reserved ", figure(app, "allocated_memory_bytes", "bytes")]),
        tile("Containers", figure(app, "containers", "number"), `on ${plural(app.nodes, "node")}`),
      ),
      properties([
        ["Its containers on", [links, nodes.length > links.length && " and more"]],
        ["Queue", app.queue && h("a", { href: link("apps", { queue: app.queue }) }, whole(app.queue))],
        ["User", app.user],
        ["Runtime", app.runtime],
      ]),
    ],
    findingSection(hubFindings({ app: id, queue: runtime === "kubernetes" ? queue : "" })),
    app && allFigures("usage", app),
  ];
}

export const findingsView = () => findingSection(hubFindings({ q: parameter("q").trim(), limit: "200" }), { all: true, tools: filterBox("findings") });
