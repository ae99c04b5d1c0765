// The charts of a node and of a container, from the agent's history or else from what the page has seen.

import { Chart } from "./chart.js";
import { pending } from "./list.js";
import { h } from "./preact.js";
import { here, link, parameter, query } from "./route.js";
import { ask, facts } from "./server.js";
import { range, rangeControl, zoom } from "./time.js";

/** @import { Series } from "./chart.js" */
/** @import { Answer } from "./server.js" */
/** @import { Finding, Timeline, User } from "./types.js" */

/** Asks an agent for the timeline of a container, or with no id of the node.
 * @param {string} id @returns {Answer<Timeline>} */
export function askTimeline(id) {
  if (facts.server === "hub")
    return { fresh: false, status: 404, problem: "A hub keeps no history: the console of the node's agent has that, by default on its port 14712." };
  const { live, to, query: time } = range();
  /** @param {Timeline} t */
  const onArrival = (t) => {
    const [start, step] = [Date.parse(t.start ?? "") / 1000, t.step_seconds ?? 0];
    t.times = Array.from(Object.values(t.series)[0] ?? [], (_, i) => start + (i + 0.5) * step);
  };
  const every = live || to > Date.now() / 1000 ? 5000 : Number.POSITIVE_INFINITY;
  return ask(`timeline?${time}&${query({ container: id })}`, { every, slow: true, keep: `timeline ${id}`, onArrival });
}

/** @param {Timeline} t @param {[string, string, string, Series["shape"]][]} wanted the key, name, colour and shape of each @returns {Series[]} */
const seriesOf = (t, wanted) =>
  wanted.flatMap(([key, name, colour, shape]) => (t.series[key]?.some((v) => v !== null) ? [{ name, colour, shape, values: t.series[key] }] : []));

/** The colour of each user, which is the same in both charts and stays while the user does.
 * @type {Map<string, number>} */
const colours = new Map();

/** @param {string[]} names at most twelve */
function assignColours(names) {
  for (const name of colours.keys()) {
    if (!names.includes(name)) colours.delete(name);
  }
  for (const name of names.filter((n) => !colours.has(n))) {
    const taken = [...colours.values()];
    colours.set(name, colours.get(name) ?? names.findIndex((_, colour) => !taken.includes(colour)));
  }
}

/** @param {Timeline} t @param {"cpu" | "memory"} key @param {User[]} users @returns {Series[]} */
function stackOf(t, key, users) {
  const total = t.series[key];
  if (!total) return [];
  /** @type {Series[]} */
  const areas = users.map((u) => ({
    name: u.name,
    values: u.values,
    colour: `user${colours.get(u.name)}`,
    shape: "area",
    href: u.container ? link("container", { id: u.container, node: parameter("node") }) : here({ q: u.name }),
  }));
  const rest = total.map((all, i) => (all === null ? null : Math.max(0, all - users.reduce((sum, u) => sum + (u.values[i] ?? 0), 0))));
  return [
    ...areas,
    { name: "Everything else", values: rest, colour: "rest", shape: "area" },
    ...seriesOf(t, [[`${key}_limit`, "The node has", "faint", "dashed"]]),
  ];
}

/** @param {Timeline} t @param {"cpu" | "memory"} key */
const useOf = (t, key) =>
  seriesOf(t, [
    [key, "Used", "used", "area"],
    [`${key}_peak`, "Highest sample", "load", "line"],
    [`${key}_reserved`, "Reserved", "live", "dashed"],
    [`${key}_limit`, "Limit", "full", "dashed"],
  ]);

/** @param {Timeline} t @param {boolean} ofNode @returns {[string, string, Series[]][]} */
function chartsOf(t, ofNode) {
  assignColours([...(t.cpu_users ?? []), ...(t.memory_users ?? [])].map((u) => u.name));
  /** @param {[string, string][]} wanted */
  const lines = (wanted) => {
    const series = seriesOf(
      t,
      wanted.map(([key, name], i) => [key, name, `user${i}`, "line"]),
    );
    return series.some((s) => s.values.some(Boolean)) ? series : [];
  };
  const waits = lines([
    ["cpu_wait", "For CPU"],
    ["memory_wait", "For memory"],
    ["io_wait", "For I/O"],
    ["throttled", "Throttled periods"],
  ]);
  return [
    ["CPU, in cores", "cores", ofNode ? stackOf(t, "cpu", t.cpu_users ?? []) : useOf(t, "cpu")],
    ["Memory", "bytes", ofNode ? stackOf(t, "memory", t.memory_users ?? []) : useOf(t, "memory")],
    ["Time spent waiting", "percent", waits],
    [
      "Disk and network",
      "bytes/s",
      lines([
        ["read", "Read"],
        ["written", "Written"],
        ["received", "Received"],
        ["sent", "Sent"],
      ]),
    ],
    ["GPU, where one is 100%", "percent", lines([["gpu", "Used"]])],
  ];
}

/** @param {string} title @param {Answer<Timeline>} history @param {() => Timeline | undefined} seen @param {Finding[]} findings @param {boolean} ofNode */
export function chartSection(title, history, seen, findings, ofNode) {
  const lacksHistory = [401, 403, 404].includes(history.status ?? 0);
  const { from, to, live } = range();
  // An agent that has just started has written nothing yet.
  const timeline = lacksHistory || (live && history.data?.times.length === 0) ? seen() : history.data;
  const charts = (timeline ? chartsOf(timeline, ofNode) : []).map(([name, unit, series]) => {
    const zoomed = live || lacksHistory ? undefined : /** @type {[number, number]} */ ([from, to]);
    const properties = { title: name, unit, series, findings, times: timeline?.times ?? [], range: zoomed, onZoom: lacksHistory ? undefined : zoom };
    return series.length > 0 && h(Chart, { key: name, ...properties });
  });
  return h(
    "section",
    { id: "charts" },
    h("div", { class: "heading" }, h("h2", null, title), !lacksHistory && rangeControl()),
    lacksHistory && h("p", { class: "note" }, `${history.problem} These charts begin when you opened this page.`),
    !lacksHistory && (history.problem || !timeline) && pending(history),
    timeline && !charts.some(Boolean) && h("p", { class: "note" }, "Nothing was recorded in this time."),
    h("div", { class: "charts" }, charts),
  );
}
