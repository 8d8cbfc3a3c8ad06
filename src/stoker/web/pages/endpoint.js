// One endpoint: how it is, why, and what can be done about it.

import { action, copyButton } from "../acting.js";
import { get, path, post } from "../api.js";
import { h } from "../dom.js";
import { count, dotted, duration, moment, number } from "../format.js";
import { logViewer } from "../logs.js";
import { badge, callout, empty, facts, heading, loaded, panel, prose, stat, when } from "../parts.js";
import { addressOf } from "../router.js";
import { isReadOnly, mayManage } from "../session.js";
import { latencyPanel, wakesPanel } from "./endpoint-figures.js";
import { revisionsPanel } from "./endpoint-revisions.js";
import { trialBox } from "./endpoint-trial.js";
import { weekPanel } from "./endpoint-week.js";
import { holding } from "./endpoints.js";
import { eventList, followEvents } from "./events.js";

export default function endpoint(page) {
  const { name } = page.params;
  page.title = name;
  const shown = page.poll(() => get(path`dashboard/endpoints/${name}`));
  let sections; // they ask for nothing until it is known to exist

  return () => {
    const found = shown.error?.status === 404 ? null : shown.data;
    return [
      heading(name, {
        back: ["Endpoints", "#/endpoints"],
        beside: found && badge(found.workload.state),
        actions: found && controls(found.workload),
      }),
      loaded(shown, (data) => (sections ??= openSections(page, name))(data)),
    ];
  };
}

function openSections(page, name) {
  const revisions = page.poll(() => get(path`workloads/${name}/revisions`), 4);
  const traffic = page.poll(() => get(path`workloads/${name}/traffic`), 60);
  const events = followEvents(page, name, 12);
  const log = logViewer(page, path`workloads/${name}/logs`);
  const trial = trialBox(page, name);

  return (found) => [
    h(".stack.remarks", remarks(found)),
    h(".stats", stats(found)),
    h(".columns", panel("Details", {}, details(found.workload)), trial(found)),
    h(".columns", latencyPanel(found), wakesPanel(found)),
    weekPanel(found, traffic.data),
    revisionsPanel(found, revisions),
    h(
      ".columns",
      panel("Log", {}, log()),
      panel(
        "Events",
        { actions: h("a", { href: `#/events?workload=${encodeURIComponent(name)}` }, "All its events") },
        loaded(events, (latest) =>
          latest.length ? eventList(latest, { isOfOne: true }) : empty("Nothing has happened yet"),
        ),
      ),
    ),
  ];
}

function controls({ name, state, owner, schedule }) {
  if (!mayManage(owner))
    return !isReadOnly() && h("span.muted", `Only ${owner} or an admin may start, stop or roll it back.`);
  const command = (verb) => () => post(path`workloads/${name}/${verb}`, {});
  const until = schedule ? "its hours next begin or end, or it is started" : "it is started again";
  const ask = {
    title: `Stop ${name}?`,
    text: `Its replicas end, and requests are refused until ${until}.`,
    isDangerous: true,
  };
  return [
    !["running", "starting"].includes(state) &&
      action("Start", { run: command("start"), done: `Starting ${name}.`, kind: "primary" }),
    state !== "stopped" && action("Stop", { ask, run: command("stop"), done: `Stopping ${name}.` }),
  ];
}

function remarks({ workload, held }) {
  const { state, detail, output, rollout, opens_at, manual, manual_until, is_blocked } = workload;
  const note = (tone, title, text, lines) =>
    callout(
      tone,
      h("strong", `${title} `),
      prose(text),
      lines?.length > 0 && h("pre", { tabindex: 0 }, lines.join("\n")),
    );
  const found = [];
  if (state === "failed") found.push(note("bad", "It has failed:", detail, output));
  else if (state === "starting" || is_blocked)
    found.push(
      note("warn", "Not ready yet:", `${detail ?? "starting"}${held ? ` (${count(held, "request")} held)` : ""}`),
    );
  else if (detail) found.push(note(state === "closed" ? "warn" : "plain", "Note:", detail));
  if (manual)
    found.push(
      note(
        "plain",
        manual === "stop" ? "Stopped by hand," : "Started by hand,",
        manual_until ? `until ${moment(manual_until)}.` : "until the next command.",
      ),
    );
  else if (state === "closed" && opens_at && !detail)
    found.push(note("plain", "Closed.", `It opens at ${moment(opens_at)}.`));
  if (rollout && (workload.revision !== null || rollout.detail !== detail)) {
    // a first revision's news is the above
    const what = {
      starting: "is starting",
      deferred: "is waiting",
      failed: "has failed",
      canary: `is a canary, with ${rollout.canary_percent}% of requests`,
    }[rollout.state];
    found.push(
      note(
        rollout.state === "failed" ? "bad" : "warn",
        `Revision ${rollout.revision} ${what}${rollout.detail ? ":" : "."}`,
        rollout.detail,
        rollout.output,
      ),
    );
  }
  return found;
}

function stats({ workload, latency, held }) {
  return [
    stat("Requests", number(latency.requests), dotted("last 5 min", held && `${number(held)} held now`)),
    stat(
      "Median latency",
      duration(latency.p50),
      latency.requests > 0 && dotted(`p95 ${duration(latency.p95)}`, `p99 ${duration(latency.p99)}`),
    ),
    stat(
      "Last wake",
      duration(workload.last_wake?.seconds),
      workload.starts > 0 && `${count(workload.starts, "start")} so far`,
    ),
    stat("Replicas", number(workload.replicas), workload.gpus.length ? holding(workload) : "it holds no GPU"),
  ];
}

function details(workload) {
  const {
    name,
    url,
    pool,
    gpus,
    device,
    pods,
    kernel,
    project,
    owner,
    revision,
    expires_at,
    preview_of,
    unusable_gpus,
  } = workload;
  const unusable = Object.entries(unusable_gpus);
  return facts([
    ["Address", h(".address", h("span.mono", url), copyButton(url, "Copy the address"))],
    ["Revision", revision],
    ["Pool", pool],
    ["Cards", gpus.join(", ")],
    ["Pods", pods.join(", ")],
    ["Device", device],
    ["Kernel", kernel !== "stock" && kernel],
    ["Never on", unusable.length > 0 && unusable.map(([card, why]) => h("p", `${card}: `, prose(why)))],
    ["Project", project],
    ["Owner", owner],
    ["Preview of", preview_of && h("a", { href: addressOf({ kind: "endpoint", name: preview_of }) }, preview_of)],
    ["Expires", expires_at && when(expires_at)],
    ["Cost", h("a", { href: `#/cost?workload=${encodeURIComponent(name)}` }, "What it has cost")],
  ]);
}
