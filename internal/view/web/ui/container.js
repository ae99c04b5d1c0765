// One container, running or ended.

import { askTimeline, chartSection } from "./charts.js";
import { askRun, ending, peakKey } from "./ended.js";
import { allFigures, figure, numberOf, properties, tile } from "./figures.js";
import { agentFindings, findingSection, hubFindings } from "./findings.js";
import { clock, containerName } from "./format.js";
import { badge, pending, whole } from "./list.js";
import { askSnapshot } from "./node.js";
import { h } from "./preact.js";
import { containerTimeline } from "./recent.js";
import { link, parameter } from "./route.js";
import { facts } from "./server.js";
import { range } from "./time.js";
import { adviceSection } from "./workloads.js";

/** @import { Container, Content, EndedContainer, Snapshot } from "./types.js" */

/** @param {Container} c @param {Snapshot | undefined} s */
function names(c, s) {
  const node = parameter("node");
  /** @param {string} id */
  const other = (id) => {
    const found = s?.containers.find((o) => o.id === id);
    return h("a", { href: link("container", { id, node }) }, whole(found ? containerName(found) : id));
  };
  const inside = (s?.containers ?? []).filter((o) => o.parent === c.id);
  const shared = Object.entries(c.limit_cgroups ?? {}).filter(([, path]) => path !== c.cgroup);
  return properties([
    ["Node", node && h("a", { href: link("node", { node }) }, node)],
    ["Workload", c.workload && h("a", { href: link("workload", { id: c.workload }) }, whole(c.workload))],
    [
      "Application",
      c.app && h("a", { href: node ? link("app", { id: c.app, runtime: c.runtime, queue: c.queue }) : link("node", { q: c.app }) }, whole(c.app)),
    ],
    ["Queue", c.queue],
    ["User", c.user],
    ["Runtime", c.runtime],
    ["Inside", c.parent && [other(c.parent), ", whose figures include these"]],
    ["Includes", inside.length > 0 && inside.slice(0, 20).map((o, i) => [i ? ", " : "", other(o.id)])],
    ["Id", whole(c.id)],
    ["Cgroup", c.cgroup && whole(c.cgroup)],
    ["Read from", c.source?.cpu && `CPU from ${c.source.cpu}, memory from ${c.source.memory}`],
    ...shared.map(([resource, path]) => /** @type {[string, Content]} */ ([`Shared ${resource} limit`, whole(path)])),
    ...Object.entries(c.labels ?? {}),
  ]);
}

/** @param {Container} c */
function liveTiles(c) {
  /** @param {string} key @param {string} unit */
  const f = (key, unit, per = 1) => figure(c, key, unit, per);
  const vcores = c.runtime === "yarn" && numberOf(c, "allocated_vcores") !== null ? " vcores" : "";
  return [
    tile(
      "Cores",
      f("cpu_per_core_percent", "cores", 100),
      ["reserved ", f("allocated_vcores", "vcores"), vcores, ", limit ", f("cpu_limit_cores", "cores")],
      numberOf(c, "cpu_limit_percent"),
    ),
    tile(
      "Memory",
      f("memory_footprint_bytes", "bytes"),
      ["reserved ", f("allocated_memory_bytes", "bytes"), ", limit ", f("memory_limit_bytes", "bytes")],
      numberOf(c, "memory_limit_percent"),
    ),
    tile("Throttled", f("cpu_throttled_percent", "percent"), ["waiting for CPU ", f("cpu_pressure_percent", "percent")]),
    tile("OOM kills", f("oom_kills", "number"), ["started ", f("start_time_seconds", "Unix seconds")]),
  ];
}

/** @param {EndedContainer} r */
function finalTiles(r) {
  return [
    tile("Exit", ending(r), ["after ", figure(r, "duration_seconds", "seconds")]),
    tile("Peak memory", figure(r, peakKey(r), "bytes"), [
      "reserved ",
      figure(r, "allocated_memory_bytes", "bytes"),
      ", limit ",
      figure(r, "memory_limit_bytes", "bytes"),
    ]),
    tile("CPU time", figure(r, "cpu_seconds", "seconds"), ["peak ", figure(r, "cpu_peak_percent", "cores", 100), " cores"]),
    tile("OOM kills", figure(r, "oom_kills", "number"), r.complete ? "" : "its last moments may be missing"),
  ];
}

export function containerView() {
  const [id, node] = [parameter("id"), parameter("node")];
  const snapshot = askSnapshot();
  const history = askTimeline(id);
  const current = snapshot.data?.containers.find((c) => c.id === id && c.unavailable?.processes !== "gone");
  // A service keeps its id from run to run. The URL names one that has ended by its seq, or else by the time.
  const [seq, { live, to }] = [parameter("seq"), range()];
  const running = seq || (!live && current && (numberOf(current, "start_time_seconds") ?? 0) > to) ? undefined : current;
  const records = facts.server === "agent" && snapshot.data && !running ? askRun(id, seq) : undefined;
  const record = records?.data?.ended.find((r) => seq || live || Date.parse(r.start ?? r.end) <= 1000 * to);
  const c = record ?? running ?? history.data?.container;
  const all = node ? hubFindings({ node }, snapshot.fresh) : agentFindings(history);
  const found = { ...all, findings: all.findings.filter((f) => f.container === id || f.culprits?.includes(id)) };
  if (!c) {
    const waiting = [snapshot, records, history].find((answer) => answer && !answer.data && answer.status !== 404);
    const where = node
      ? "The console of the node's agent, by default on its port 14712, has those that have ended."
      : "It has no record or history in this time.";
    return [
      h("h2", { class: "subject" }, whole(id)),
      waiting ? pending(waiting) : h("p", { class: "note" }, `No such container is running. ${where}`),
      found.findings.length > 0 && findingSection(found),
    ];
  }
  const state = record ? `ended ${clock(record.end)}` : !running ? `last seen ${clock(history.data?.last_seen ?? 0)}` : snapshot.fresh ? "running" : "not live";
  return [
    h("h2", { class: "subject" }, whole(containerName(c)), " ", badge(state, state === "running" ? "good" : "")),
    node && snapshot.problem && pending(snapshot),
    h("div", { class: "tiles" }, record ? finalTiles(record) : liveTiles(c)),
    findingSection(found),
    chartSection("Use", history, () => running && snapshot.data && containerTimeline(running, snapshot.data.node), found.findings, false),
    c.workload && adviceSection(c.workload),
    h("section", { id: "names" }, h("h2", null, "Names"), names(c, snapshot.data)),
    allFigures(record ? "record" : "container", c),
  ];
}
