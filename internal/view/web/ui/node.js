// A node: what is wrong, who used it, and its containers. The hub shows it too, from the snapshot that it relays.

import { askTimeline, chartSection } from "./charts.js";
import { allFigures, bar, figure, figureColumn, IN_CORES, numberOf, tile, withoutFigures } from "./figures.js";
import { filterBox, matching } from "./filter.js";
import { agentFindings, findingSection, hubFindings } from "./findings.js";
import { clock, containerName } from "./format.js";
import { badge, list, nameColumn, orderOf, pending, sorted } from "./list.js";
import { h } from "./preact.js";
import { nodeTimeline, remember, trend } from "./recent.js";
import { link, parameter, query } from "./route.js";
import { ask, facts } from "./server.js";
import { range } from "./time.js";

/** @import { Answer } from "./server.js" */
/** @import { Column, Container, Node, Snapshot } from "./types.js" */

/** Returns the node's snapshot, which has no figures once it is too old.
 * @returns {Answer<Snapshot>} */
export function askSnapshot() {
  /** @type {Answer<Snapshot>} */
  const answer =
    facts.server === "agent"
      ? ask("snapshot", { onArrival: remember })
      : ask(`containers?${query({ node: parameter("node") })}`, { every: 500, onArrival: remember });
  const s = answer.data;
  if (s?.node.unavailable?.containers === "stale") return { ...answer, fresh: false, problem: "The agent has stopped sampling." };
  return !s || answer.fresh
    ? answer
    : { ...answer, data: { ...s, node: withoutFigures(s.node), containers: s.containers.map(withoutFigures), gpus: s.gpus?.map(withoutFigures) } };
}

/** @param {Node} n */
function nodeTiles(n) {
  /** @param {string} key @param {string} unit */
  const f = (key, unit, per = 1) => figure(n, key, unit, per);
  /** @param {string} reserved @param {string} reclaimable @param {string} unit */
  const reservation = (reserved, reclaimable, unit) =>
    Boolean(numberOf(n, reserved)) && [", ", f(reserved, unit), " reserved", numberOf(n, reclaimable) !== null && [", ", f(reclaimable, unit), " reclaimable"]];
  const omitted = Boolean(numberOf(n, "containers_omitted")) && [", and ", f("containers_omitted", "number"), " more that are over the agent's limit"];
  return h(
    "div",
    { class: "tiles" },
    tile(
      "CPU",
      f("cpu_total_cores_percent", "percent"),
      numberOf(n, "cpu_logical_cores") && [
        "of ",
        f("cpu_logical_cores", "number"),
        " cores",
        reservation("cpu_reserved_cores", "cpu_reclaimable_cores", "cores"),
      ],
      numberOf(n, "cpu_total_cores_percent"),
    ),
    tile(
      "Memory",
      f("memory_used_percent", "percent"),
      numberOf(n, "memory_total_bytes") && ["of ", f("memory_total_bytes", "bytes"), reservation("memory_reserved_bytes", "memory_reclaimable_bytes", "bytes")],
      numberOf(n, "memory_used_percent"),
    ),
    tile(
      "Waiting for CPU",
      f("cpu_pressure_percent", "percent"),
      ["for memory ", f("memory_pressure_percent", "percent"), ", for I/O ", f("io_pressure_percent", "percent")],
      numberOf(n, "cpu_pressure_percent"),
    ),
    tile("In containers", f("containers_cpu_total_cores_percent", "percent"), ["of the CPU, and ", f("containers_memory_bytes", "bytes"), omitted]),
  );
}

/** @param {Snapshot} s @returns {Column<Container>[]} */
function containerColumns(s) {
  const names = new Map(s.containers.filter((c) => c.runtime !== "kubernetes" || c.name).map((c) => [c.id, c]));
  /** @param {Container} c */
  const below = (c) => {
    const parent = names.get(c.parent ?? "");
    return [
      [c.runtime, c.queue, c.user, c.labels?.app_name].filter(Boolean).join(" · "),
      c.parent && badge(`inside ${parent ? containerName(parent) : c.parent}`),
    ];
  };
  /** @param {string} title @param {string} key @param {number} rank @returns {Column<Container>} */
  const column = (title, key, rank, options = {}) => figureColumn("container", title, key, rank, options);
  /** A column that would be empty on this node is left out.
   * @param {Column<Container>} c */
  const ifKnown = (c) => (s.containers.some((row) => row.metrics[c.key] != null || row.unavailable?.[c.key] === "stale") ? [c] : []);
  return [
    nameColumn("Container", containerName, (c) => link("container", { id: c.id, node: parameter("node") }), below),
    column("Cores", "cpu_per_core_percent", 0, IN_CORES),
    { title: "Trend", key: "", rank: 1, cell: (c) => trend(c.id) },
    ...ifKnown(column("CPU of reserved", "cpu_allocation_percent", 2)),
    ...ifKnown(column("Throttled", "cpu_throttled_percent", 1)),
    ...ifKnown(column("Waiting for CPU", "cpu_pressure_percent", 2)),
    column("Memory", "memory_footprint_bytes", 0),
    ...ifKnown(column("Memory reserved", "allocated_memory_bytes", 3)),
    ...ifKnown(column("Memory of limit", "memory_limit_percent", 1, { withBar: true })),
    ...ifKnown(column("OOM kills", "oom_kills", 2)),
    ...(s.gpus?.length ? [column("GPU", "gpu_percent", 1), column("GPU memory", "gpu_memory_bytes", 2)] : []),
  ];
}

/** @param {Snapshot} s */
function gpuTiles(s) {
  const tiles = (s.gpus ?? []).map((g) =>
    h(
      "div",
      { class: "tile" },
      h("small", null, `GPU ${g.index} ${g.name ?? g.vendor}`),
      h("b", null, figure(g, "utilization_percent", "percent")),
      bar(numberOf(g, "utilization_percent")),
      h("small", null, figure(g, "memory_used_bytes", "bytes"), " of ", figure(g, "memory_total_bytes", "bytes")),
    ),
  );
  return tiles.length > 0 && h("div", { class: "tiles" }, tiles);
}

export function nodeView() {
  const answer = askSnapshot();
  const s = answer.data;
  const onHub = facts.server === "hub";
  const history = askTimeline("");
  const found = onHub ? hubFindings({ node: parameter("node") }, answer.fresh) : agentFindings(history);
  const charts = chartSection("Who used the node", history, () => s && nodeTimeline(s), found.findings, true);
  const columns = s ? containerColumns(s) : [];
  const order = orderOf(columns, "-cpu_per_core_percent");
  const containers =
    s &&
    list({
      id: "containers",
      title: "Running now",
      columns,
      order,
      rows: sorted(matching(s.containers.filter((c) => c.unavailable?.processes !== "gone")), columns, order),
      keyOf: (c) => c.id,
      tools: filterBox("containers"),
      empty: "No container is running. jiffymon check says what the agent looks for.",
    });
  return [
    onHub && h("h2", { class: "subject" }, h("bdi", null, parameter("node"))),
    onHub && (answer.problem || !s) && pending(answer),
    !range().live &&
      !onHub &&
      h("p", { class: "note" }, `The findings and the charts are of ${clock(1000 * range().from)} to ${clock(1000 * range().to)}. The rest is of now.`),
    s && nodeTiles(s.node),
    s && gpuTiles(s),
    findingSection(found, { title: "What is wrong" }),
    charts,
    containers,
    s && h("details", { class: "all" }, h("summary", { class: "button" }, "The node's own figures"), allFigures("node", s.node)),
  ];
}
