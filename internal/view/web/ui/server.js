// Asking the server. A view says at each drawing what it needs, and gets what has come so
// far. Whatever is still needed is asked for again when it is due.

/** @import { Facts } from "./types.js" */

/** @type {Facts} */
export const facts = JSON.parse(document.getElementById("facts")?.textContent ?? "{}");

const TIMEOUT = 10_000;
const SLOW_TIMEOUT = 60_000;
// A large answer is asked for less often, and so is one that took the server long.
const BYTES_PER_MS = 500;
const IDLE_PER_BUSY = 20;

/** @template T
 * @typedef {{ data?: T, problem?: string, status?: number, fresh: boolean }} Answer */

/** @typedef {{ every?: number, slow?: boolean, waits?: boolean, keep?: string, onArrival?: (data: any) => void }} Options
 * every is in milliseconds. slow allows for work on stored data, and waits for a server that holds the request.
 * An answer with the same keep stands in until this one comes, so that a list stays while it is sorted anew. */

/** @typedef {{ options: Options, data?: unknown, problem?: string, status?: number, due: number, expires: number, request?: AbortController }} Resource */

/** @type {Map<string, Resource>} */
let resources = new Map();
/** @type {Map<string, Resource>} */
let previous = new Map();
let changed = () => {};
/** The first refusal of a credential. It stands for all guarded routes, or the browser would ask for a password at each.
 * @type {Failure | undefined} */
let refusal;

/** Calls draw, and then drops what that did not ask for.
 * @param {() => void} draw @param {() => void} onChange is called when an answer comes */
export function drawWith(draw, onChange) {
  [previous, resources, changed] = [resources, new Map(), onChange];
  draw();
  for (const [path, resource] of previous) {
    if (!resources.has(path)) resource.request?.abort();
  }
  fetchDue();
}

/** @template T @param {string} path below api/v1/ @param {Options} options @returns {Answer<T>} */
export function ask(path, options = {}) {
  const standIn = options.keep ? [...previous.values()].find((r) => r.options.keep === options.keep) : undefined;
  const resource = resources.get(path) ?? previous.get(path) ?? { options, data: standIn?.data, due: 0, expires: standIn?.expires ?? 0 };
  resources.set(path, resource);
  const { data, problem, status } = resource;
  return { data: /** @type {T | undefined} */ (data), problem, status, fresh: !problem && Date.now() < resource.expires };
}

/** Starts the requests that are due. A hidden page asks for nothing. */
export function fetchDue() {
  for (const [path, resource] of resources) {
    if (!resource.request && resource.due <= Date.now() && !document.hidden) void load(path, resource);
  }
}

/** @param {string} path @param {Resource} resource */
async function load(path, resource) {
  const { every = 2000, slow, waits, onArrival } = resource.options;
  const [began, request] = [Date.now(), new AbortController()];
  resource.request = request;
  let pause = Math.min(every, 5000);
  try {
    const text = await get(path, AbortSignal.any([request.signal, AbortSignal.timeout(slow ? SLOW_TIMEOUT : TIMEOUT)]));
    const data = parse(text);
    pause = Math.max(every, text.length / BYTES_PER_MS, slow && !waits ? IDLE_PER_BUSY * (Date.now() - began) : 0);
    onArrival?.(data);
    Object.assign(resource, { data, problem: undefined, status: undefined, expires: Date.now() + pause + TIMEOUT });
  } catch (error) {
    const { message, status } = /** @type {Failure} */ (error);
    Object.assign(resource, { problem: message, status });
    if (slow && !waits) pause = Math.max(pause, IDLE_PER_BUSY * (Date.now() - began));
    // Asking again at once would not help, and with a password the browser would ask for it each time.
    if (status === 401 || status === 403) pause = Number.POSITIVE_INFINITY;
  }
  Object.assign(resource, { request: undefined, due: Date.now() + pause });
  if (!request.signal.aborted) changed();
}

class Failure extends Error {
  /** @param {string} message @param {number} [status] */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const NOT_OURS = `Something other than the ${facts.server} answered, such as a proxy or a sign-in page. Reload the page.`;

/** @param {string} text */
function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Failure(NOT_OURS);
  }
}

/** @param {string} path @param {AbortSignal} signal */
async function get(path, signal) {
  if (refusal && path !== "snapshot") throw refusal;
  let response;
  let text;
  try {
    // The page's own URL may hold a password, which fetch refuses.
    response = await fetch(new URL(`api/v1/${path}`, location.origin + location.pathname), { cache: "no-store", signal });
    text = await response.text();
  } catch {
    throw new Failure(`The ${facts.server} ${signal.aborted ? "does not answer" : "cannot be reached"}.`);
  }
  if (response.ok) return text;
  const failure = new Failure(explain(response.status, text), response.status);
  if (response.status === 401) refusal = failure;
  throw failure;
}

/** @param {number} status @param {string} body */
function explain(status, body) {
  if (status === 401) return `This needs the ${facts.server}'s token. Reload the page, and give the token as the password, with any user name.`;
  let error;
  try {
    error = JSON.parse(body).error;
  } catch {
    if (status >= 502) return `A proxy cannot reach the ${facts.server}.`;
  }
  if (typeof error !== "string") return status === 404 ? `This ${facts.server} does not keep that.` : NOT_OURS;
  if (status === 403) return "This is served only on the node itself, or with a token. Start the agent with --api-token-file to read it from here.";
  return `${error[0].toUpperCase()}${error.slice(1)}.`;
}
