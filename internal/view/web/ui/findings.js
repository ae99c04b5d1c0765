// What went wrong.

import { clock } from "./format.js";
import { badge, pending, whole } from "./list.js";
import { h } from "./preact.js";
import { here, link, parameter, place, query } from "./route.js";
import { ask, facts } from "./server.js";
import { around, range } from "./time.js";

/** @import { Answer } from "./server.js" */
/** @import { Content, Finding } from "./types.js" */

/** @typedef {{ findings: Finding[], total?: number, since?: string, notes?: string[] }} Findings */

/** @type {Record<string, string>} */
const KINDS = {
  cpu_throttled: "Throttled",
  cpu_contention: "Waiting for CPU",
  cpu_steal: "CPU taken by the hypervisor",
  memory_contention: "Waiting for memory",
  io_contention: "Waiting for a disk",
  oom_kill: "Killed for memory",
  pids_limit: "Out of pids",
  memory_growth: "Memory keeps growing",
  gpu_idle: "GPU idle",
};

/** Searching the history takes the agent about a second for each hour of 1,000 containers, so a longer range is searched only on request. */
const SEARCHED_AT_ONCE = 6 * 3600;
const SHOWN_AT_FIRST = 4;
const ALL_CLEAR = "No container was found to be held back.";

/** Returns an agent's findings of the URL's range: those of its history, and those that it makes meanwhile.
 * @param {Answer<unknown>} charts must have come before the history is searched, which would slow them
 * @returns {{ findings: Finding[], note: Content }} */
export function agentFindings(charts) {
  const { from, to, live, query: time } = range();
  /** @type {Answer<Findings>} */
  const recent = ask("findings");
  const searches = to - from <= SEARCHED_AT_ONCE || parameter("search") === "all";
  /** @type {Answer<Findings> | undefined} */
  const past = searches && (charts.data ?? charts.problem) ? ask(`why?${time}`, { every: live ? 600_000 : Number.POSITIVE_INFINITY, slow: true }) : undefined;
  const latest = (recent.data?.findings ?? []).map((f) => ({ ...f, ongoing: f.ongoing && recent.fresh }));
  /** @param {Finding} f */
  const isRepeat = (f) =>
    latest.some(
      (l) =>
        l.kind === f.kind && l.container === f.container && Date.parse(l.start) <= Date.parse(f.end) + 5000 && Date.parse(f.start) <= Date.parse(l.end) + 5000,
    );
  const earlier = (past?.data?.findings ?? []).filter((f) => !isRepeat(f)).map((f) => ({ ...f, ongoing: false }));
  const findings = [...latest, ...earlier].filter((f) => Date.parse(f.end) >= from * 1000 && (live || Date.parse(f.start) <= to * 1000));

  let note = null;
  if (searches && !past) note = pending({});
  else if (!past)
    note = h("p", { class: "note" }, "Only the last 15 minutes have been searched. ", h("a", { href: here({ search: "all" }) }, "Search all of this time"));
  else if (past.status === 404 ? !recent.data : !past.data) note = pending(past.status === 404 ? recent : past);
  else if (live && recent.problem && recent.status !== 404) note = h("p", { class: "note problem" }, `What is wrong now is not known. ${recent.problem}`);
  else if (!live && findings.length === 0 && !past.data?.since) note = h("p", { class: "note" }, "Nothing is known of this time.");
  else if (past.data?.notes?.length) note = h("p", { class: "note" }, findings.length ? "" : `${ALL_CLEAR} `, past.data.notes.join(" "));
  return { findings, note };
}

/** Returns a hub's findings.
 * @param {Record<string, string>} parameters @param {boolean} isHeard is false if they are of a node that may have stopped reporting */
export function hubFindings(parameters, isHeard = true) {
  /** @type {Answer<Findings>} */
  const answer = ask(`findings?${query(parameters)}`, { keep: `findings ${place()}` });
  const { findings = [], total = 0 } = answer.data ?? {};
  let note = null;
  if (!answer.data || answer.problem) note = pending(answer);
  else if (!isHeard) note = h("p", { class: "note" }, "What is wrong on the node now is not known.");
  else if (total > findings.length) note = h("p", { class: "note" }, `These are ${findings.length} of ${total}. Filter them to see others.`);
  return { findings: findings.map((f) => ({ ...f, ongoing: f.ongoing && answer.fresh && isHeard })), note };
}

/** @param {Finding} f */
function entry(f) {
  const time = facts.server === "agent" && !f.ongoing ? around(f.start, f.end) : {};
  /** @param {string} id @param {string} name */
  const container = (id, name) => h("a", { href: link("container", { id, node: f.node, ...time }) }, whole(name));
  const when = f.ongoing ? `since ${clock(f.start)}` : clock(f.start) === clock(f.end) ? clock(f.end) : `${clock(f.start)} to ${clock(f.end)}`;
  const culprits = (f.culprits ?? []).map((id, i) => [i ? ", " : "Caused by ", container(id, f.culprit_names?.[i] ?? id)]);
  return h(
    "li",
    { key: [f.node, f.kind, f.container, f.start].join(), class: f.ongoing ? "ongoing" : "" },
    h(
      "div",
      null,
      badge(KINDS[f.kind] ?? f.kind, f.ongoing || f.kind === "oom_kill" ? "bad" : ""),
      f.container ? container(f.container, f.name ?? f.container) : h("span", null, "The whole node"),
      f.node && h("span", null, "on ", h("a", { href: link("node", { node: f.node }) }, whole(f.node))),
      h("small", null, facts.server === "agent" ? h("a", { href: here(around(f.start, f.end)) }, when) : when),
    ),
    h("p", null, f.text),
    culprits.length > 0 && h("p", null, culprits),
  );
}

/** Lists what still goes on first, and then the latest.
 * @param {{ findings: Finding[], note: Content }} found @param {{ title?: string, all?: boolean, tools?: Content }} options */
export function findingSection({ findings, note }, { title = "Findings", all = parameter("findings") === "all", tools } = {}) {
  const ordered = findings.toSorted((a, b) => Number(b.ongoing) - Number(a.ongoing) || Date.parse(b.start) - Date.parse(a.start));
  const shown = all ? ordered : ordered.slice(0, SHOWN_AT_FIRST);
  const ongoing = findings.filter((f) => f.ongoing).length;
  return h(
    "section",
    { id: "findings" },
    h(
      "div",
      { class: "heading" },
      h("h2", null, title, " ", findings.length > 0 && h("small", null, ongoing ? `${ongoing} now, ${findings.length - ongoing} earlier` : findings.length)),
      tools,
    ),
    shown.length > 0 ? h("ul", { class: "findings" }, shown.map(entry)) : !note && h("p", { class: "note good" }, ALL_CLEAR),
    shown.length < findings.length && h("a", { class: "button more", href: here({ findings: "all" }) }, `Show all ${findings.length}`),
    note,
  );
}
