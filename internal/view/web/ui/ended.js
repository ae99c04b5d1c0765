// The containers that have ended.

import { figure, figureColumn, numberOf } from "./figures.js";
import { filterBox } from "./filter.js";
import { clock, containerName } from "./format.js";
import { badge, list, nameColumn, orderOf, pending, rowLimit, sorted } from "./list.js";
import { h } from "./preact.js";
import { here, link, parameter, query } from "./route.js";
import { ask } from "./server.js";
import { around, between, range, rangeControl } from "./time.js";

/** @import { Answer } from "./server.js" */
/** @import { Column, EndedContainer } from "./types.js" */

/** @param {string} parameters @param {string} keep @returns {Answer<{ ended: EndedContainer[], more: boolean, searched_to?: string }>} */
const askEnded = (parameters, keep) => ask(`ended?${parameters}`, { every: 3000, slow: true, keep });

/** Asks for one run of a container, or else for its latest ones.
 * @param {string} container @param {string} seq */
export const askRun = (container, seq) => askEnded(query({ container, seq }), `run ${container} ${seq}`);

/** @type {Record<number, string>} */
const SIGNALS = { 129: "HUP", 130: "INT", 134: "ABRT", 137: "KILL", 139: "SEGV", 143: "TERM" };

/** @param {EndedContainer} r */
export function ending(r) {
  const code = numberOf(r, "exit_code");
  if (code === null) return figure(r, "exit_code", "number");
  return h("span", { class: code ? "trouble" : "" }, code, code in SIGNALS && `\u00a0${SIGNALS[code]}`);
}

/** The need leaves out page cache, which the kernel's mark does not.
 * @param {EndedContainer} r */
export const peakKey = (r) => (numberOf(r, "memory_need_bytes") === null ? "memory_peak_bytes" : "memory_need_bytes");

/** @type {Column<EndedContainer>[]} */
const COLUMNS = [
  nameColumn(
    "Container",
    (/** @type {EndedContainer} */ r) => containerName(r),
    (r) => link("container", { id: r.id, seq: String(r.seq), ...around(r.start ?? r.end, r.end) }),
    (r) => [
      [r.runtime, r.queue, r.user].filter(Boolean).join(" · "),
      Boolean(numberOf(r, "oom_kills")) && badge("OOM-killed", "bad"),
      !r.complete && badge("incomplete"),
    ],
  ),
  { title: "Ended", key: "end", rank: 0, numeric: true, value: (r) => Date.parse(r.end), cell: (r) => clock(r.end) },
  figureColumn("record", "Ran for", "duration_seconds", 1),
  { ...figureColumn("record", "Exit code", "exit_code", 0), cell: ending },
  { title: "Peak memory", key: "peak", rank: 0, numeric: true, value: (r) => numberOf(r, peakKey(r)), cell: (r) => figure(r, peakKey(r), "bytes") },
  figureColumn("record", "Memory limit", "memory_limit_bytes", 2),
  figureColumn("record", "OOM kills", "oom_kills", 1),
  figureColumn("record", "CPU time", "cpu_seconds", 1),
];

export function endedView() {
  const answer = askEnded(`${query({ q: parameter("q").trim(), limit: String(rowLimit()) })}&${range().query}`, "ended");
  const reached = answer.data?.searched_to;
  const order = orderOf(COLUMNS, "-end");
  return [
    rangeControl(),
    (answer.problem || !answer.data) && pending(answer),
    answer.data &&
      list({
        id: "ended",
        title: "Ended",
        columns: COLUMNS,
        order,
        rows: sorted(answer.data.ended, COLUMNS, order),
        more: answer.data.more,
        keyOf: (r) => String(r.seq),
        tools: filterBox("containers"),
        empty: "No container ended in this time.",
      }),
    reached &&
      h(
        "p",
        { class: "note" },
        `The search went back only to ${clock(reached)}. `,
        h("a", { href: here(between(range().from, Date.parse(reached) / 1000)) }, "Search before that"),
      ),
  ];
}
