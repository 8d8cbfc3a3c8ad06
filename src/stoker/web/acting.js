// Asking before a change, making it, and saying how it went.

import { h, redraw } from "./dom.js";
import { prose } from "./parts.js";
import { refreshAll } from "./polling.js";

const TOAST_SECONDS = 5;
const underWay = new Set();
let question = null;
let toast = null;

/** Resolves to whether the user agreed. */
export function confirm({ title, text, verb, isDangerous = false }) {
  return new Promise((resolve) => {
    question = { title, text, verb, isDangerous, resolve };
    redraw();
  });
}

/** A refusal stays until it is dismissed. */
export function tell(text, isRefusal = false) {
  const mine = (toast = { text, isRefusal });
  if (!isRefusal) setTimeout(() => toast === mine && dismiss(), TOAST_SECONDS * 1000);
  redraw();
}

function dismiss() {
  toast = null;
  redraw();
}

/** A button that asks (`ask` is as for confirm), awaits `run`, says `done` or the refusal, and refreshes the page. */
export function action(text, { id = text, ask, run, done, kind, label }) {
  async function onclick() {
    if (underWay.has(id) || (ask && !(await confirm({ verb: text, ...ask })))) return;
    underWay.add(id);
    dismiss();
    try {
      await run();
      if (done) tell(done);
    } catch (error) {
      tell(error.message, true);
    }
    await refreshAll();
    underWay.delete(id);
  }
  return h(
    "button",
    { key: id, type: "button", class: kind, "aria-label": label, "aria-disabled": underWay.has(id), onclick },
    text,
  );
}

export function copyButton(text, label) {
  async function onclick(event) {
    if (
      await navigator.clipboard?.writeText(text).then(
        () => true,
        () => false,
      )
    )
      return tell("Copied.");
    getSelection().selectAllChildren(event.target.previousElementSibling); // plain HTTP has no clipboard
    tell(document.execCommand("copy") ? "Copied." : "It is selected, for you to copy.");
  }
  return h("button.small", { type: "button", "aria-label": label, onclick }, "Copy");
}

export function overlays() {
  return [
    question && dialog(question),
    h(
      ".toasts",
      { role: "status" },
      toast &&
        h(
          ".toast",
          { class: toast.isRefusal && "bad" },
          h("span", prose(toast.text)),
          toast.isRefusal && h("button.small", { onclick: dismiss }, "Dismiss"),
        ),
    ),
  ];
}

function dialog({ title, text, verb, isDangerous, resolve }) {
  function onclose(event) {
    question = null;
    resolve(event.target.returnValue === "yes");
  }
  const answer = (value) => (event) => event.target.closest("dialog").close(value);
  return h(
    "dialog",
    { "aria-labelledby": "question", onclose, drawn: (node, isNew) => isNew && node.showModal() },
    h("h2", { id: "question" }, title),
    h("p", prose(text)),
    h(
      ".row",
      h("button", { onclick: answer("no") }, "Go back"),
      h("button", { class: isDangerous ? "danger" : "primary", onclick: answer("yes") }, verb),
    ),
  );
}
