// Signs in, then keeps the open page in step with the address.

import { overlays } from "./acting.js";
import { get } from "./api.js";
import { h, mount, redraw } from "./dom.js";
import { frame } from "./frame.js";
import { empty, heading, loading } from "./parts.js";
import { Poll, refreshAll } from "./polling.js";
import { current, match, Page } from "./router.js";
import { ROUTES, SECTIONS } from "./routes.js";
import { session } from "./session.js";
import { signInForm, signInFromAddress } from "./signing-in.js";

let token = null;
let heartbeat = null;
let page = null;
let pagesOpened = 0;
let needsReload = false;

async function open() {
  const { path, query } = current();
  const [pattern, load] = ROUTES.find(([each]) => match(each, path)) ?? [];
  page?.close();
  const mine = (page = new Page(load && match(pattern, path), query));
  pagesOpened += 1;
  const start = load ? (await load().catch(notLoaded)).default : notFound;
  if (page === mine) page.view = start(page);
  redraw();
}

function notFound() {
  return () => [heading("Not found"), h(".panel", empty("There is no such page", "Choose one from the menu."))];
}

/** A browser never asks again for a module that it has failed to fetch, until the page is reloaded. */
function notLoaded(error) {
  needsReload = true;
  return {
    default: () => () =>
      h(
        ".panel",
        empty("This page can't be loaded", error.message),
        h(".more", h("button", { onclick: () => location.reload() }, "Reload")),
      ),
  };
}

async function askServer() {
  const [before, wasAway] = [session.server, heartbeat?.error];
  const server = await get("server");
  const isUpgraded = before && before.version !== server.version;
  if (isUpgraded || (wasAway && needsReload)) location.reload();
  if (session.token) session.server = server;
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
  return [frame(section?.[0], heartbeat, h(".page", { key: pagesOpened }, content())), overlays()];
}

/** Pages wait until it is known who is looking. One that fails leaves the menu working. */
function content() {
  try {
    return session.server ? page.view() : loading();
  } catch (error) {
    reportError(error);
    return h(".panel", empty("This page has failed", error.message));
  }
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
