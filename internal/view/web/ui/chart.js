// Charts over time, drawn by uPlot. The legend is the page's own, so that it has links and can be read aloud.

import { clock, format } from "./format.js";
import { whole } from "./list.js";
import { Component, createRef, h } from "./preact.js";
import uPlot from "./uplot.js";

/** @import { Finding, Values } from "./types.js" */

/** @typedef {{ name: string, values: Values, colour: string, shape: "area" | "line" | "dashed", href?: string }} Series  Areas are stacked, the first lowest. */

/** @typedef {{ title: string, unit: string, times: number[], series: Series[], findings: Finding[], range?: [number, number], onZoom?: (from: number, to: number) => void }} Properties */

const HEIGHT = 190;
/** A limit that is more than this many times the use is only in the legend, or it would flatten the rest. */
const FARTHEST_LIMIT = 12;

/** @param {string} name of a variable in page.css */
const colourOf = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** @param {Values} values */
const highest = (values) => Math.max(0, ...values.map(Number));

/** @type {typeof Component<Properties, { cursor: number | null }>} */
const Base = Component;

export class Chart extends Base {
  /** @type {import("./preact.js").RefObject<HTMLDivElement | null>} */
  box = createRef();
  /** @type {uPlot | undefined} */
  plot;
  /** What the plot was made for. If that changes, it is made anew. */
  madeFor = "";
  /** @type {Properties | undefined} */
  drawn;
  resizes = new ResizeObserver(() => this.plot?.setSize({ width: this.box.current?.clientWidth ?? 0, height: HEIGHT }));

  componentDidMount() {
    if (this.box.current) this.resizes.observe(this.box.current);
    this.componentDidUpdate();
  }

  componentDidUpdate() {
    // A move of the cursor changes only the legend, and new data must not end a drag.
    if (this.drawn === this.props || this.plot?.select.width) return;
    this.drawn = this.props;
    const madeFor = JSON.stringify([this.props.series.map((s) => [s.colour, s.shape]), colourOf("text")]);
    if (this.plot && madeFor === this.madeFor) {
      this.plot.setData(this.data());
    } else if (this.box.current) {
      this.plot?.destroy();
      [this.plot, this.madeFor] = [new uPlot(this.options(this.box.current.clientWidth), this.data(), this.box.current), madeFor];
    }
  }

  componentWillUnmount() {
    this.resizes.disconnect();
    this.plot?.destroy();
  }

  /** The highest area comes first, so that each lower one is drawn over it.
   * @returns {uPlot.AlignedData} */
  data() {
    const { times, series } = this.props;
    const below = times.map(() => 0);
    const stacked = series.map((s) =>
      s.values.map((v, i) => {
        if (s.shape !== "area" || v === null) return v;
        below[i] += v;
        return below[i];
      }),
    );
    return [times, ...this.drawingOrder().map((i) => stacked[i])];
  }

  drawingOrder() {
    const indexes = [...this.props.series.keys()];
    return [...indexes.filter((i) => this.props.series[i].shape === "area").reverse(), ...indexes.filter((i) => this.props.series[i].shape !== "area")];
  }

  top() {
    const { times, series, unit } = this.props;
    const stack = times.map((_, i) => series.reduce((sum, s) => sum + (s.shape === "area" ? (s.values[i] ?? 0) : 0), 0));
    const use = Math.max(highest(stack), ...series.filter((s) => s.shape === "line").map((s) => highest(s.values)));
    const limits = series.filter((s) => s.shape === "dashed").map((s) => highest(s.values));
    const least = { cores: 0.04, percent: 5 }[unit] ?? 4096;
    return 1.08 * Math.max(least, use, ...limits.filter((limit) => limit <= FARTHEST_LIMIT * use));
  }

  /** @param {number} width @returns {uPlot.Options} */
  options(width) {
    const { unit, series } = this.props;
    const axis = { stroke: colourOf("faint"), font: "11px system-ui, sans-serif", grid: { stroke: colourOf("rule"), width: 1 }, ticks: { show: false } };
    const incrs = unit.startsWith("bytes") ? Array.from({ length: 56 }, (_, power) => 2 ** power) : undefined;
    /** @param {number} time @param {number} step */
    const tick = (time, step) => {
      const [day, hour] = new Date(time * 1000).toLocaleString("sv").split(" ");
      return step >= 86400 || hour === "00:00:00" ? day.slice(5) : hour.slice(0, step < 60 ? 8 : 5);
    };
    return {
      width,
      height: HEIGHT,
      padding: [12, 22, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: Boolean(this.props.onZoom), y: false, setScale: false }, sync: { key: "page" } },
      scales: { x: { range: (_, first, last) => this.props.range ?? [first, Math.max(last, first + 10)] }, y: { range: () => [0, this.top()] } },
      axes: [
        { ...axis, size: 30, gap: 10, space: 70, values: (_plot, times, _axis, _space, step) => times.map((time) => tick(time, step)) },
        { ...axis, size: unit === "bytes/s" ? 76 : 62, space: 34, ...(incrs && { incrs }), values: (_, values) => values.map((v) => format(v, unit)) },
      ],
      series: [{}, ...this.drawingOrder().map((i) => styleOf(series[i]))],
      hooks: {
        draw: [(plot) => this.markFindings(plot)],
        setCursor: [(plot) => this.setState({ cursor: plot.cursor.idx ?? null })],
        setSelect: [(plot) => this.zoom(plot)],
      },
    };
  }

  /** @param {uPlot} plot */
  zoom(plot) {
    const { left, width } = plot.select;
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    if (width > 4 && plot.cursor.event) this.props.onZoom?.(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
  }

  /** @param {uPlot} plot */
  markFindings({ ctx, bbox, valToPos }) {
    ctx.save();
    ctx.fillStyle = colourOf("full");
    for (const f of this.props.findings) {
      const [from, to] = [f.start, f.end].map((time) => valToPos(Date.parse(time) / 1000, "x", true));
      const left = Math.max(from, bbox.left);
      const width = Math.min(to, bbox.left + bbox.width) - left;
      if (width >= 0) ctx.fillRect(left - devicePixelRatio, bbox.top + bbox.height, width + 3 * devicePixelRatio, 5 * devicePixelRatio);
    }
    ctx.restore();
  }

  render() {
    const { title, unit, times, series, findings } = this.props;
    const at = this.state.cursor ?? null;
    const entries = series.map((s) => {
      const [label, value] = at === null ? summaryOf(s) : ["", s.values[at] ?? null];
      return h(
        "li",
        null,
        h("i", { class: s.shape, style: { color: `var(--${s.colour})` } }),
        s.href ? h("a", { href: s.href }, whole(s.name)) : h("span", null, s.name),
        h("b", null, h("small", null, label), value === null ? "no figure" : format(value, unit)),
      );
    });
    const marks = findings.length > 0 && h("li", null, h("i", { class: "mark" }), h("span", null, "Findings"), h("b", null, findings.length));
    return h(
      "figure",
      null,
      h("figcaption", null, h("h3", null, title), at !== null && at in times && h("small", null, `at ${clock(times[at] * 1000)}`)),
      h("div", { ref: this.box, class: "plot", role: "img", "aria-label": `${title} over time. The list below sums it up.` }),
      h("ul", { class: "legend" }, entries, marks),
    );
  }
}

/** Returns what the legend says of the whole range.
 * @param {Series} s @returns {[string, number | null]} */
function summaryOf(s) {
  const known = s.values.filter((v) => v !== null);
  if (known.length === 0 || s.shape === "dashed") return ["", known.at(-1) ?? null];
  return s.shape === "area" ? ["mean ", known.reduce((sum, v) => sum + v) / known.length] : ["peak ", highest(known)];
}

/** @param {Series} s @returns {uPlot.Series} */
function styleOf(s) {
  const colour = colourOf(s.colour);
  /** A value with none beside it would not show as a line.
   * @type {uPlot.Series.Points.Filter} */
  const alone = (plot, index) => {
    const values = plot.data[index];
    return [...values.keys()].filter((i) => values[i] != null && values[i - 1] == null && values[i + 1] == null);
  };
  return {
    stroke: colour,
    width: s.shape === "area" ? 1 : 1.5,
    fill: s.shape === "area" ? colour : undefined,
    dash: s.shape === "dashed" ? [6, 4] : undefined,
    points: { show: false, filter: alone, size: 4, fill: colour },
  };
}
