// Every endpoint. The server searches and cuts the list, which may have thousands.

import { get } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, duration, moment, NONE, number } from "../format.js";
import { badge, choice, empty, heading, loaded, prose, search, showMore, table, tag } from "../parts.js";
import { addressOf } from "../router.js";

export const STATES = ["running", "starting", "failed", "sleeping", "closed", "stopped"];
const AT_A_TIME = 50;

export default function endpoints(page) {
  let limit = AT_A_TIME;
  const list = page.poll(() =>
    get("dashboard/endpoints", { search: page.query.search, state: page.query.state, limit }),
  );

  function narrow(changes) {
    limit = AT_A_TIME;
    page.setQuery(changes);
    list.refresh();
  }

  function more() {
    limit += 2 * AT_A_TIME;
    list.refresh();
  }

  function filters(states) {
    const offered = STATES.filter((state) => states[state] || state === page.query.state);
    const options = [["", "All"], ...offered.map((state) => [state, `${state} ${number(states[state] ?? 0)}`])];
    return (
      offered.length > 0 && [
        choice("State", options, page.query.state ?? "", (state) => narrow({ state })),
        search("Search endpoints", page.query.search, (text) => narrow({ search: text })),
      ]
    );
  }

  function results({ rows, found, states }) {
    if (!Object.keys(states).length) return noEndpoints();
    if (!found) return empty("No endpoint matches", "The search looks at names, projects, owners and pools.");
    return [endpointTable(rows), showMore(rows.length, found, more)];
  }

  return () => [
    heading("Endpoints", { actions: list.data && filters(list.data.states) }),
    h(".panel", loaded(list, results)),
  ];
}

export const noEndpoints = () =>
  empty("No endpoints yet", "Write a stoker.yaml with `stoker init`, then run `stoker apply`.");

export function endpointTable(rows, isBrief = false) {
  const columns = [
    { title: "Name", cell: ({ workload }) => h("a", { href: addressOf(workload) }, workload.name), class: "name" },
    { title: "State", cell: ({ workload }) => badge(workload.state) },
    !isBrief && {
      title: "Note",
      cell: ({ workload }) => h(".why.muted", { title: remarkOn(workload) }, prose(remarkOn(workload))),
      optional: true,
      class: "note",
    },
    !isBrief && { title: "Pool", cell: ({ workload }) => workload.pool, optional: true, class: "tight" },
    !isBrief && { title: "Holds", cell: ({ workload }) => holding(workload), optional: true, class: "tight" },
    {
      title: "Requests, 5 min",
      cell: ({ latency }) => (latency.requests ? [number(latency.requests), sparkline(latency.steps)] : NONE),
      numeric: true,
      optional: true,
    },
    { title: "Median", cell: ({ latency }) => duration(latency.p50), numeric: true },
    {
      title: "Last wake",
      cell: ({ workload }) => duration(workload.last_wake?.seconds),
      numeric: true,
      optional: true,
    },
  ];
  return table("Endpoints", columns.filter(Boolean), rows, ({ workload }) => workload.name);
}

export function holding({ gpus, gpu_memory_bytes, replicas }) {
  if (!gpus.length) return replicas ? "no GPU" : NONE;
  const amount = gpu_memory_bytes
    ? `${replicas > 1 ? `${replicas} × ` : ""}${bytes(gpu_memory_bytes)}`
    : count(gpus.length, "GPU");
  return [amount, gpus.every((id) => id.startsWith("SIM-")) && [" ", tag("simulated")]];
}

function remarkOn({ detail, rollout, opens_at, preview_of, schedule }) {
  if (rollout && !detail) return `revision ${rollout.revision}: ${rollout.state}`;
  return detail ?? (opens_at && `opens ${moment(opens_at)}`) ?? (preview_of && `preview of ${preview_of}`) ?? schedule;
}

function sparkline(steps) {
  const most = Math.max(...steps.map((step) => step.requests));
  return h(
    "span.sparkline",
    { "aria-hidden": true },
    steps.map((step) => h("i", { style: { height: `${(100 * step.requests) / most}%` } })),
  );
}
