// Each page's module exports a function that is given a Page (router.js) and returns its view.

export const SECTIONS = [
  ["", "Overview"],
  ["endpoints", "Endpoints"],
  ["jobs", "Jobs"],
  ["notebooks", "Notebooks"],
  ["cost", "Cost"],
  ["events", "Events"],
];

export const ROUTES = [
  ["", () => import("./pages/overview.js")],
  ["endpoints", () => import("./pages/endpoints.js")],
  ["endpoints/:name", () => import("./pages/endpoint.js")],
  ["jobs", () => import("./pages/runs.js")],
  ["jobs/:run", () => import("./pages/run.js")],
  ["notebooks", () => import("./pages/notebooks.js")],
  ["cost", () => import("./pages/cost.js")],
  ["events", () => import("./pages/events.js")],
];
