// Workloads, by what they leave unused, and the advice for one.

import { figure, figureColumn, numberOf, properties, tile } from "./figures.js";
import { filterBox } from "./filter.js";
import { duration, format, plural } from "./format.js";
import { badge, list, nameColumn, orderOf, pending, rowLimit, whole } from "./list.js";
import { h } from "./preact.js";
import { link, parameter, query } from "./route.js";
import { ask, facts } from "./server.js";

/** @import { Answer } from "./server.js" */
/** @import { Advice, Column, Workload } from "./types.js" */

/** @param {Record<string, string>} parameters @returns {Answer<Advice>} */
const askAdvice = (parameters) =>
  ask(`advice?${query(parameters)}`, { every: 10_000, slow: true, waits: true, keep: `advice ${parameters.workload} ${parameters.queue}` });

/** @param {Workload} w */
function evidence(w) {
  const [runs, hours] = [numberOf(w, "runs"), numberOf(w, "container_hours")];
  if (runs !== null) return plural(runs, "run");
  return hours !== null && hours < 24 ? duration(3600 * hours) : plural(w.days, "day");
}

/** @param {Workload} w */
const doubtsOf = (w) => [...new Set(Object.values(w.doubts).flat())];

/** @param {string} title @param {string} key @param {number} rank @param {string} unit @returns {Column<Workload>} */
const column = (title, key, rank, unit) => figureColumn("usage", title, key, rank, { unit });

/** @type {Record<string, string>} */
const BADGES = { oom_killed: "OOM-killed", throttled: "throttled", uncalibrated: "little data" };

const COLUMNS = [
  nameColumn(
    "Workload",
    (/** @type {Workload} */ w) => w.name,
    (w) => link("workload", { id: w.name }),
    (w) => [[w.runtime, evidence(w)].join(" · "), doubtsOf(w).map((d) => d in BADGES && badge(BADGES[d], d === "uncalibrated" ? "" : "bad"))],
  ),
  column("Unused GiB-hours", "unused_gib_hours", 0, "number"),
  column("Memory reserved", "reserved_memory_bytes", 1, "bytes"),
  column("Memory peak", "peak_memory_bytes", 2, "bytes"),
  column("Memory advised", "advised_memory_bytes", 0, "bytes"),
  column("Unused core-hours", "unused_vcore_hours", 1, "number"),
  column("CPU reserved", "reserved_cpu_cores", 2, "cores"),
  column("CPU peak", "peak_cpu_cores", 3, "cores"),
  column("CPU advised", "advised_cpu_cores", 1, "requested cores"),
];

/** @param {Advice} advice */
function scope(advice) {
  const missing = advice.missing_nodes ?? [];
  const names = missing.slice(0, 5).map((n) => `${n.name} (${n.reason})`);
  return h(
    "p",
    { class: "note" },
    `From the last ${advice.days} days, at a risk of ${format(100 * advice.risk, "number")}% that a day or a run needs more. Sizes are for one container.`,
    missing.length > 0 && ` This lacks ${plural(missing.length, "node")}: ${names.join(", ")}${missing.length > names.length ? " and more" : ""}.`,
  );
}

export function workloadsView() {
  const [order, queue] = [orderOf(COLUMNS, "-unused_gib_hours"), parameter("queue")];
  const answer = askAdvice({ q: parameter("q").trim(), queue, sort: order, limit: String(rowLimit()) });
  return [
    (answer.problem || !answer.data) && pending(answer),
    answer.data && [
      list({
        id: "workloads",
        title: queue ? `Workloads in ${queue}` : "Workloads",
        columns: COLUMNS,
        order,
        rows: answer.data.workloads,
        total: answer.data.total,
        keyOf: (w) => `${w.runtime} ${w.name}`,
        tools: filterBox("workloads"),
        empty: "No workload has been seen yet. One shows a few seconds after it starts.",
      }),
      scope(answer.data),
    ],
  ];
}

/** @param {Workload} w */
function advice(w) {
  /** @param {string} title @param {string} key @param {string} unit */
  const size = (title, key, unit) =>
    tile(title, figure(w, `advised_${key}`, unit), [
      "reserved ",
      figure(w, `reserved_${key}`, unit),
      ", peak ",
      figure(w, `peak_${key}`, unit),
      numberOf(w, `least_${key}`) !== null && [". It needs more than ", figure(w, `least_${key}`, unit)],
    ]);
  const doubts = doubtsOf(w).map((d) => h("li", null, facts.doubts[d] ?? d));
  return h(
    "div",
    { class: "advice" },
    h(
      "div",
      { class: "tiles" },
      size(w.runtime === "yarn" ? "Vcores to ask for" : "Cores to ask for", "cpu_cores", "requested cores"),
      size("Memory to ask for", "memory_bytes", "bytes"),
      tile("Evidence", evidence(w), ["OOM kills ", figure(w, "oom_kills", "number"), ", throttled ", figure(w, "cpu_throttled_percent", "percent")]),
    ),
    w.settings && h("pre", null, w.settings),
    doubts.length > 0 && h("ul", { class: "doubts" }, doubts),
  );
}

/** @param {string} workload */
export function adviceSection(workload) {
  const answer = askAdvice({ workload });
  const found = answer.data?.workloads ?? [];
  return h(
    "section",
    { id: "advice" },
    h("h2", null, "What to ask for"),
    (answer.problem || !answer.data) && pending(answer),
    answer.data && (found.length ? [found.map(advice), scope(answer.data)] : h("p", { class: "note" }, "There are no figures of this workload yet.")),
  );
}

export function workloadView() {
  const name = parameter("id");
  const w = askAdvice({ workload: name }).data?.workloads[0];
  const onward =
    facts.server === "hub"
      ? w?.queue && h("a", { href: link("apps", { queue: w.queue }) }, `Applications in ${w.queue}`)
      : [h("a", { href: link("node", { q: name }) }, "Running"), " and ", h("a", { href: link("ended", { q: name }) }, "ended")];
  return [
    h("h2", { class: "subject" }, whole(name)),
    adviceSection(name),
    w &&
      properties([
        ["Runtime", w.runtime],
        ["Ran for", [figure(w, "container_hours", "number"), " container-hours"]],
        ["Unused core-hours", figure(w, "unused_vcore_hours", "number")],
        ["Unused GiB-hours", figure(w, "unused_gib_hours", "number")],
        ["Containers", onward],
      ]),
  ];
}
