// A box to try a request.

import { path, request } from "../api.js";
import { h, redraw } from "../dom.js";
import { count, duration } from "../format.js";
import { badge, callout, empty, panel, prose } from "../parts.js";
import { refreshAll } from "../polling.js";
import { isReadOnly } from "../session.js";

const TITLE = "Try a request";
const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"];
const INDENTED_UP_TO = 20_000;

export function trialBox(page, name) {
  let draft, sending, outcome, problem;
  page.onClose(() => sending?.abort());

  async function send(event) {
    event.preventDefault();
    if (sending) return;
    [sending, outcome, problem] = [new AbortController(), null, null];
    const body = { ...draft, body: draft.method === "GET" ? "" : draft.body };
    try {
      outcome = await request("POST", path`dashboard/endpoints/${name}/call`, { body, signal: sending.signal });
    } catch (error) {
      problem = sending.signal.aborted ? null : error.message;
    }
    sending = null;
    redraw();
    refreshAll();
  }

  const bound = (key) => ({ value: draft[key], oninput: (event) => (draft[key] = event.target.value) });
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && send(event);

  return ({ health, workload }) => {
    if (isReadOnly())
      return panel(
        TITLE,
        {},
        empty("This session is read-only", "A request could wake the model, so it can't send one."),
      );
    draft ??=
      health === null
        ? { method: "POST", route: "/predict", body: '{"instances": ["some text"]}' }
        : { method: "GET", route: "/", body: "" };
    return panel(
      TITLE,
      { note: workload.state === "sleeping" && "this wakes it" },
      h(
        "form.trial",
        { onsubmit: send, onkeydown },
        h(
          ".request-line",
          h(
            "select",
            { "aria-label": "Method", ...bound("method") },
            METHODS.map((method) => h("option", method)),
          ),
          h("input.mono", { "aria-label": "Route", spellcheck: "false", autocapitalize: "off", ...bound("route") }),
          h("button.primary", { "aria-disabled": Boolean(sending) }, "Send"),
        ),
        draft.method !== "GET" &&
          h("textarea.mono", { "aria-label": "Body, as JSON", rows: 4, spellcheck: "false", ...bound("body") }),
      ),
      h(
        ".outcome",
        { role: "status" },
        sending &&
          h(
            ".row",
            h("span.muted", "Waiting for the answer…"),
            h("button.small", { onclick: () => sending.abort() }, "Give up"),
          ),
        problem && callout("bad", prose(problem)),
        outcome && summary(outcome),
      ),
      outcome?.text && h("pre.answer", { tabindex: 0, role: "group", "aria-label": "Answer" }, readable(outcome.text)),
    );
  };
}

function summary({ status, seconds, content_type, request_id, size_bytes, text, is_whole }) {
  if (status === null) return callout("bad", `No answer came in ${duration(seconds)}.`);
  const size = `${is_whole ? "" : "cut short after "}${count(size_bytes, "byte")}`;
  const notes = [duration(seconds), size, text === null && `${content_type ?? "its content"} can't be shown as text`];
  return h(
    ".row",
    badge(status, status < 400 ? "good" : "bad"),
    h("span.muted", notes.filter(Boolean).join(" · ")),
    request_id && h("span.muted.mono.wraps", { title: "Its request id" }, request_id),
  );
}

/** Only spaces are added. To parse and write it again would round large numbers. */
function readable(text) {
  if (text.length > INDENTED_UP_TO || !/^\s*[[{]/.test(text)) return text;
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(depth)}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\[[^[\]{}"]*\]|\{\}|[[\]{},:]|\s+/g, (token) => {
    const change = { "{": 1, "[": 1, "}": -1, "]": -1 }[token] ?? 0;
    depth += change;
    if (change) return change > 0 ? token + newLine() : newLine() + token;
    if (token.startsWith("[")) return token.replace(/,\s*/g, ", ");
    return { ",": `,${newLine()}`, ":": ": " }[token] ?? token.trim();
  });
}
