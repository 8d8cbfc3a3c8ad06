// One run: a job, a pipeline, a sweep, or a step or a trial of one.

import { action } from "../acting.js";
import { get, path, post } from "../api.js";
import { h } from "../dom.js";
import { duration, gpuHours, moment } from "../format.js";
import { logViewer } from "../logs.js";
import { callout, facts, heading, loaded, panel, prose, tag } from "../parts.js";
import { addressOf } from "../router.js";
import { mayManage } from "../session.js";
import { pipelineView } from "./pipeline.js";
import { costLoader, costText } from "./run-cost.js";
import { cancelButton, isUnfinished, runAddress, runBadge, timeTaken } from "./run-parts.js";
import { sweepView } from "./sweep.js";

export default function (page) {
  // The address may hold a name, which means its latest run. The page stays with the one that it found.
  const poll = page.poll((before) =>
    before && !isUnfinished(before) ? before : get(path`runs/${before?.id ?? page.params.run}`),
  );
  const views = { pipeline: pipelineView(), sweep: sweepView(page) };
  const loadCost = costLoader();
  let log, cost, costIsOf;

  function view(run) {
    page.title = run.label;
    log ??= logViewer(page, path`runs/${run.id}/logs`, `Log of ${run.label}`);
    const progress = [run, ...run.parts].map((each) => each.state).join();
    if (cost && costIsOf !== progress && run.kind !== "sweep") cost.refresh();
    cost ??= page.poll(() => loadCost(poll.data), 15);
    costIsOf = progress;
    return [
      heading(run.label, {
        back: run.parent ? [run.label.replace(/\.[^.]*$/, ""), runAddress(run.parent)] : ["Jobs", "#/jobs"],
        beside: [runBadge(run.state), run.kind !== "job" && tag(run.kind)],
        actions: [
          h("a.button", { href: addressOf({ kind: "job", name: run.name }) }, "All its runs"),
          resumeButton(run),
          cancelButton(run),
        ],
      }),
      news(run),
      views[run.kind]?.(run, cost.data),
      h(".run-layout", panel("Details", {}, details(run, cost)), panel("Log", {}, log())),
    ];
  }

  return () =>
    poll.data && poll.error?.status !== 404
      ? loaded(poll, view)
      : [heading("Run", { back: ["Jobs", "#/jobs"] }), h(".panel", loaded(poll, view))];
}

function news({ kind, state, detail, notice }) {
  const tone = { failed: "bad", queued: "warn", running: "warn" }[state] ?? "plain";
  const lead = { failed: "Failed: ", cancelled: "It was cancelled " }[state];
  const sentence =
    state === "cancelled"
      ? `(${detail})`
      : lead
        ? detail?.replace(/^(After|It) /, (word) => word.toLowerCase())
        : detail?.replace(/^(waiting|stopping)/, (word) => word[0].toUpperCase() + word.slice(1));
  const isToldBelow =
    (kind === "sweep" && state === "succeeded" && detail?.startsWith("The best")) ||
    (kind === "pipeline" && / \(step \S+\)$/.test(detail) && state === "running");
  return [
    detail && !isToldBelow && callout(tone, lead && h("strong", lead), prose(sentence)),
    notice && callout("warn", h("strong", "Notice: "), h("span.lines", prose(notice))),
  ];
}

function details(run, cost) {
  const waited =
    ((run.started_at ? Date.parse(run.started_at) : run.ended_at ? Date.parse(run.ended_at) : Date.now()) -
      Date.parse(run.created_at)) /
    1000;
  const parameters = Object.entries(run.parameters);
  return facts([
    ["Owner", run.owner],
    ["Project", run.project],
    ["Submitted", moment(run.created_at)],
    ["In the queue", waited >= 1 && duration(waited)],
    [isUnfinished(run) ? "Running for" : "Duration", run.started_at && timeTaken(run)],
    ["Ended", run.ended_at && moment(run.ended_at)],
    ["Attempts", run.attempts > 0 && `${run.attempts}`],
    ["Exit code", run.exit_code !== null && `${run.exit_code}`],
    ["GPUs", run.gpus.length > 0 && run.gpus.map((id) => h(".mono.wraps", id))],
    ["Cost", cost.data ? spent(cost.data) : cost.error?.status > 0 && h("span.muted", prose(cost.error.message))],
    [
      "Parameters",
      parameters.length > 0 &&
        h(
          ".run-text",
          { tabindex: parameters.join().length > 300 && 0 },
          parameters.map(([name, value]) => h("div", h("span.muted", `${name}=`), value)),
        ),
    ],
    ["Command", run.command && h(".run-text", { tabindex: run.command.length > 300 && 0 }, run.command)],
  ]);
}

function spent({ whole, isSplit, isSimulated }) {
  const basis =
    whole.money === null ? "Its pool has no price." : `${gpuHours(whole.hours)} GPU-hours, estimated at list prices.`;
  return [
    costText(whole),
    " ",
    isSimulated && tag("simulated"),
    h(".remark", basis, isSplit && " Split by time with its other runs in those hours."),
  ];
}

function resumeButton({ id, name, label, state, parent, owner }) {
  return (
    ["failed", "cancelled"].includes(state) &&
    !parent &&
    mayManage(owner) &&
    action("Resume", {
      ask: {
        title: `Resume ${label}?`,
        text: "A new run takes over its parameters and its checkpoint. Steps and trials that succeeded are reused.",
      },
      run: async () => (location.hash = runAddress((await post("runs", { name, resumes: id })).id)),
    })
  );
}
