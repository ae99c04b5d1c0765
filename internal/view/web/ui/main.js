// The page of an agent or a hub: its header, its views, and when it is drawn. Text from the
// server enters the document only as text and attributes, and the page's policy allows no other way.

import { appsView, appView, askCluster, findingsView, nodesView, queuesView } from "./cluster.js";
import { containerView } from "./container.js";
import { endedView } from "./ended.js";
import { clock } from "./format.js";
import { askSnapshot, nodeView } from "./node.js";
import { h, render } from "./preact.js";
import { noteOutage } from "./recent.js";
import { link, parameter, place } from "./route.js";
import { drawWith, facts, fetchDue } from "./server.js";
import { workloadsView, workloadView } from "./workloads.js";

/** @import { Content } from "./types.js" */

/** Each view's function, and its tab's title or the view whose tab it is under. The first is the default.
 * @type {Record<string, { draw: () => Content, tab?: string, under?: string }>} */
const VIEWS =
  facts.server === "agent"
    ? {
        node: { draw: nodeView, tab: "Node" },
        container: { draw: containerView, under: "node" },
        ended: { draw: endedView, tab: "Ended" },
        workloads: { draw: workloadsView, tab: "Workloads" },
        workload: { draw: workloadView, under: "workloads" },
      }
    : {
        nodes: { draw: nodesView, tab: "Nodes" },
        node: { draw: nodeView, under: "nodes" },
        container: { draw: containerView, under: "nodes" },
        queues: { draw: queuesView, tab: "Queues" },
        apps: { draw: appsView, tab: "Apps" },
        app: { draw: appView, under: "apps" },
        workloads: { draw: workloadsView, tab: "Workloads" },
        workload: { draw: workloadView, under: "workloads" },
        findings: { draw: findingsView, tab: "Findings" },
      };

const root = /** @type {HTMLElement} */ (document.getElementById("page"));

/** Headings of lists stick just below the header, whose height changes with its banner. */
const headerSizes = new ResizeObserver(([{ target }]) => root.style.setProperty("--header", `${target.getBoundingClientRect().height}px`));

/** The last drawing of the view. It stands while text in it is selected, which a new one would lose.
 * @type {{ url: string, content: Content, time: number } | undefined} */
let held;

function page() {
  const name = Object.hasOwn(VIEWS, parameter("view")) ? parameter("view") : Object.keys(VIEWS)[0];
  const snapshot = facts.server === "agent" ? askSnapshot() : undefined;
  const pulse = snapshot ?? askCluster();
  const subject = snapshot ? (snapshot.data?.node.name ?? "") : "hub";
  const content = VIEWS[name].draw();
  const selection = getSelection();
  const paused = held?.url === location.hash && pulse.fresh && selection?.isCollapsed === false && root.querySelector("main")?.contains(selection.anchorNode);
  if (!paused || !held) held = { url: location.hash, content, time: Date.parse(pulse.data?.time ?? "") };
  const isLost = !pulse.fresh && Boolean(pulse.data ?? pulse.problem);
  if (isLost) noteOutage();

  document.title = [parameter("id") || parameter("node") || VIEWS[name].tab, subject, "jiffymon"].filter(Boolean).join(" · ");
  const status = paused
    ? `paused at ${clock(held.time)} while text is selected`
    : pulse.fresh
      ? `live, ${clock(held.time)}`
      : isLost
        ? "not live"
        : "connecting";
  const tabs = Object.entries(VIEWS).map(
    ([view, { tab }]) => tab && h("a", { href: link(view), "aria-current": view === (VIEWS[name].under ?? name) ? "page" : undefined }, tab),
  );
  return [
    h(
      "header",
      { ref: watchSize },
      h("h1", null, "jiffymon ", h("bdi", null, subject)),
      h("span", { id: "status", class: pulse.fresh && !paused ? "live" : "" }, status),
      h("nav", { "aria-label": "Views" }, tabs),
      h("p", { id: "alert", role: "alert", hidden: !isLost }, isLost && `Not live. ${pulse.problem ?? "No fresh figures have come."}`),
    ),
    h("main", { key: place(), tabIndex: -1 }, held.content),
    h(
      "footer",
      null,
      "≥ marks a lower bound: a part of it could not be measured. ",
      `Times are in your zone, ${Intl.DateTimeFormat().resolvedOptions().timeZone}, unless they name one. `,
      h("a", { href: "metrics" }, "Metrics"),
      " · ",
      h("a", { href: "ui/licences.txt" }, "Licences"),
    ),
  ];
}

/** @param {HTMLElement | null} header */
function watchSize(header) {
  if (header) headerSizes.observe(header);
}

const draw = () => drawWith(() => render(page(), root), draw);

let lastPlace = place();
addEventListener("hashchange", () => {
  draw();
  if (place() !== lastPlace) {
    lastPlace = place();
    scrollTo(0, 0);
    root.querySelector("main")?.focus({ preventScroll: true });
  }
});
document.addEventListener("visibilitychange", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
// A sleeping computer runs no timers and a server may hang, so figures also expire by the clock.
setInterval(() => document.hidden || draw(), 2000);
setInterval(fetchDue, 250);
draw();
