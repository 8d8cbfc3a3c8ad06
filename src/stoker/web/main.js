// Signs in, then keeps the open page in step with the address.

import { overlays } from "./acting.js";
import { get } from "./api.js";
import { h, mount, redraw } from "./dom.js";
import { frame } from "./frame.js";
import { empty, heading } from "./parts.js";
import { Poll, refreshAll } from "./polling.js";
import { current, match, Page } from "./router.js";
import { ROUTES, SECTIONS } from "./routes.js";
import { session } from "./session.js";
import { signInForm, signInFromAddress } from "./signing-in.js";

let token = null;
let heartbeat = null;
let page = null;
let pagesOpened = 0;

async function open() {
  const { path, query } = current();
  const [pattern, load] = ROUTES.find(([each]) => match(each, path)) ?? [];
  page?.close();
  const mine = (page = new Page(load && match(pattern, path), query));
  pagesOpened += 1;
  const start = load ? (await load()).default : notFound;
  if (page === mine) page.view = start(page);
  redraw();
}

function notFound() {
  return () => [heading("Not found"), h(".panel", empty("There is no such page", "Choose one from the menu."))];
}

async function askServer() {
  const wasAway = heartbeat?.error;
  session.server = await get("server");
  if (wasAway) setTimeout(refreshAll);
}

function view() {
  if (token !== session.token) {
    token = session.token;
    heartbeat?.stop();
    page?.close();
    heartbeat = token && new Poll(askServer, 3);
    if (token) open();
  }
  const section = SECTIONS.find(([path]) => path === current().path.split("/")[0]);
  document.title = `${token ? (page.title ?? section?.[1] ?? "Not found") : "Sign in"} · Stoker`;
  if (!token) return signInForm();
  return [frame(section?.[0], heartbeat, h(".page", { key: pagesOpened }, page.view())), overlays()];
}

addEventListener("hashchange", async () => {
  await signInFromAddress();
  if (token) await open();
  redraw();
  scrollTo(0, 0);
  document.querySelector("main")?.focus({ preventScroll: true });
});

await signInFromAddress();
mount(document.getElementById("app"), view);
