// What the server says of itself, and whether it says anything.

import { ask, giveUp, silence } from "./api.js";
import { acrossReload, inTurn, nextPaint, sleep, state } from "./state.js";

const PERIOD = 700; // milliseconds. Polling, unlike a stream, leaves the browser's six connections to other tabs.
const TIMEOUT = 4000;
const BLIP = 1200; // a shorter silence is no outage
const HOPELESS = 30_000;

/** `link` is "connecting", "online", "lost" or "locked". Only while it is online is there a `status`. */
export const server = state({ link: "connecting", status: null });

/** Tells this tab from others. */
export const sender = acrossReload("sender", () => sender) ?? Math.random().toString(36).slice(2);

export const refreshStatus = inTurn(async () => {
  const answer = await ask("status", null, { timeout: TIMEOUT }).catch((error) => error);
  if (!(answer instanceof Error)) return server.set({ link: "online", status: answer });
  if (answer.status === 401) return server.set({ link: "locked", status: null });
  if (!answer.status && silence() < BLIP) return;
  giveUp({ all: silence() > HOPELESS });
  if (server.link !== "locked") server.set({ link: "lost", status: null }); // only a valid token unlocks
});

export async function followServer() {
  for (;;) {
    await refreshStatus();
    await sleep(PERIOD);
    await nextPaint();
  }
}
