// Notebooks. A notebook's token is asked for only to open it, and is never put on the page.

import { action } from "../acting.js";
import { get, path, post } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, moment } from "../format.js";
import { badge, callout, empty, facts, heading, loaded, prose, search, when } from "../parts.js";
import { mayManage, session } from "../session.js";

const FEW = 6;
const IS_UP = ["running", "starting"];

export default function (page) {
  const notebooks = page.poll(async () => (await get("workloads")).filter((each) => each.kind === "notebook"));

  function list(all) {
    if (!all.length)
      return h(
        ".panel",
        empty(
          "No notebooks",
          "`stoker notebook --gpu 1` starts your own JupyterLab, which gives its GPU back when you stop working.",
        ),
      );
    const words = (page.query.find ?? "").toLowerCase().trim();
    const isMine = (each) => each.owner === session.server?.holder;
    const found = all
      .filter((each) => `${each.name} ${each.owner} ${each.state}`.toLowerCase().includes(words))
      .sort((a, b) => isMine(b) - isMine(a));
    return found.length ? h(".notebooks", found.map(card)) : h(".panel", empty("No notebook matches"));
  }

  return () => {
    const all = notebooks.data ?? [];
    const [up, holding] = [all.filter((each) => each.state === "running"), all.filter((each) => each.gpus.length)];
    return [
      heading("Notebooks", {
        note: all.length > 0 && `${up.length} of ${all.length} running, ${holding.length} on a GPU`,
        actions:
          (all.length > FEW || page.query.find) &&
          search("Filter notebooks", page.query.find, (find) => page.setQuery({ find })),
      }),
      notebooks.data ? loaded(notebooks, list) : h(".panel", loaded(notebooks, list)),
    ];
  };
}

function card(notebook) {
  const {
    name,
    state,
    owner,
    pool,
    detail,
    output,
    gpus,
    gpu_memory_bytes: share,
    schedule,
    opens_at,
    manual,
    manual_until,
    expires_at,
  } = notebook;
  const tone = { failed: "bad", starting: "warn" }[state] ?? "plain";
  return h(
    "section.panel.notebook",
    { key: name, "aria-label": name },
    h("header", h("h2.wraps", name), badge(state)),
    facts([
      ["Owner", owner],
      ["Pool", pool],
      [
        "GPU",
        gpus.length
          ? [share ? `${bytes(share)} of a card` : count(gpus.length, "whole card"), h(".remark.mono", gpus.join(", "))]
          : h("span.muted", "none held"),
      ],
      ["Hours", schedule],
      ["Opens", state === "closed" && opens_at && moment(opens_at)],
      [
        "By hand",
        manual &&
          `${manual === "start" ? "started" : "stopped"}${manual_until ? `, until ${moment(manual_until)}` : ""}`,
      ],
      ["Expires", expires_at && when(expires_at)],
    ]),
    detail &&
      callout(
        tone,
        prose(detail.replace(/^waiting/, "Waiting")),
        output.length > 0 && h("pre", { tabindex: 0 }, output.join("\n")),
      ),
    h(
      "footer.row",
      mayManage(owner) && buttons(notebook),
      h("a", { href: `#/cost?workload=${encodeURIComponent(name)}`, "aria-label": `Cost of ${name}` }, "Cost"),
    ),
  );
}

function buttons({ name, state, loses_files }) {
  const command = (verb) => () => post(path`workloads/${name}/${verb}`, {});
  const files = loses_files ? "Files on its node go too" : "Its files are kept";
  const ask = {
    title: `Stop ${name}?`,
    text: `Its kernels and terminals end at once, busy or not. ${files}.`,
    isDangerous: true,
  };
  return [
    state !== "closed" &&
      action("Open", { id: `open ${name}`, kind: "primary", label: `Open ${name}`, run: () => open(name) }),
    IS_UP.includes(state)
      ? action("Stop", { id: `switch ${name}`, label: `Stop ${name}`, ask, run: command("stop") })
      : action("Start", { id: `switch ${name}`, label: `Start ${name}`, run: command("start") }),
  ];
}

// A notebook runs its user's code, so its tab gets no handle on this one.
async function open(name) {
  const { url } = await post(path`notebooks/${name}/open`);
  if (!/^https?:/.test(url))
    throw new Error(`The address of ${name} is not a web address. Check the server's \`--notebook-url\`.`);
  if (navigator.userActivation?.isActive === false)
    throw new Error(`${name} took too long to answer for the browser to allow a new tab. Open it again.`);
  window.open(url, "_blank", "noopener,noreferrer");
}
