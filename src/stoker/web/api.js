// The control API. Addresses are relative, so a proxy may put the server under any path.

import { redraw } from "./dom.js";
import { forget, session } from "./session.js";

const READ_SECONDS = 20;

/** `status` is 0 if the server gave no answer. */
export class ApiError extends Error {
  constructor(message, status, code) {
    super(message);
    Object.assign(this, { status, code });
  }
}

/** A template tag that escapes its values: path`workloads/${name}/logs`. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export const get = (route, query) => request("GET", route, { query });
export const post = (route, body, query) => request("POST", route, { body, query });

export async function request(method, route, { query = {}, body, token = session.token, signal } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null)).toString();
  const headers = { Authorization: `Bearer ${token}`, ...(body && { "Content-Type": "application/json" }) };
  signal ??= method === "GET" ? AbortSignal.timeout(READ_SECONDS * 1000) : null;
  const options = {
    method,
    headers,
    signal,
    body: body && JSON.stringify(body),
    credentials: "omit",
    cache: "no-store",
  };
  let response, text;
  try {
    response = await fetch(`api/v1/${route}${search && "?"}${search}`, options);
    text = await response.text();
  } catch {
    throw new ApiError("The server doesn't answer.", 0);
  }
  const answer = parsed(text);
  if (response.ok && (answer !== undefined || !text)) return answer;
  if (!answer?.code) {
    const isAway = response.status !== 500; // then it is a proxy that answers
    throw new ApiError(
      isAway ? "The server doesn't answer." : "The server failed. Its log says why.",
      isAway ? 0 : 500,
    );
  }
  if (response.status === 401 && token === session.token) {
    forget("Your session has ended, or its token was revoked.");
    redraw();
  }
  throw new ApiError(answer.error, response.status, answer.code);
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
