// A code from `stoker ui`, or a pasted token, is traded for a session.

import { tell } from "./acting.js";
import { request } from "./api.js";
import { h, redraw } from "./dom.js";
import { brand } from "./frame.js";
import { callout, prose } from "./parts.js";
import { forgetAll, keep, session } from "./session.js";

const SIGN_OUT_SECONDS = 5;

async function signIn(credential, refusal) {
  try {
    const { token, role } = await request("POST", "session", { token: credential });
    keep(token, role);
  } catch (error) {
    session.notice = error.status === 401 ? refusal : error.message;
  }
}

export async function signInFromAddress() {
  const [, code] = location.hash.match(/^#code=([\w-]+)$/) ?? [];
  if (!code) return;
  history.replaceState(null, "", "#/");
  await signIn(code, "That link has been used, or is too old. Run `stoker ui` for a new one.");
  if (session.token && session.notice) tell(session.notice, true);
}

/** The browser forgets the session at once, since whoever signs out may walk away. Only the server can end it. */
export async function signOut() {
  const signal = AbortSignal.timeout(SIGN_OUT_SECONDS * 1000);
  const answers = Promise.allSettled(forgetAll().map((token) => request("DELETE", "session", { token, signal })));
  redraw();
  const failure = (await answers).find(({ reason }) => reason && reason.status !== 401);
  if (!failure) return;
  session.notice =
    `This browser has forgotten your session, but the server has not ended it. ${failure.reason.message} ` +
    "`stoker ui --sign-out` ends it once the server is back.";
  if (session.token) tell(session.notice, true);
}

export function signInForm() {
  async function onsubmit(event) {
    event.preventDefault();
    const token = event.target.elements.token.value.trim();
    const refusal = "That is not a token of this server.";
    if (/^[\w-]+$/.test(token)) await signIn(token, refusal);
    else session.notice = refusal;
  }
  return h(
    "main.sign-in",
    h(
      "form.panel",
      { onsubmit },
      brand(),
      h("h1", "Sign in"),
      h("p.muted", prose("`stoker ui` opens this page signed in. Or paste a token from `stoker token create`.")),
      session.notice && h("div", { role: "alert" }, callout("bad", prose(session.notice))),
      h(
        "label",
        "Token",
        h("input", {
          name: "token",
          type: "password",
          autocomplete: "off",
          required: true,
          drawn: (node, isNew) => isNew && node.focus(),
        }),
      ),
      h("button.primary", "Sign in"),
    ),
  );
}
