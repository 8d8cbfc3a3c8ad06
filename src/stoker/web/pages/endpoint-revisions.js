// Its revisions, and the way back to one.

import { action } from "../acting.js";
import { path, post } from "../api.js";
import { h } from "../dom.js";
import { badge, loaded, panel, prose, table, when } from "../parts.js";
import { mayManage } from "../session.js";

export function revisionsPanel({ workload, keeps_state }, revisions) {
  const mayChange = keeps_state && mayManage(workload.owner);
  const columns = [
    { title: "No.", cell: ({ number }) => h("strong", number), class: "tight" },
    { title: "Status", cell: ({ status }) => badge(status), class: "tight" },
    { title: "Change", cell: change, class: "wraps" },
    { title: "By", cell: ({ author }) => author, optional: true, class: "tight" },
    { title: "When", cell: ({ created_at }) => when(created_at), optional: true, class: "tight" },
    mayChange && {
      title: h("span.unseen", "Actions"),
      cell: (revision) => wayOn(workload, revision),
      class: "tight numeric",
    },
  ];
  return panel(
    "Revisions",
    {},
    loaded(revisions, (all) =>
      h(
        ".revisions",
        table("Revisions", columns.filter(Boolean), all.toReversed(), ({ number }) => number),
      ),
    ),
  );
}

function change({ note, spec, versions }) {
  const pinned = Object.entries(versions)
    .map(([what, version]) => `${what} ${version}`)
    .join(", ");
  return h(
    "details",
    h("summary", prose(note || "applied")),
    h("pre", JSON.stringify(spec, null, 2)),
    pinned && h("p.muted.aside", pinned),
  );
}

function wayOn({ name, rollout }, { number, status }) {
  const button = (text, title, explanation, verb, body) =>
    action(text, {
      id: `${verb} ${name} ${number}`,
      label: `${text}: revision ${number}`,
      kind: "small",
      ask: { title, text: explanation },
      run: () => post(path`workloads/${name}/${verb}`, body),
    });
  if (status === "canary")
    return button("Promote", `Promote revision ${number}?`, `It will get all of ${name}'s requests.`, "promote", {
      percent: 100,
    });
  if (status === "serving" && rollout) {
    return button(
      "Roll back",
      `Give up revision ${rollout.revision}?`,
      `Revision ${number} goes on serving ${name}, with all of its requests.`,
      "rollback",
      {},
    );
  }
  const explanation =
    `Its code, model and settings become a new revision of ${name}. ` +
    "The next `stoker apply` goes by stoker.yaml again.";
  return (
    status === "replaced" &&
    button("Roll back", `Roll back to revision ${number}?`, explanation, "rollback", { revision: number })
  );
}
