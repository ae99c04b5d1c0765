// Numbers, times and names as people read them.

/** @import { Container } from "./types.js" */

/** @param {number} n @param {number} decimals */
function fixed(n, decimals) {
  const step = 10 ** -decimals;
  if (n > 0 && n <= step / 2) return `<${step.toFixed(decimals)}`;
  return n.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

/** @param {number} n */
function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let size = n;
  for (; Math.abs(size) >= 1023.5 && units.length > 1; size /= 1024) units.shift();
  return `${fixed(size, units[0] === "B" || Math.abs(size) >= 99.95 ? 0 : 1)}\u00a0${units[0]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 59.95) return `${fixed(seconds, seconds < 10 && !Number.isInteger(seconds) ? 2 : 0)}\u00a0s`;
  if (seconds < 3600) return `${fixed(seconds / 60, seconds < 600 ? 1 : 0)}\u00a0min`;
  return seconds < 48 * 3600 ? `${fixed(seconds / 3600, 1)}\u00a0h` : `${fixed(seconds / 86400, 1)}\u00a0days`;
}

/** Leaves out the date if it is today's.
 * @param {string | number} time in RFC 3339 or in milliseconds */
export function clock(time) {
  const t = new Date(time);
  const day = t.toDateString() === new Date().toDateString() ? "" : `${t.toLocaleDateString("sv")} `;
  return day + t.toLocaleTimeString("en-GB");
}

/** @param {number} n @param {string} unit of a catalogue, or "bytes/s" */
export function format(n, unit) {
  switch (unit) {
    case "percent":
      return `${fixed(n, 1)}%`;
    case "cores":
    case "vcores":
      return fixed(n, 2);
    case "requested cores":
      return fixed(n, n < 1 ? 3 : 2);
    case "bytes":
      return bytes(n);
    case "bytes/s":
      return `${bytes(n)}/s`;
    case "MiB":
      return bytes(n * 2 ** 20);
    case "byte-seconds":
      return `${bytes(n)}·s`;
    case "seconds":
      return duration(n);
    case "Unix seconds":
      return clock(n * 1000);
    case "0 or 1":
      return n ? "yes" : "no";
    case "joules":
      return `${fixed(n / 3600, 2)}\u00a0Wh`;
  }
  return fixed(n, Number.isInteger(n) || Math.abs(n) >= 100 ? 0 : 2);
}

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${format(n, "number")} ${noun}${n === 1 ? "" : "s"}`;

/** This is metric.Identity.DisplayName.
 * @param {Container} c */
export function containerName(c) {
  if (["process", "cgroup", "yarn"].includes(c.runtime)) return c.id;
  if (c.runtime === "kubernetes" && c.app && c.name) return `${c.app}/${c.name}`;
  return c.name || (/^[0-9a-f]{64}$/.test(c.id) ? c.id.slice(0, 12) : c.id);
}
