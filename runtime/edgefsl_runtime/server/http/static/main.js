// Signing in, and keeping the page in step with the server.

import "./answers.js";
import { ask, sleep } from "./api.js";
import { refreshCounts } from "./counting.js";
import { refreshGallery } from "./gallery.js";
import { updateLending } from "./lending.js";
import { refreshSightings } from "./sightings.js";
import { stage, updateStage } from "./stage.js";
import { $, h, showList } from "./ui.js";
import { showCalibration } from "./verification/testing.js";

const REFRESH = 700; // milliseconds. Polling, unlike a stream, leaves the browser's six connections to other tabs.
const EVENTS = 4;

async function signIn(token) {
  try {
    await ask("session", {}, { headers: { Authorization: `Bearer ${token.trim()}` } });
    $("token").value = $("sign-in-problem").textContent = "";
  } catch (error) {
    $("sign-in-problem").textContent = error.status === 401 ? "That is not the token." : error.message;
  }
}

async function signInFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token") ?? new URL(location).searchParams.get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname);
  await signIn(token);
}

function showFacts({ model, device, precision, mqtt, sharing, calibration }) {
  const facts = [
    ["minor", model],
    ["", `${device} · ${precision}`],
    calibration?.stale && !calibration.overridden && ["bad", "calibration stale"],
    mqtt && (mqtt.connected ? ["minor", "MQTT connected"] : ["bad", "MQTT offline"]),
    sharing && (sharing.in_step ? ["minor", `sharing ${sharing.name}`] : ["bad", `${sharing.name}: catching up`]),
  ];
  showList($("facts"), facts.filter(Boolean), (each) => each, ([kind, text]) => h(`span.clipped.${kind}`, {}, text));
}

function showEvents({ events }) {
  const row = ({ event, label, status, source, timestamp }) =>
    h(
      "li",
      {},
      h("b.clipped", {}, label ?? (status ? "An object" : source)),
      h("span", {}, event),
      h("time", {}, new Date(1000 * timestamp).toLocaleTimeString()),
    );
  showList($("events"), events.slice(-EVENTS).reverse(), (each) => each, row);
}

async function refresh() {
  let status = null;
  let isLocked = false;
  try {
    status = await ask("status");
  } catch (error) {
    isLocked = error.status === 401;
  }
  $("sign-in").hidden = !isLocked;
  document.querySelector("main").hidden = $("api-link").hidden = isLocked;
  updateStage(status);
  updateLending(status);
  if (!status) return;
  showFacts(status);
  showEvents(status);
  showCalibration(status);
  await Promise.allSettled([refreshGallery(status.revision), refreshSightings(), refreshCounts(status)]);
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn($("token").value).then(refresh);
};
addEventListener("hashchange", signInFromLink);
stage.addEventListener("camera", refresh);

await signInFromLink();
for (;;) {
  await refresh();
  await sleep(REFRESH);
  await new Promise(requestAnimationFrame);
}
