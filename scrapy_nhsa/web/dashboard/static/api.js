// Talks to the service, and spells addresses.

export const ARCHIVE = "/api/v1/archive";

export class ApiError extends Error {
  /** `status` is 0 if no reply came. */
  constructor(status, detail) {
    const lines = Array.isArray(detail) ? detail.map((x) => `${x.loc.at(-1)}: ${x.msg}`) : [detail];
    super(lines.join("; "));
    this.status = status;
    this.detail = detail;
  }
}

/** Empty values are left out. */
export function address(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `${path}?${given}`.replace(/\?$/, "");
}

/** A view's whole state is in its address, so that it can be kept, sent, and signed in to. */
export const place = (query) => address("/", query);

export function go(query) {
  history.pushState(null, "", place(query));
  dispatchEvent(new Event("popstate"));
}

export const get = (path, query) => send("GET", address(path, query));

export async function send(method, path, json) {
  const headers = json ? { "Content-Type": "application/json" } : {};
  let reply;
  try {
    reply = await fetch(path, { method, headers, body: json && JSON.stringify(json) });
  } catch (error) {
    throw new ApiError(0, error.message);
  }
  if (reply.status === 401) location.reload(); // The service then shows its sign-in form.
  if (reply.ok) return reply.json();
  const refusal = await reply.json().catch(() => ({}));
  throw new ApiError(reply.status, refusal.detail ?? `HTTP ${reply.status}`);
}
