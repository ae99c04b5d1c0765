// What this page has seen since it was opened. It gives the trends in lists, and the charts where there is no history.

import { containerName } from "./format.js";
import { h } from "./preact.js";

/** @import { Container, Node, Snapshot, Timeline, User, Values } from "./types.js" */

const MAX_POINTS = 150;
const TREND_POINTS = 40;
/** A longer time between two points, in seconds, is an outage. */
const MAX_GAP = 30;

/** @typedef {{ time: number, node: string, figures: Map<string, [number | null, number | null]> }} Point  cores and bytes, by id; the node's id is empty */

/** @type {Point[]} */
const points = [];
let interrupted = false;

/** Notes that the server has been out of reach, so that no line joins the times around that. */
export function noteOutage() {
  interrupted = true;
}

/** @param {number | null | undefined} percent */
const cores = (percent) => (percent == null ? null : percent / 100);

/** @param {Snapshot} s */
export function remember(s) {
  const [time, last] = [Date.parse(s.time) / 1000, points.at(-1)];
  if (last && last.node !== s.node.name) points.length = 0;
  else if (last && time <= last.time) return;
  else if (last && (interrupted || time - last.time > MAX_GAP)) points.push({ time: (last.time + time) / 2, node: last.node, figures: new Map() });
  /** @type {Point["figures"]} */
  const figures = new Map(s.containers.map((c) => [c.id, [cores(c.metrics.cpu_per_core_percent), c.metrics.memory_footprint_bytes]]));
  figures.set("", [cores(s.node.metrics.cpu_per_core_percent), s.node.metrics.memory_used_bytes]);
  points.push({ time, node: s.node.name, figures });
  points.splice(0, points.length - MAX_POINTS);
  interrupted = false;
}

/** @param {string} id @param {0 | 1} resource @returns {Values} */
const valuesOf = (id, resource) => points.map((p) => p.figures.get(id)?.[resource] ?? null);

/** @param {number | null | undefined} value @returns {Values} */
const level = (value) => points.map(() => value ?? null);

/** @param {Snapshot} s @returns {Timeline} */
export function nodeTimeline(s) {
  const hosts = new Set(s.containers.map((c) => c.parent));
  /** @param {0 | 1} resource @returns {User[]} */
  const users = (resource) =>
    s.containers
      .filter((c) => !hosts.has(c.id))
      .map((c) => ({ c, total: points.reduce((sum, p) => sum + (p.figures.get(c.id)?.[resource] ?? 0), 0) }))
      .filter(({ total }) => total > 0)
      .sort((a, b) => b.total - a.total)
      .slice(0, 6)
      .map(({ c }) => ({ name: containerName(c), container: c.id, values: valuesOf(c.id, resource) }));
  const { cpu_logical_cores, memory_total_bytes } = s.node.metrics;
  const series = { cpu: valuesOf("", 0), memory: valuesOf("", 1), cpu_limit: level(cpu_logical_cores), memory_limit: level(memory_total_bytes) };
  return { times: points.map((p) => p.time), series, cpu_users: users(0), memory_users: users(1) };
}

/** @param {Container} c @param {Node} node @returns {Timeline} */
export function containerTimeline(c, node) {
  const [m, n] = [c.metrics, node.metrics];
  const coresPerVcore =
    c.runtime === "yarn" ? ((n.cpu_logical_cores ?? Number.NaN) * (n.yarn_cpu_limit_percent ?? Number.NaN)) / 100 / (n.vcores ?? Number.NaN) : 1;
  const series = {
    cpu: valuesOf(c.id, 0),
    cpu_reserved: level((m.allocated_vcores ?? Number.NaN) * coresPerVcore || null),
    cpu_limit: level(m.cpu_limit_cores),
    memory: valuesOf(c.id, 1),
    memory_reserved: level(m.allocated_memory_bytes),
    memory_limit: level(m.memory_limit_bytes),
  };
  return { times: points.map((p) => p.time), series };
}

/** Draws a container's recent CPU from 0 up to its own highest point, or up to a twentieth of a core.
 * @param {string} id */
export function trend(id) {
  const [width, height] = [96, 24];
  const values = valuesOf(id, 0).slice(-TREND_POINTS);
  const top = Math.max(0.05, ...values.map(Number));
  const steps = values.map((v, i) => {
    if (v === null) return "";
    return `${(values[i - 1] ?? null) === null ? "M" : "L"}${((i * width) / (values.length - 1 || 1)).toFixed(1)} ${(height - 1 - ((height - 2) * v) / top).toFixed(1)}h0`;
  });
  return h("svg", { class: "trend", viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" }, h("path", { d: steps.join("") }));
}
