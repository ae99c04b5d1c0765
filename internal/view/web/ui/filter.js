// The filter. Its rule is that of table.Filter, which the servers apply to their own lists.

import { containerName } from "./format.js";
import { h } from "./preact.js";
import { parameter, replace } from "./route.js";

/** @import { Container } from "./types.js" */

const LEAST_ID_PREFIX = 12;

/** Returns the containers that the URL's filter wants.
 * @param {Container[]} containers */
export function matching(containers) {
  const words = parameter("q").toLowerCase().match(/\S+/g) ?? [];
  return containers.filter((c) => {
    const names = [containerName(c), c.workload, c.queue, c.user, c.runtime, c.labels?.app_name, c.runtime === "yarn" ? c.app : ""];
    return words.every(
      (word) =>
        (word.length >= LEAST_ID_PREFIX && c.id.startsWith(word)) || word === c.app?.toLowerCase() || names.some((name) => name?.toLowerCase().includes(word)),
    );
  });
}

/** @param {string} noun */
export function filterBox(noun) {
  /** @param {Event} event */
  const onInput = (event) => replace({ q: /** @type {HTMLInputElement} */ (event.target).value, rows: "" });
  return h("input", {
    id: "filter",
    type: "search",
    placeholder: `Filter ${noun}`,
    "aria-label": `Filter ${noun}`,
    maxLength: 200,
    value: parameter("q"),
    onInput,
  });
}
