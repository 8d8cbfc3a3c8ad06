// Keeps a long list of runs fresh without asking for all of it each time: a run that has ended doesn't change.

import { get } from "../api.js";
import { isUnfinished } from "./run-parts.js";

const RECENT = 50;
const MOST = 20_000;
const AFRESH_MS = 60_000; // runs can be removed

/** Gives {runs, isWhole}: those that run, then the queue from its oldest, then the rest from the newest. */
export async function loadHistory(name, limit, before) {
  const asked = `${name} ${limit}`;
  const [recent, unfinished] = await Promise.all([
    get("runs", { name, limit: RECENT }),
    get("runs", { name, unfinished: true, limit: MOST }),
  ]);
  const fresh = new Map([...unfinished, ...recent].map((run) => [run.id, run]));
  if (recent.length < RECENT) return { asked, runs: inOrder(fresh.values()), isWhole: true, readAt: Date.now() };

  const isCurrent =
    before?.asked === asked &&
    Date.now() - before.readAt < AFRESH_MS &&
    before.runs.some((run) => run.id === recent.at(-1).id) &&
    before.runs.every((run) => !isUnfinished(run) || fresh.has(run.id));
  const older = isCurrent ? before.runs : await get("runs", { name, limit: Math.min(limit + 1, MOST) });
  const runs = inOrder([
    ...fresh.values(),
    ...older.slice(0, isCurrent ? MOST : limit).filter((run) => !fresh.has(run.id)),
  ]);
  return isCurrent ? { ...before, runs } : { asked, runs, isWhole: older.length <= limit, readAt: Date.now() };
}

function inOrder(runs) {
  const rank = ({ state }) => ({ running: 0, queued: 1 })[state] ?? 2;
  return [...runs].sort((a, b) => rank(a) - rank(b) || (a.state === "queued" ? a.id - b.id : b.id - a.id));
}
