// What the pages of runs, pipelines and sweeps share.

import { action } from "../acting.js";
import { path, post } from "../api.js";
import { h } from "../dom.js";
import { count, dotted, duration, NONE } from "../format.js";
import { mayManage } from "../session.js";

// Each state has a shape of its own, in a box from -8 to 8.
const RING = "M0-6.2a6.2 6.2 0 1 0 .01 0Z";
const LOOKS = {
  running: ["info", `${RING}M-1.5-2.5 2.5 0-1.5 2.5Z`],
  queued: ["warn", `${RING}M0-3.2V0l2.3 1.5`],
  succeeded: ["good", "M-5 .5-1.5 4 5-4"],
  reused: ["good", "M-2-5.5-5-2.5-2 .5M-5-2.5H1.5a3.7 3.7 0 0 1 0 7.5H-2"],
  failed: ["bad", "M-4-4 4 4M4-4-4 4"],
  cancelled: ["plain", `${RING}M-4.3 4.3 4.3-4.3`],
  pruned: ["plain", "M-5.5 0H4M4-4.5v9"],
  skipped: ["plain", "M-5-4-1 0-5 4M1-4 5 0 1 4"],
  waiting: ["plain", RING],
};

export const toneOfRun = (state) => (LOOKS[state] ?? LOOKS.waiting)[0];
export const glyph = (state, attributes) =>
  h("path.run-glyph", { d: (LOOKS[state] ?? LOOKS.waiting)[1], ...attributes });

export function runBadge(state) {
  return h(
    `span.badge.run-badge.${toneOfRun(state)}`,
    h("svg", { viewBox: "-8 -8 16 16", "aria-hidden": true }, glyph(state)),
    state,
  );
}

export const isUnfinished = ({ state }) => state === "queued" || state === "running";
export const holdsCards = (run) => run.state === "running" && run.gpus.length > 0;
export const runAddress = (id) => `#/jobs/${id}`;
export const runLink = (id, text) => (id ? h("a", { href: runAddress(id) }, text) : text);
export const cards = ({ gpus }) =>
  gpus.length ? h("span", { title: gpus.join(", ") }, count(gpus.length, "GPU")) : NONE;

/** Of a run, a step or a trial: so far, if it has not ended. */
export function secondsOf({ started_at, ended_at }) {
  return started_at
    ? Math.max(0, (ended_at ? Date.parse(ended_at) : Date.now()) - Date.parse(started_at)) / 1000
    : null;
}

export const timeTaken = (run) => duration(secondsOf(run));

/** In a `.run-list` on a narrow screen, figures follow one another, and those that are not known are left out. */
export function figureColumn(title, cell) {
  return {
    title,
    numeric: true,
    class: "figure",
    cell: (row) => (cell(row) === NONE ? h("span.none", NONE) : cell(row)),
  };
}

/** Such as "3 succeeded · 1 running". */
export function tally(parts) {
  const groups = Map.groupBy(parts, (part) => part.state);
  return dotted(...Object.keys(LOOKS).map((state) => groups.has(state) && `${groups.get(state).length} ${state}`));
}

export function cancelButton(run, kind) {
  return (
    isUnfinished(run) &&
    mayManage(run.owner) &&
    action("Cancel", {
      id: `cancel ${run.id}`,
      kind,
      label: `Cancel ${run.label}`,
      ask: {
        title: `Cancel ${run.label}?`,
        text:
          run.state === "queued"
            ? "It leaves the queue."
            : "It gets its grace period to end in. Its checkpoint is kept.",
        verb: "Cancel the run",
        isDangerous: true,
      },
      run: () => post(path`runs/${run.id}/cancel`),
    })
  );
}
