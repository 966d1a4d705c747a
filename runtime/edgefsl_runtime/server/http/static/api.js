// Talking to the server.

export class Refusal extends Error {
  constructor(message, status, twin) {
    super(message);
    this.twin = twin;
    this.status = status;
  }
}

/** The server's answer to a GET, or to a POST of `body`: a form, a picture, or anything else as JSON. */
export async function ask(path, body, { method = body ? "POST" : "GET", headers = {} } = {}) {
  if (body && !(body instanceof FormData || body instanceof Blob)) {
    headers = { ...headers, "Content-Type": "application/json" };
    body = JSON.stringify(body);
  }
  let response;
  try {
    response = await fetch(`api/${path}`, { method, headers, body });
    if (response.ok) return response.status === 204 ? null : await response.json();
  } catch {
    throw new Refusal("The server cannot be reached.", 0);
  }
  const failure = await response.json().catch(() => ({}));
  throw new Refusal(failure.error ?? `The server answered ${response.status}.`, response.status, failure.twin);
}

/** A form of the fields that have a value. A list gives one entry for each item. */
export function form(fields) {
  const data = new FormData();
  for (const [key, value] of Object.entries(fields)) {
    for (const item of [value ?? []].flat()) data.append(key, item);
  }
  return data;
}

export const viewUrl = (digest) => `api/gallery/views/${digest}.jpg`;
export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
