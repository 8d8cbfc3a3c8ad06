// What every page is made of.

import { h } from "./dom.js";
import { ago, NONE, number } from "./format.js";

const TONES = {
  good: ["running", "succeeded", "serving", "ok"],
  warn: ["starting", "queued", "pending", "stopping", "deleting", "canary", "warning", "deferred"],
  bad: ["failed", "spent"],
  info: ["sleeping", "reused"],
};

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain";
export const badge = (state, tone = toneOf(state)) => h(`span.badge.${tone}`, state);
export const tag = (text, title) => h("span.tag", { title }, text);
export const when = (time) =>
  time ? h("time", { datetime: time, title: new Date(time).toLocaleString() }, ago(time)) : NONE;

/** The server's sentences have commands in backticks. */
export const prose = (text) =>
  (text ?? "").split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

/** `back` is [text, address]. */
export function heading(title, { back, beside, note, actions } = {}) {
  return h(
    "header.heading",
    h(
      "div",
      back && h("a.back", { href: back[1] }, back[0]),
      h(".row", h("h1", title), beside),
      note && h("p.muted", note),
    ),
    actions && h(".row", actions),
  );
}

export function panel(title, { note, actions } = {}, ...content) {
  return h(
    "section.panel",
    { key: title, "aria-label": title },
    h("header", h("h2", title), note && h("span.muted", note), actions && h(".row.actions", actions)),
    content,
  );
}

export const stat = (label, value, note) =>
  h(".stat", { key: label }, h(".label", label), h(".value", value), note && h(".muted", note));

/** Pairs of [label, value]. Those with no value are left out. */
export function facts(pairs) {
  return h(
    "dl.facts",
    pairs.filter((pair) => pair?.[1]).map(([label, value]) => h("div", { key: label }, h("dt", label), h("dd", value))),
  );
}

export const callout = (tone, ...content) => h(`.callout.${tone}`, content);
export const empty = (title, hint) => h(".empty", h("strong", title), hint && h("p", prose(hint)));
export const loading = () => h(".loading", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));

/** A poll's data through `view`, or else that it is loading or has failed. */
export function loaded(poll, view) {
  const retry = h("button", { onclick: () => poll.refresh() }, "Try again");
  if (poll.data === undefined || poll.error?.status === 404) {
    return poll.error
      ? h(
          ".empty.failure",
          { role: "alert" },
          h("strong", "This can't be shown"),
          h("p", prose(poll.error.message)),
          retry,
        )
      : loading();
  }
  return [
    poll.error?.status > 0 && callout("bad", "This is out of date. ", prose(poll.error.message)),
    view(poll.data),
  ];
}

/** Each column is {title, cell: row => content, numeric, optional}. An optional one is left out on a narrow screen. */
export function table(label, columns, rows, keyOf) {
  const classOf = (column) =>
    [column.numeric && "numeric", column.optional && "optional", column.class].filter(Boolean).join(" ");
  return h(
    ".scrolls",
    h(
      "table",
      { "aria-label": label },
      h(
        "thead",
        h(
          "tr",
          columns.map((column) => h("th", { scope: "col", class: classOf(column) }, column.title)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) =>
          h(
            "tr",
            { key: keyOf(row) },
            columns.map((column) => h("td", { class: classOf(column) }, column.cell(row))),
          ),
        ),
      ),
    ),
  );
}

/** One of a few. `options` are [value, text]. */
export function choice(label, options, chosen, onChoose) {
  return h(
    ".choice",
    { role: "group", "aria-label": label },
    options.map(([value, text]) =>
      h(
        "button",
        { key: value, type: "button", "aria-pressed": value === chosen, onclick: () => onChoose(value) },
        text,
      ),
    ),
  );
}

export function search(label, value, onInput) {
  return h("input.search", {
    type: "search",
    "aria-label": label,
    placeholder: label,
    value: value ?? "",
    oninput: (event) => onInput(event.target.value),
  });
}

export function showMore(shown, total, onMore) {
  return (
    shown < total &&
    h(".more", h("span.muted", `${number(shown)} of ${number(total)}`), h("button", { onclick: onMore }, "Show more"))
  );
}
