// What the servers send. docs/openapi.yaml has all of it.

/** Anything that has figures. */
export interface Subject {
  metrics: Record<string, number | null>;
  unavailable?: Record<string, string>;
}

export interface Container extends Subject {
  id: string;
  runtime: string;
  name: string;
  app: string;
  queue: string;
  user: string;
  workload?: string;
  parent?: string;
  cgroup?: string;
  labels: Record<string, string>;
  source: { cpu: string; memory: string };
  limit_cgroups?: Record<string, string>;
}

export interface EndedContainer extends Container {
  seq: number;
  start?: string;
  end: string;
  complete: boolean;
}

export interface Node extends Subject {
  name: string;
  kernel?: string;
}

export interface Snapshot {
  time: string;
  node: Node;
  containers: Container[];
  gpus?: (Subject & { index: number; vendor: string; name?: string })[];
}

export interface Finding {
  kind: string;
  node?: string;
  container: string;
  name?: string;
  start: string;
  end: string;
  ongoing: boolean;
  text: string;
  culprits?: string[];
  culprit_names?: string[];
}

export type Values = (number | null)[];

export interface User {
  name: string;
  container: string;
  values: Values;
}

export interface Timeline {
  /** Unix seconds. The server gives only the start and the step. */
  times: number[];
  start?: string;
  step_seconds?: number;
  series: Record<string, Values>;
  cpu_users?: User[];
  memory_users?: User[];
  container?: Container;
  last_seen?: string;
}

export interface Workload extends Subject {
  name: string;
  runtime?: string;
  queue?: string;
  per: string;
  days: number;
  doubts: Record<string, string[]>;
  settings: string;
}

export interface Advice {
  risk: number;
  days: number;
  total: number;
  workloads: Workload[];
  missing_nodes?: { name: string; reason: string }[];
}

export interface HubNode extends Node {
  stale: boolean;
  conflict: boolean;
  age_seconds: number;
}

export interface App extends Subject {
  id: string;
  name: string;
  runtime: string;
  queue: string;
  user: string;
  nodes: number;
  stale_nodes: number;
}

export interface Queue extends Subject {
  name: string;
  runtime: string;
  parent: string;
  apps: number;
}

export interface HubPage {
  time: string;
  total: number;
  coverage: { nodes: number; stale_nodes: number; apps_omitted: number };
  totals: Subject & { missing: Record<string, number> };
  nodes: HubNode[];
  apps: App[];
  queues: Queue[];
}

export interface Definition {
  key: string;
  unit: string;
  help: string;
}

export type Catalogue = "container" | "record" | "node" | "usage";

export interface Facts extends Record<Catalogue, Definition[]> {
  server: "agent" | "hub";
  reasons: Record<string, string>;
  doubts: Record<string, string>;
}

export type Content = import("./preact.js").ComponentChildren;

/** A column of a list. */
export interface Column<Row> {
  title: string;
  /** What the parameter sort calls it. */
  key: string;
  cell(row: Row): Content;
  /** What the page sorts by. A column without it can be sorted by only on a server, and only if it is numeric or the name. */
  value?(row: Row): string | number | null;
  numeric?: boolean;
  /** The least width of the window at which it is shown: 0 is a phone, 1 a tablet, 2 a laptop and 3 a large screen. */
  rank: number;
}
