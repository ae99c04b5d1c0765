// The status page of an agent or a hub. Text from the server enters the
// document only as text nodes and attributes, never as markup.

const MIN_PERIOD = 2000; // milliseconds between refreshes
const BYTES_PER_MS = 500; // a large answer is asked for less often: 5 MB every 10 s
const TIMEOUT = 10000;
const PAGE = 100; // rows shown at first, and added by each "Show more"
const MAX_ROWS = 10000;
const TROUBLE = 20; // percentage of throttling or pressure that takes a colour
const HISTORY = 40; // points of a sparkline

const byId = id => document.getElementById(id);
const catalogue = JSON.parse(byId("catalogue").textContent);

function element(tag, properties, ...children) {
  const e = Object.assign(document.createElement(tag), properties);
  e.append(...children);
  return e;
}

// Figures. A subject is anything with "metrics" and "unavailable".

const numberOf = (subject, key) => subject.metrics?.[key] ?? null;

// For each sum over containers, the figure that counts its missing members.
const MISSING = {
  cpu_per_core_percent: "cpu_missing", cpu_vcores: "cpu_missing", memory_footprint_bytes: "memory_missing",
  allocated_vcores: "allocation_missing", allocated_memory_bytes: "allocation_missing",
};
const isPartial = (subject, key) => numberOf(subject, MISSING[key]) > 0 || subject.stale_nodes > 0 && key in MISSING;

function fixed(n, decimals) {
  const step = 10 ** -decimals;
  return n > 0 && n <= step / 2 ? "<" + step.toFixed(decimals) : n.toFixed(decimals);
}

function format(n, unit) {
  if (n === null) return "–";
  switch (unit) {
    case "percent": return fixed(n, 1) + "%";
    case "cores": case "vcores": return fixed(n, 2);
    case "bytes": {
      const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
      for (; n >= 1023.5 && units.length > 1; n /= 1024) units.shift();
      return fixed(n, units[0] === "B" || n >= 99.95 ? 0 : 1) + " " + units[0];
    }
  }
  return n.toLocaleString("en");
}

function bar(percent) {
  const fill = element("i");
  fill.style.width = Math.min(100, percent) + "%";
  return element("span", { className: "bar " + (percent >= 90 ? "full" : percent >= 70 ? "high" : "") }, fill);
}

// A sparkline spreads the points that there are over its width. It reaches its
// top at 100, or at its highest point if that is more. A null leaves a gap.
function sparkline(points) {
  const ns = "http://www.w3.org/2000/svg";
  const top = Math.max(100, ...points);
  const steps = points.map((p, i) => p === null ? "" :
    `${(points[i - 1] ?? null) === null ? "M" : "L"}${i * 96 / (points.length - 1 || 1)} ${17 - 16 * p / top}h0`);
  const svg = document.createElementNS(ns, "svg");
  svg.setAttribute("viewBox", "0 0 96 18");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(ns, "path")).setAttribute("d", steps.join(""));
  return svg;
}

const extend = (points, n) => [...points ?? [], n].slice(-HISTORY);

// Columns. Each has a value to sort by, and makes the cell of a row.

function textColumn(title, value, className = "text") {
  return { title, value, className, cell: row => element("td", { className, title: value(row) }, value(row) || "–") };
}

function nameColumn(title, value, { hint = value, flag = () => "" } = {}) {
  return {
    ...textColumn(title, value, "name"), key: "name",
    cell(row) {
      // A long name is cut in the middle: a YARN id or a pod's container is known by its end.
      const characters = [...value(row)];
      const end = characters.length > 20 ? characters.splice(-9) : [];
      return element("td", { className: "name", title: hint(row) },
        element("div", {}, element("span", {}, characters.join("")), end.join(""), element("small", {}, flag(row))));
    },
  };
}

function figureColumn(title, key, { unit, help }, className = "") {
  return {
    title, key, help, className, numeric: true,
    value: row => numberOf(row, key),
    cell(row) {
      const n = numberOf(row, key);
      if (n === null) return element("td", { className: "absent", title: row.unavailable?.[key] ?? "unavailable" }, "–");
      const troubled = /throttled|pressure/.test(key) && n >= TROUBLE;
      return element("td", { className: troubled ? "trouble" : "" }, className === "load" ? bar(n) : "", format(n, unit), isPartial(row, key) ? "+" : "");
    },
  };
}

const figuresOf = set => (title, key, className) => figureColumn(title, key, catalogue[set][key], className);
const containerFigure = figuresOf("container");
const nodeFigure = figuresOf("node");
const usageFigure = figuresOf("usage");

// A Table keeps its order, its length and the history of its rows between refreshes.
class Table {
  rows = [];
  total = 0;
  history = new Map();

  // The rows are first sorted by, and have a sparkline of, the figure "trend".
  // A hub has too many rows to send, and so sorts and filters them for us.
  constructor({ title, columns, trend, id, route = null, page = PAGE }) {
    Object.assign(this, { columns, trend, id, route, limit: page });
    this.order = columns.find(c => c.key === trend);
    this.descending = true;
    columns.splice(columns.indexOf(this.order) + 1, 0, {
      title: "Trend", className: "trend",
      cell: row => element("td", {}, row.stale ? "" : sparkline(this.history.get(id(row)))),
    });
    for (const c of columns) {
      c.heading = element("th", { className: c.className, title: c.help ?? "", scope: "col" },
        (route ? c.key : c.value) ? element("button", { onclick: () => this.sortBy(c) }, c.title) : c.title);
    }
    this.count = element("small");
    this.body = element("tbody");
    this.more = element("button", { className: "more", onclick: () => { this.limit = Math.min(this.limit + PAGE, MAX_ROWS); changed(); } }, "Show more");
    byId("tables").append(element("section", { id: title.toLowerCase() },
      element("h2", {}, title, this.count),
      element("div", { className: "scroll" },
        element("table", {}, element("thead", {}, element("tr", {}, ...columns.map(c => c.heading))), this.body)),
      this.more));
  }

  sortBy(column) {
    this.descending = column === this.order ? !this.descending : Boolean(column.numeric);
    this.order = column;
    changed();
  }

  async fetch() {
    const query = new URLSearchParams({ sort: (this.descending ? "-" : "") + this.order.key, limit: this.limit });
    if (byId("filter").value) query.set("q", byId("filter").value);
    const answer = await get(`api/v1/${this.route}?${query}`);
    this.set(answer[this.route], answer.total);
  }

  set(rows, total = rows.length) {
    Object.assign(this, { rows, total });
    this.history = new Map(rows.map(row => [this.id(row), extend(this.history.get(this.id(row)), numberOf(row, this.trend))]));
  }

  // What is unavailable comes last in either direction.
  compare = (a, b) => {
    const [x, y] = [a, b].map(this.order.value);
    const [noX, noY] = [x, y].map(v => v === null || v === "");
    if (noX || noY) return noX - noY;
    return (this.descending ? -1 : 1) * (x < y ? -1 : x > y ? 1 : 0);
  };

  draw(live) {
    const wanted = byId("filter").value.toLowerCase();
    const texts = [this.id, ...this.columns.filter(c => c.value && !c.numeric).map(c => c.value)];
    const rows = this.route ? this.rows : this.rows.filter(row => texts.some(text => text(row).toLowerCase().includes(wanted))).sort(this.compare);
    const total = rows.length + this.total - this.rows.length;
    const shown = rows.slice(0, this.limit).map(row => live ? row : withoutFigures(row));
    this.body.replaceChildren(...shown.map(row => element("tr", {}, ...this.columns.map(c => c.cell(row)))));
    for (const c of this.columns) c.heading.ariaSort = c !== this.order ? null : this.descending ? "descending" : "ascending";
    this.count.textContent = shown.length < total ? `${shown.length} of ${format(total)}` : total ? format(total) : wanted ? "none match" : "none";
    this.more.hidden = shown.length >= Math.min(total, MAX_ROWS);
  }
}

const withoutFigures = subject => ({
  ...subject, metrics: {}, stale: true, conflict: false,
  unavailable: Object.fromEntries(Object.keys(subject.metrics ?? {}).map(key => [key, "stale"])),
});

function tile(title, value, note, percent = null, points = null) {
  if (value === "–") [note, points] = ["unavailable", null];
  return element("div", { className: "tile" },
    element("small", {}, title), element("b", {}, value), points ? sparkline(points) : "",
    percent === null ? "" : bar(percent), element("small", {}, note));
}

// The two servers. Each loads its data, returns the data's time, and draws it either
// live or without figures.

function containerName(c) {
  if (["process", "cgroup", "yarn"].includes(c.runtime)) return c.id;
  if (c.runtime === "kubernetes" && c.app && c.name) return `${c.app}/${c.name}`;
  return c.name || (/^[0-9a-f]{64}$/.test(c.id) ? c.id.slice(0, 12) : c.id);
}

class Agent {
  node = {};
  table = new Table({
    title: "Containers", trend: "cpu_per_core_percent", id: c => c.id,
    columns: [
      nameColumn("Container", containerName, { hint: c => [...new Set([containerName(c), c.id, c.app])].join("\n").trim() }),
      textColumn("Runtime", c => c.runtime),
      textColumn("Queue", c => c.queue ?? ""),
      containerFigure("CPU per core", "cpu_per_core_percent"),
      containerFigure("CPU of node", "cpu_total_cores_percent", "load"),
      containerFigure("CPU of YARN", "cpu_yarn_capped_percent"),
      containerFigure("Throttled", "cpu_throttled_percent"),
      containerFigure("CPU pressure", "cpu_pressure_percent"),
      containerFigure("Memory", "memory_footprint_bytes"),
      containerFigure("Memory of limit", "memory_limit_percent", "load"),
    ],
  });

  async load(first) {
    const snapshot = first ?? await get("api/v1/snapshot");
    if (snapshot.node.unavailable.containers === "stale") throw new Error("the agent has stopped sampling");
    byId("subject").textContent = snapshot.node.name;
    document.title = `${snapshot.node.name} · jiffymon`;
    this.node = snapshot.node;
    this.cpu = extend(this.cpu, numberOf(this.node, "cpu_total_cores_percent"));
    this.memory = extend(this.memory, numberOf(this.node, "memory_used_percent"));
    this.table.set(snapshot.containers);
    return snapshot.time;
  }

  draw(live) {
    const n = key => live ? numberOf(this.node, key) : null;
    const f = key => format(n(key), catalogue.node[key].unit);
    const sum = (key, missing) => f(key) + (n(key) !== null && n(missing) > 0 ? "+" : "");
    byId("tiles").replaceChildren(
      tile("CPU", f("cpu_total_cores_percent"), `of ${format(n("cpu_logical_cores"))} logical cores`, n("cpu_total_cores_percent"), this.cpu),
      tile("Memory", f("memory_used_percent"), `${f("memory_used_bytes")} of ${f("memory_total_bytes")}`, n("memory_used_percent"), this.memory),
      tile("CPU pressure", f("cpu_pressure_percent"), `memory ${f("memory_pressure_percent")}, I/O ${f("io_pressure_percent")}`, n("cpu_pressure_percent")),
      tile("Containers", f("containers"),
        `using ${sum("containers_cpu_total_cores_percent", "containers_cpu_missing")} of the CPU and ${sum("containers_memory_bytes", "containers_memory_missing")}`));
    this.table.draw(live);
  }
}

class Hub {
  coverage = {};
  queues = []; // the topmost, which include the others
  queueCount = 0;
  nodes = new Table({
    title: "Nodes", route: "nodes", page: 15, trend: "cpu_total_cores_percent", id: n => n.name,
    columns: [
      nameColumn("Node", n => n.name, { flag: n => n.stale ? "stale" : n.conflict ? "two agents" : "" }),
      nodeFigure("Containers", "containers"),
      nodeFigure("Vcores total", "vcores"),
      nodeFigure("CPU of node", "cpu_total_cores_percent", "load"),
      nodeFigure("CPU pressure", "cpu_pressure_percent"),
      nodeFigure("Memory of total", "memory_used_percent", "load"),
      nodeFigure("Memory total", "memory_total_bytes"),
      nodeFigure("Memory pressure", "memory_pressure_percent"),
      nodeFigure("I/O pressure", "io_pressure_percent"),
    ],
  });
  apps = new Table({
    title: "Applications", route: "apps", page: 15, trend: "cpu_per_core_percent",
    id: a => JSON.stringify([a.runtime, a.queue, a.id]),
    columns: [
      nameColumn("Application", a => a.name ? `${a.id} ${a.name}` : a.id),
      textColumn("Queue", a => a.queue),
      textColumn("User", a => a.user),
      usageFigure("Containers", "containers"),
      usageFigure("CPU per core", "cpu_per_core_percent"),
      usageFigure("Vcores reserved", "allocated_vcores"),
      usageFigure("CPU of reserved", "cpu_allocation_percent", "load"),
      usageFigure("Memory", "memory_footprint_bytes"),
      usageFigure("Memory of reserved", "memory_allocation_percent", "load"),
    ],
  });

  constructor() {
    byId("subject").textContent = "hub";
    byId("api").href = "api/v1/nodes";
    document.title = "hub · jiffymon";
  }

  async load() {
    const [answer] = await Promise.all([get(`api/v1/queues?parent=&limit=${MAX_ROWS}`), this.nodes.fetch(), this.apps.fetch()]);
    [this.coverage, this.queues, this.queueCount] = [answer.coverage, answer.queues, answer.total];
    return answer.time;
  }

  draw(live) {
    const sum = key => {
      const known = this.queues.map(q => numberOf(q, key)).filter(n => n !== null);
      if (!live || !known.length && this.queues.length) return "–";
      const partial = known.length < this.queueCount || this.queues.some(q => isPartial(q, key));
      return format(known.reduce((a, b) => a + b, 0), catalogue.usage[key].unit) + (partial ? "+" : "");
    };
    const count = key => format(live ? this.coverage[key] : null);
    byId("tiles").replaceChildren(
      tile("Nodes", count("nodes"), this.coverage.stale_nodes ? `${count("stale_nodes")} stale, and left out of the sums` : "none is stale"),
      tile("Containers", sum("containers"), this.coverage.apps_omitted ? `without those of ${count("apps_omitted")} applications` : "that belong to applications"),
      tile("Vcores used", sum("cpu_vcores"), `${sum("allocated_vcores")} reserved`),
      tile("Memory used", sum("memory_footprint_bytes"), `${sum("allocated_memory_bytes")} reserved`));
    this.nodes.draw(live);
    this.apps.draw(live);
  }
}

// The refresh loop.

let server = null; // an Agent or a Hub, once one has answered
let liveUntil = 0; // when the figures turn too old to be shown
let received = 0; // bytes of the current refresh
let timer = 0;
let loading = false;
let again = false; // a refresh was asked for during another

async function get(path) {
  let response, text;
  try {
    response = await fetch(new URL(path, location.origin + location.pathname), { cache: "no-store", signal: AbortSignal.timeout(TIMEOUT) });
    text = await response.text();
  } catch (error) {
    throw new Error(error.name === "TimeoutError" ? "the server does not answer" : "the server cannot be reached");
  }
  if (!response.ok) throw Object.assign(new Error(`${path.split("?")[0]} answers with status ${response.status}`), { status: response.status });
  received += text.length;
  return JSON.parse(text);
}

async function load() {
  if (server) return server.load();
  const snapshot = await get("api/v1/snapshot").catch(error => {
    if (error.status !== 404) throw error;
  });
  server = snapshot ? new Agent() : new Hub();
  return server.load(snapshot);
}

function draw() {
  const live = Date.now() < liveUntil;
  byId("status").className = live ? "live" : "";
  if (!live && server) byId("status").textContent = "not live";
  server?.draw(live);
}

// changed is called when the order, the filter or the length changes.
function changed() {
  draw();
  if (server instanceof Hub) refresh();
}

async function refresh() {
  clearTimeout(timer);
  again = loading;
  if (loading || document.hidden) return;
  [loading, received] = [true, 0];
  let period = MIN_PERIOD;
  try {
    const time = await load();
    period = Math.max(MIN_PERIOD, received / BYTES_PER_MS);
    liveUntil = Date.now() + period + TIMEOUT;
    byId("status").textContent = `as of ${new Date(time).toLocaleTimeString()}, every ${Math.round(period / 1000)} s`;
    byId("alert").hidden = true;
  } catch (error) {
    liveUntil = 0;
    Object.assign(byId("alert"), { hidden: false, textContent: `No live figures: ${error.message}. Trying again.` });
  }
  loading = false;
  timer = setTimeout(refresh, again ? 0 : period);
  draw();
}

// A hidden page asks for nothing, and a sleeping computer runs no timers, so
// figures also expire by the clock.
setInterval(() => { if (byId("status").className === "live" && Date.now() >= liveUntil) draw(); }, 1000);
document.addEventListener("visibilitychange", () => { draw(); refresh(); });
byId("filter").addEventListener("input", changed);
refresh();
