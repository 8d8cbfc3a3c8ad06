// Jobs and pipelines as they were applied, and the history of runs.

import { action } from "../acting.js";
import { get, path, post } from "../api.js";
import { h } from "../dom.js";
import { moment, NONE, number } from "../format.js";
import { choice, empty, heading, loaded, panel, prose, search, showMore, table, tag, when } from "../parts.js";
import { addressOf } from "../router.js";
import { isReadOnly, mayManage } from "../session.js";
import { cancelButton, cards, figureColumn, runAddress, runBadge, runLink, timeTaken } from "./run-parts.js";
import { loadHistory } from "./runs-history.js";
import { starter } from "./runs-starting.js";

const STATES = ["running", "queued", "succeeded", "failed", "cancelled"];
const RUNS_READ = 1000;
const RUNS_SHOWN = 50;
const DEFINED_SHOWN = 10;

export default function (page) {
  const name = page.query.name || null;
  const starting = starter();
  let [read, shown, definedShown] = [RUNS_READ, RUNS_SHOWN, DEFINED_SHOWN];
  const history = page.poll((before) => loadHistory(name, read, before));
  const isDefined = (each) =>
    ["job", "pipeline"].includes(each.kind) && each.revision !== null && (!name || each.name === name);
  const defined = page.poll(async () => (await get("workloads")).filter(isDefined), 3);
  const matches = (...texts) =>
    (page.query.find ?? "")
      .toLowerCase()
      .split(/\s+/)
      .every((word) => texts.join(" ").toLowerCase().includes(word));
  page.title = name;

  function filter(changes) {
    shown = RUNS_SHOWN;
    page.setQuery(changes);
  }

  function definitions(all) {
    if (!all.length && name) return h("p.muted", prose(`No job or pipeline \`${name}\` is applied.`));
    if (!all.length)
      return empty(
        "No jobs or pipelines",
        "Add them to stoker.yaml under `jobs:` or `pipelines:`, and run `stoker apply`.",
      );
    const found = all.filter((each) => matches(each.name, each.kind, each.owner, each.project));
    if (!found.length) return h("p.muted", "None matches.");
    const columns = [
      {
        title: "Name",
        class: "named",
        cell: (each) => [
          h("a", { href: addressOf(each) }, each.name),
          " ",
          each.kind === "pipeline" && tag("pipeline"),
          h(".only-narrow", cron(each)),
        ],
      },
      { title: "Last run", cell: (each) => lastRun(each, history.data?.runs) },
      { title: "Cron", optional: true, cell: (each) => cron(each) || NONE },
      { title: "Pool", optional: true, cell: (each) => each.pool },
      { title: "Owner", optional: true, cell: (each) => each.owner },
      !isReadOnly() &&
        actionsColumn((each) => mayManage(each.owner) && [each.cron && cronButton(each), starting.button(each)]),
    ];
    return [
      table("Jobs and pipelines", columns.filter(Boolean), found.slice(0, definedShown), (each) => each.name),
      showMore(definedShown, found.length, () => (definedShown += RUNS_SHOWN)),
    ];
  }

  function runs({ runs: all, isWhole }) {
    if (!all.length)
      return empty(
        "No runs yet",
        name ? `\`stoker run ${name}\` starts one.` : "`stoker run --gpu 1 -- python train.py` queues any command.",
      );
    const found = all.filter((run) =>
      matches(
        run.label,
        run.kind,
        run.owner,
        run.project,
        run.command,
        run.detail,
        ...Object.entries(run.parameters).map((pair) => pair.join("=")),
      ),
    );
    const byState = Map.groupBy(found, (run) => run.state);
    const state = STATES.includes(page.query.state) ? page.query.state : "";
    const listed = state ? (byState.get(state) ?? []) : found;
    const option = (value, text, amount = 0) => [value, [text, " ", h("span.amount", number(amount))]];
    const options = [
      option("", "All", found.length),
      ...STATES.map((each) => option(each, each[0].toUpperCase() + each.slice(1), byState.get(each)?.length)),
    ];
    function readMore() {
      [read, shown] = [read + RUNS_READ, Math.min(shown, listed.length) + RUNS_SHOWN];
      return history.refresh();
    }
    return [
      choice("State", options, state, (value) => filter({ state: value })),
      listed.length
        ? h(
            ".run-list",
            table("Runs", runColumns(), listed.slice(0, shown), (run) => run.id),
          )
        : empty("No run matches", "Try other words, or another state."),
      showMore(shown, listed.length, () => (shown += 2 * RUNS_SHOWN)),
      !isWhole &&
        shown >= listed.length &&
        h(
          ".more",
          h("span.muted", `Of the newest ${number(read)} runs`),
          h("button", { onclick: readMore }, "Look further back"),
        ),
    ];
  }

  return () => [
    heading(name ?? "Jobs", {
      back: name && ["Jobs", "#/jobs"],
      actions: search("Filter jobs and runs", page.query.find, (find) => filter({ find })),
    }),
    panel("Jobs and pipelines", {}, loaded(defined, definitions)),
    panel("Runs", {}, loaded(history, runs)),
    starting.dialog(),
  ];
}

const actionsColumn = (buttons) => ({
  title: h("span.unseen", "Actions"),
  class: "tight",
  cell: (row) => h(".row-actions", buttons(row)),
});

function runColumns() {
  const detail = (run) =>
    run.detail && h(".remark", prose(run.state === "cancelled" ? `cancelled (${run.detail})` : run.detail));
  const notice = (run) =>
    run.notice && h(".remark.notice", prose(run.notice.replace(/^is queued, but take note: /, "")));
  return [
    {
      title: "Run",
      class: "named",
      cell: (run) => [runLink(run.id, run.label), " ", run.kind !== "job" && tag(run.kind)],
    },
    { title: "State", class: "tight", cell: (run) => runBadge(run.state) },
    { title: "Detail", class: "told", cell: (run) => [detail(run), notice(run)] },
    figureColumn("GPUs", cards),
    figureColumn("Duration", timeTaken),
    figureColumn("Submitted", (run) => when(run.created_at)),
    { title: "Owner", class: "figure", cell: (run) => run.owner },
    !isReadOnly() && actionsColumn((run) => cancelButton(run, "small")),
  ].filter(Boolean);
}

function lastRun({ run: id, state }, runs = []) {
  if (!id) return h("span.muted", "none yet");
  const run = runs.find((each) => each.id === id);
  return h(
    ".row",
    h("a", { href: runAddress(id), title: run?.label }, runBadge(run?.state ?? state)),
    run && h("span.muted.optional", when(run.ended_at ?? run.started_at ?? run.created_at)),
  );
}

function cron({ cron: text, due_at, manual, manual_until, run, detail }) {
  if (!text) return null;
  const paused = `paused${manual_until ? ` until ${moment(manual_until)}` : ""}`;
  return [
    h("span.mono", text),
    h(".remark", manual === "stop" ? paused : due_at && ["next ", when(due_at)]),
    !run && detail && h(".remark.notice", prose(detail)),
  ];
}

function cronButton({ name, manual }) {
  const [text, command, done] = manual === "stop" ? ["Resume", "start", "resumed"] : ["Pause", "stop", "paused"];
  const run = () => post(path`workloads/${name}/${command}`, {});
  return action(text, {
    id: `cron ${name}`,
    kind: "small",
    label: `${text} the cron of ${name}`,
    run,
    done: `The cron of ${name} is ${done}.`,
  });
}
