// Talking to the server.

/** The server has answered, and says no. */
export class Refusal extends Error {
  constructor(message, status, twin) {
    super(message);
    Object.assign(this, { status, twin });
  }
}

/** No answer has come, so a change that was asked for may have been made or not. */
export class Unreachable extends Error {
  constructor() {
    super("The server cannot be reached. Try again when it is back.");
  }
}

const pending = new Set();
let answered = performance.now();

/** Milliseconds since the server last answered anything. */
export const silence = () => performance.now() - answered;

/** Stop waiting for what was only read, and with `all` for changes too. */
export function giveUp({ all }) {
  for (const { method, control } of pending) if (all || method === "GET") control.abort();
}

/** The server's answer to a GET, or to a POST of `body`: a form, a picture, or anything else as JSON. */
export async function ask(path, body, { method = body ? "POST" : "GET", headers = {}, timeout, keepalive } = {}) {
  if (body && !(body instanceof FormData || body instanceof Blob)) {
    headers = { ...headers, "Content-Type": "application/json" };
    body = JSON.stringify(body);
  }
  const request = { method, control: new AbortController() };
  const timer = timeout && setTimeout(() => request.control.abort(), timeout);
  let response, content;
  pending.add(request);
  try {
    response = await fetch(`api/${path}`, { method, headers, body, keepalive, signal: request.control.signal });
    const isJson = response.headers.get("Content-Type")?.includes("json");
    content = response.status === 204 ? null : await (isJson ? response.json() : response.blob());
  } catch {
    throw new Unreachable();
  } finally {
    clearTimeout(timer);
    pending.delete(request);
  }
  if (response.status > 500 && !content?.error) throw new Unreachable(); // a proxy has answered in its place
  answered = performance.now();
  if (response.ok) return content;
  const message = content?.error ? forOperator(content.error) : `The server has failed (${response.status}).`;
  throw new Refusal(message, response.status, content?.twin);
}

export const remove = (path, options) => ask(path, null, { ...options, method: "DELETE" });

/** A message without those remedies that only someone at a terminal could follow. Its cause always stays. */
export function forOperator(message) {
  const isForTerminal = (text) => /\s--[a-z]|`/.test(text);
  const sentences = message.split(/(?<=\.) (?=[A-Z`])/).map((sentence, index) => {
    const clauses = sentence.split(", or ");
    const end = clauses.findIndex(isForTerminal);
    return end > 0 ? `${clauses.slice(0, end).join(", or ")}.` : end < 0 || index === 0 ? sentence : "";
  });
  return sentences.filter(Boolean).join(" ");
}

/** A form of the fields that have a value. A list gives one entry for each item. */
export function form(fields) {
  const data = new FormData();
  for (const [key, value] of Object.entries(fields)) {
    for (const item of [value ?? []].flat()) data.append(key, item);
  }
  return data;
}

/** A JPEG that came as base64. */
export function jpegOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Blob([bytes], { type: "image/jpeg" });
}
