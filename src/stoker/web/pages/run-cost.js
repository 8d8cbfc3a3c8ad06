// What a run and each of its steps cost. The ledger knows steps and hours but not runs, so where several runs of one
// name share those hours, each bears the part of a step's cost that its time on the cards is of them all.

import { get, path } from "../api.js";
import { gpuHours, money } from "../format.js";

const MOST_LISTED = 500;
const MOST_PIPELINES = 60;

/** Gives a loader of {steps, whole, isSplit, isSimulated}, or of null where that can't be told. A job's step is "". */
export function costLoader() {
  const ended = new Map();

  async function withSteps(run) {
    if (run.kind !== "pipeline") return run;
    const whole = ended.get(run.id) ?? (await get(path`runs/${run.id}`));
    if (whole.ended_at) ended.set(run.id, whole);
    return whole;
  }

  return async (run) => {
    if (!run.started_at || run.parent) return null;
    const until = new Date(
      (run.ended_at ? Date.parse(run.ended_at) : Math.max(Date.now(), Date.parse(run.started_at))) + 1,
    ).toISOString();
    const cost = await get("cost", { by: "step", since: run.started_at, until, advice: false });
    const lines = cost.groups.filter((line) => line.name.split(".")[0] === run.name);
    if (!lines.length) return null;
    const span = [Date.parse(cost.since), Date.parse(cost.until)];
    const listed = await get("runs", { name: run.name, limit: MOST_LISTED });
    const others = listed.filter((each) => each.id !== run.id && weight(each, span) > 0);
    if (listed.length === MOST_LISTED && Date.parse(listed.at(-1).created_at) > span[0]) return null;
    if (run.kind === "pipeline" && others.length > MOST_PIPELINES) return null;
    return shareOut(lines, run, await Promise.all(others.map(withSteps)), span);
  };
}

function shareOut(lines, run, others, span) {
  const steps = new Map();
  let isSplit = false;
  for (const line of lines) {
    const step = line.name.split(".")[1] ?? "";
    const weightOf = (each) => {
      if (each.kind === "pipeline")
        return weight(
          each.parts.find((part) => part.name === step),
          span,
        );
      return step === "" && (each.gpus.length || each.kind === "sweep" || !line.gpu_hours.total)
        ? weight(each, span)
        : 0;
    };
    const [own, rest] = [weightOf(run), others.reduce((sum, each) => sum + weightOf(each), 0)];
    if (!own) continue;
    const part = own / (own + rest);
    isSplit ||= rest > 0;
    steps.set(step, {
      money: line.total === null ? null : part * line.total,
      hours: part * line.gpu_hours.total,
      unpriced: part * line.gpu_hours.unpriced,
    });
  }
  const sum = (key) =>
    [...steps.values()].reduce((total, each) => (each[key] === null ? total : total + each[key]), null);
  const whole = { money: sum("money"), hours: sum("hours"), unpriced: sum("unpriced") };
  return steps.size ? { steps, whole, isSplit, isSimulated: lines.some((line) => line.is_simulated) } : null;
}

function weight(part, [since, until]) {
  if (!part?.started_at || part.state === "reused") return 0;
  const [from, to] = [Date.parse(part.started_at), part.ended_at ? Date.parse(part.ended_at) : Date.now()];
  return Math.max(0, Math.min(to, until) - Math.max(from, since)) * Math.max(part.gpus.length, 1);
}

export function costText({ money: amount, hours, unpriced }) {
  if (amount === null) return `${gpuHours(hours)} GPU-h`;
  return unpriced > 0 ? `${money(amount)} + ${gpuHours(unpriced)} GPU-h` : money(amount);
}
