// The range of time that a view shows, and the control that chooses it.

import { h } from "./preact.js";
import { here, parameter, query } from "./route.js";

/** @type {Record<string, number>} */
const PRESETS = { "15m": 900, "1h": 3600, "6h": 6 * 3600, "24h": 86400, "7d": 7 * 86400 };
const USUAL = "1h";
const LEAST_SECONDS = 10;

/** @param {number} seconds */
const stamp = (seconds) => new Date(Math.round(seconds) * 1000).toISOString().replace(".000", "");

/** Returns the URL's range in Unix seconds. It is live if it ends now, and moves on. */
export function range() {
  const [since, until] = [Date.parse(parameter("since")) / 1000, Date.parse(parameter("until")) / 1000];
  if (since < until) return { from: since, to: until, live: false, preset: "", query: query({ since: stamp(since), until: stamp(until) }) };
  const preset = Object.hasOwn(PRESETS, parameter("since")) ? parameter("since") : USUAL;
  const now = Date.now() / 1000;
  return { from: now - PRESETS[preset], to: now, live: true, preset, query: `since=${preset}` };
}

/** Returns the parameters of a fixed range.
 * @param {number} from @param {number} to */
export const between = (from, to) => ({ since: stamp(from), until: stamp(Math.max(to, from + LEAST_SECONDS)) });

/** Returns those of a range that shows something with some time around it.
 * @param {string} start @param {string} end */
export function around(start, end) {
  const [from, to] = [start, end].map((time) => Date.parse(time) / 1000);
  const margin = Math.max(60, (to - from) / 4);
  return between(from - margin, to + margin);
}

/** @param {number} from @param {number} to */
export const zoom = (from, to) => location.assign(here(between(from, to)));

export function rangeControl() {
  const { from, to, live, preset } = range();
  /** @param {SubmitEvent} event */
  const onSubmit = (event) => {
    event.preventDefault();
    const form = new FormData(/** @type {HTMLFormElement} */ (event.target));
    const [first, second] = ["from", "to"].map((name) => Date.parse(String(form.get(name))) / 1000);
    zoom(Math.min(first, second), Math.max(first, second));
  };
  /** @param {string} label @param {string} name @param {number} time */
  const input = (label, name, time) => {
    // A live range fills the field only once, or a refresh would undo the typing.
    /** @param {HTMLInputElement | null} element */
    const ref = (element) => {
      if (element && !element.defaultValue) element.defaultValue = new Date(time * 1000).toLocaleString("sv").replace(" ", "T");
    };
    return h("label", null, `${label} `, h("input", { type: "datetime-local", step: 1, name, required: true, ref }));
  };
  const half = (to - from) / 2;
  return h(
    "nav",
    { class: "range", "aria-label": "Time" },
    Object.keys(PRESETS).map((name) =>
      h("a", { class: "button", href: here({ since: name, until: "" }), "aria-current": name === preset ? "true" : undefined }, name),
    ),
    h("a", { class: "button", href: here(between(from - half, to - half)) }, "Earlier"),
    live
      ? h("a", { class: "button", href: here(between(from, to)) }, "Pin this time")
      : h("a", { class: "button", href: here(between(from - half, to + half)) }, "Zoom out"),
    h(
      "details",
      { key: range().query, open: !live },
      h("summary", { class: "button" }, "From, to"),
      h("form", { onSubmit }, input("From", "from", from), input("to", "to", to), h("button", { class: "button" }, "Show")),
    ),
  );
}
