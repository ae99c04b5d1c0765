// Lists. Their order and length are in the URL. A narrow window has fewer columns, and never scrolls sideways.

import { format } from "./format.js";
import { h } from "./preact.js";
import { here, parameter } from "./route.js";

/** @import { Column, Content } from "./types.js" */

const PAGE = 50;
const MAX_ROWS = 1000;

export const rowLimit = () => Math.min(Number(parameter("rows")) || PAGE, MAX_ROWS);

/** Returns the URL's order, such as "-cpu_vcores", if the list can have it.
 * @template Row @param {Column<Row>[]} columns @param {string} usual */
export const orderOf = (columns, usual) => (columns.some((c) => c.key && c.key === parameter("sort").replace(/^-/, "")) ? parameter("sort") : usual);

/** In either direction, what is unavailable comes last.
 * @template Row @param {Row[]} rows @param {Column<Row>[]} columns @param {string} order */
export function sorted(rows, columns, order) {
  const column = columns.find((c) => c.key === order.replace(/^-/, ""));
  const sign = order.startsWith("-") ? -1 : 1;
  return rows
    .map((row) => ({ row, value: column?.value?.(row) ?? "" }))
    .sort((a, b) => Number(a.value === "") - Number(b.value === "") || sign * (a.value < b.value ? -1 : Number(a.value > b.value)))
    .map(({ row }) => row);
}

/** A name is shown whole, on as many lines as it needs, and best broken after a separator.
 * @param {string} name */
export const whole = (name) =>
  h(
    "bdi",
    null,
    name.split(/(?<=[/_.])/).map((part) => [part, h("wbr", null)]),
  );

/** @template Row @param {string} title @param {(row: Row) => string} name @param {(row: Row) => string} href @param {(row: Row) => Content} [below] @returns {Column<Row>} */
export const nameColumn = (title, name, href, below) => ({
  title,
  key: "name",
  rank: 0,
  value: name,
  cell: (row) => [h("a", { href: href(row) }, whole(name(row))), below && h("small", null, below(row))],
});

/** @param {string} text @param {string} tone */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** The last order of each list's rows.
 * @type {Map<string, { url: string, keys: string[] }>} */
const shown = new Map();

/** Keeps rows in their places while the keyboard is among them, or the pointer over them.
 * @template Row @param {string} id @param {Row[]} rows @param {(row: Row) => string} keyOf */
function steady(id, rows, keyOf) {
  const last = shown.get(id);
  let order = rows;
  if (last?.url === location.hash && document.querySelector(`#${id} tbody:is(:focus-within, :hover)`)) {
    const places = new Map(last.keys.map((key, place) => [key, place]));
    order = rows.toSorted((a, b) => (places.get(keyOf(a)) ?? rows.length) - (places.get(keyOf(b)) ?? rows.length));
  }
  shown.set(id, { url: location.hash, keys: order.slice(0, rowLimit()).map(keyOf) });
  return order.slice(0, rowLimit());
}

/** @template Row
 * @param {{ id: string, title: string, columns: Column<Row>[], rows: Row[], keyOf: (row: Row) => string, order?: string, total?: number, more?: boolean, tools?: Content, empty: string }} list
 * Without an order, the headings do not sort. */
export function list({ id, title, columns, rows, keyOf, order, total = rows.length, more, tools, empty }) {
  const visible = steady(id, rows, keyOf);
  /** @param {Column<Row>} c */
  const isOrder = (c) => Boolean(c.key) && c.key === order?.replace(/^-/, "");
  /** @param {Column<Row>} c */
  const classOf = (c) => `${c.numeric ? "number" : "text"} rank${isOrder(c) ? 0 : c.rank}`;
  /** @param {Column<Row>} c */
  const sortLink = (c) => here({ sort: (isOrder(c) ? !order?.startsWith("-") : c.numeric) ? `-${c.key}` : c.key });
  const headings = columns.map((c) =>
    h(
      "th",
      { class: classOf(c), scope: "col", "aria-sort": isOrder(c) ? (order?.startsWith("-") ? "descending" : "ascending") : undefined },
      order && c.key ? h("a", { href: sortLink(c) }, c.title) : c.title,
    ),
  );
  const body = visible.map((row) =>
    h(
      "tr",
      { key: keyOf(row) },
      columns.map((c) => h("td", { class: classOf(c) }, c.cell(row))),
    ),
  );
  const count = visible.length < total ? `${visible.length} of ${format(total, "number")}` : `${more ? "the latest " : ""}${format(total, "number")}`;
  const hasMore = (more || visible.length < total) && rowLimit() < MAX_ROWS;
  return h(
    "section",
    { id },
    h("div", { class: "heading" }, h("h2", null, title, " ", h("small", null, count)), tools, order && sortMenu(columns, order)),
    body.length
      ? h("table", null, h("thead", null, h("tr", null, headings)), h("tbody", null, body))
      : h("p", { class: "note" }, parameter("q").trim() ? "Nothing matches the filter." : empty),
    hasMore && h("a", { class: "button more", href: here({ rows: String(2 * rowLimit()) }) }, "Show more"),
  );
}

/** Lets a narrow window sort by, and so show, a column that it has no room for.
 * @template Row @param {Column<Row>[]} columns @param {string} order */
function sortMenu(columns, order) {
  /** @param {Event} event */
  const onChange = (event) => location.assign(here({ sort: /** @type {HTMLSelectElement} */ (event.target).value }));
  const options = columns.map(
    (c) => c.key && h("option", { value: c.numeric ? `-${c.key}` : c.key, selected: c.key === order.replace(/^-/, "") }, `By ${c.title}`),
  );
  return h("select", { class: "sort", "aria-label": "Sort by", onChange }, options);
}

/** Says why an answer has not come, or that it is on its way.
 * @param {{ problem?: string }} answer */
export const pending = (answer) => h("p", { class: answer.problem ? "note problem" : "note" }, answer.problem ?? "Loading…");
