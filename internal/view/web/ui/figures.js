// Showing one figure, or all of a subject's. A figure that is missing is always its reason, in words.

import { format } from "./format.js";
import { h } from "./preact.js";
import { facts } from "./server.js";

/** @import { Catalogue, Column, Content, Subject } from "./types.js" */

/** @type {Record<string, string>} */
const SHORT_REASONS = { warming_up: "warming up", unsupported: "not known", unlimited: "not set", malformed: "unreadable" };

/** For each sum over containers, the figure that counts those that it lacks.
 * @type {Record<string, string>} */
const MISSING = {
  containers_cpu_total_cores_percent: "containers_cpu_missing",
  containers_memory_bytes: "containers_memory_missing",
  cpu_per_core_percent: "cpu_missing",
  cpu_vcores: "cpu_missing",
  memory_footprint_bytes: "memory_missing",
  allocated_vcores: "allocation_missing",
  allocated_memory_bytes: "allocation_missing",
};

/** @param {Subject} subject @param {string} key */
export const numberOf = (subject, key) => subject.metrics?.[key] ?? null;

/** @param {Subject} subject @param {string} key */
const reasonOf = (subject, key) => subject.unavailable?.[key] ?? "unsupported";

/** @param {Subject & { stale_nodes?: number, lacks_stale_nodes?: boolean, complete?: boolean, missing?: Record<string, number> }} subject @param {string} key */
function isLowerBound(subject, key) {
  if (key in MISSING && ((numberOf(subject, MISSING[key]) ?? 0) > 0 || subject.stale_nodes || subject.lacks_stale_nodes)) return true;
  if (subject.complete === false && /peak|need|seconds|kills/.test(key)) return true;
  return Boolean(subject.missing?.[key]) || (numberOf(subject, "cpu_complete") === 0 && /^cpu_(seconds|per_core|total_cores|vcores|yarn|mean)/.test(key));
}

/** @param {Subject} subject @param {string} key @param {string} unit @param {number} per what to divide by @returns {Content} */
export function figure(subject, key, unit, per = 1) {
  const n = numberOf(subject, key);
  if (n === null) return h("span", { class: "absent" }, SHORT_REASONS[reasonOf(subject, key)] ?? reasonOf(subject, key));
  const troubled = (/throttled_percent|pressure_percent/.test(key) && n >= 20) || (/kills$/.test(key) && n > 0);
  return h("span", { class: troubled ? "trouble" : "" }, isLowerBound(subject, key) ? "≥\u00a0" : "", format(n / per, unit));
}

/** @param {number | null} percent */
export function bar(percent) {
  if (percent === null) return null;
  const level = percent >= 90 ? "full" : percent >= 70 ? "high" : "";
  return h("span", { class: `bar ${level}` }, h("i", { style: { width: `${Math.min(100, percent)}%` } }));
}

/** @template {Subject} Row
 * @param {Catalogue} catalogue @param {string} title @param {string} key @param {number} rank
 * @param {{ unit?: string, per?: number, withBar?: boolean }} options @returns {Column<Row>} */
export function figureColumn(catalogue, title, key, rank, { unit, per, withBar } = {}) {
  const shownAs = unit ?? facts[catalogue].find((d) => d.key === key)?.unit ?? "number";
  return {
    title,
    key,
    rank,
    numeric: true,
    value: (row) => numberOf(row, key),
    cell: (row) => [figure(row, key, shownAs, per), withBar && bar(numberOf(row, key))],
  };
}

export const IN_CORES = { unit: "cores", per: 100 };

/** Returns a subject as it is shown once its figures are too old.
 * @template {Subject} S @param {S} subject @returns {S} */
export const withoutFigures = (subject) => ({
  ...subject,
  metrics: {},
  unavailable: Object.fromEntries(Object.keys(subject.metrics ?? {}).map((key) => [key, "stale"])),
});

/** @param {string} title @param {Content} value @param {Content} note @param {number | null} percent */
export const tile = (title, value, note, percent = null) =>
  h("div", { class: "tile" }, h("small", null, title), h("b", null, value), bar(percent), h("small", null, note));

/** Lists those of the pairs of a label and a value that have one.
 * @param {[string, Content][]} pairs */
export const properties = (pairs) =>
  h(
    "dl",
    null,
    pairs.map(([label, value]) => value && h("div", { key: label }, h("dt", null, label), h("dd", null, value))),
  );

/** Lists every figure of a subject with its meaning, and those that it lacks with the reason.
 * @param {Catalogue} catalogue @param {Subject} subject */
export function allFigures(catalogue, subject) {
  const entries = facts[catalogue].map(({ key, unit, help }) => {
    const why = numberOf(subject, key) === null && h("p", { class: "why" }, `No figure: ${facts.reasons[reasonOf(subject, key)] ?? reasonOf(subject, key)}.`);
    return h("li", { key }, h("code", null, key), h("b", null, figure(subject, key, unit)), h("p", null, help), why);
  });
  return h("section", { id: "figures" }, h("h2", null, "All figures"), h("ul", { class: "figures" }, entries));
}
