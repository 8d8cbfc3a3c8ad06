// Who is signed in. The browser keeps a session's token, never the one that it was made from.

const KEY = `stoker ${location.pathname}`; // servers behind one proxy share an origin

export const session = {
  /** What GET /server last said: holder, role, version and gateway_url. */
  server: null,
  /** Why the last one ended. */
  notice: null,
  token: sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
};

/** One that can change things ends with its tab. A read-only one outlasts the browser, for a screen on a wall. */
export function keep(token, role) {
  sessionStorage.removeItem(KEY);
  Object.assign(session, { token, server: null, notice: null });
  (role === "read-only" ? localStorage : sessionStorage).setItem(KEY, token);
}

export function forget(notice = null) {
  for (const storage of [sessionStorage, localStorage]) {
    if (storage.getItem(KEY) === session.token) storage.removeItem(KEY);
  }
  Object.assign(session, { token: null, server: null, notice });
}

/** Gives the tokens that were kept: this tab's, and perhaps a read-only one behind it. */
export function forgetAll() {
  const tokens = new Set([session.token, localStorage.getItem(KEY)].filter(Boolean));
  localStorage.removeItem(KEY);
  forget();
  return [...tokens];
}

export const isReadOnly = () => !["admin", "member"].includes(session.server?.role);

export function mayManage(owner) {
  const { role, holder } = session.server ?? {};
  return role === "admin" || (role === "member" && holder === owner);
}
