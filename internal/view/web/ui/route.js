// The view is wholly in the URL's fragment, so that every view can be pasted and reloaded.

/** @typedef {Record<string, string | undefined>} Parameters */

const current = () => new URLSearchParams(location.hash.slice(1));

/** @param {string} name */
export const parameter = (name) => current().get(name) ?? "";

/** Returns a query with those of the parameters that have a value.
 * @param {Parameters} parameters */
export function query(parameters) {
  return new URLSearchParams(Object.entries(parameters).flatMap(([name, value]) => (value ? [[name, value]] : []))).toString();
}

/** Returns the link to this view with some parameters changed.
 * @param {Parameters} changes */
export const here = (changes) => `#${query({ ...Object.fromEntries(current()), ...changes })}`;

/** Returns the link to another view, of the same time.
 * @param {string} view @param {Parameters} parameters */
export const link = (view, parameters = {}) => `#${query({ view, since: parameter("since"), until: parameter("until"), ...parameters })}`;

/** Changes parameters without a step in the browser's history, as typing does.
 * @param {Parameters} changes */
export const replace = (changes) => location.replace(here(changes));

/** Names the view and its subject, but not how that is sorted, filtered or zoomed. */
export const place = () => ["view", "id", "node", "queue"].map(parameter).join("\n");
