// What is around every page: the menu, who is signed in, the theme, and whether the server answers.

import { h } from "./dom.js";
import { moment } from "./format.js";
import { tag } from "./parts.js";
import { SECTIONS } from "./routes.js";
import { session } from "./session.js";
import { signOut } from "./signing-in.js";

const THEME = "stoker theme";
const root = document.documentElement;
root.dataset.theme = localStorage.getItem(THEME) ?? "auto";

export const brand = () => h("span.brand", h("img", { src: "web/icon.svg", alt: "" }), "Stoker");

export function frame(section, heartbeat, content) {
  const isAway = heartbeat.error?.status === 0;
  const link = ([path, text]) => h("a", { href: `#/${path}`, "aria-current": path === section ? "page" : null }, text);
  return [
    h("button.skip", { onclick: () => document.querySelector("main").focus() }, "Skip to the content"),
    h("header.top", h(".inner", brand(), h("nav", { "aria-label": "Pages" }, SECTIONS.map(link)), account())),
    isAway &&
      h(
        ".away",
        { role: "alert" },
        h("strong", "The server doesn't answer. "),
        heartbeat.answeredAt && `This is how things were at ${moment(heartbeat.answeredAt)}. `,
        "Trying again…",
      ),
    h("main", { tabindex: -1 }, content),
  ];
}

function account() {
  const { holder, role, version } = session.server ?? {};
  const onchange = (event) => localStorage.setItem(THEME, (root.dataset.theme = event.target.value));
  return h(
    ".account",
    role === "read-only" && tag("read-only", "This session can look, and can change nothing."),
    holder && h("span.holder.muted.optional", { title: `${role}, on Stoker ${version}` }, holder),
    h(
      "select.small",
      { "aria-label": "Theme", value: root.dataset.theme, onchange },
      ["Auto", "Light", "Dark"].map((name) => h("option", { value: name.toLowerCase() }, name)),
    ),
    h("button.small", { onclick: signOut }, "Sign out"),
  );
}
