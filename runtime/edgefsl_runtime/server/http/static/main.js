// The page as a whole: whether it is locked or cut off, and the facts in its header.

import "./camera/answers.js";
import "./camera/counting.js";
import "./camera/events.js";
import "./camera/lending.js";
import "./camera/marking.js";
import "./camera/tiles.js";
import { $, h, showList } from "./common/dom.js";
import { hideToast } from "./common/notices.js";
import { followServer, refreshStatus, server } from "./common/server.js";
import { closeDialogs } from "./common/sheets.js";
import { offerSignIn } from "./common/sign-in.js";
import "./gallery/list.js";
import "./gallery/testing.js";
import "./gallery/warnings.js";
import "./teaching/lesson.js";
import "./teaching/photos.js";
import "./teaching/sightings.js";

function factsOf({ model, device, precision, mqtt, sharing, calibration }) {
  return [
    ["minor", model],
    ["minor", `${device} · ${precision}`],
    calibration?.stale && !calibration.overridden && ["bad", "calibration stale"],
    mqtt && (mqtt.connected ? ["minor", "MQTT connected"] : ["bad", "MQTT offline"]),
    sharing && (sharing.in_step ? ["minor", `sharing ${sharing.name}`] : ["bad", `${sharing.name}: catching up`]),
  ].filter(Boolean);
}

const main = document.querySelector("main");

server.watch(() => {
  const { link, status } = server;
  const isLocked = link === "locked";
  if (isLocked && !main.hidden) {
    closeDialogs();
    hideToast();
  }
  if (isLocked || status) main.hidden = $("api-link").hidden = isLocked;
  $("sign-in").hidden = !isLocked;
  $("offline").hidden = link !== "lost";
  main.classList.toggle("lost", link === "lost");
  showList($("facts"), status ? factsOf(status) : [], (each) => each, ([kind, text]) => h(`span.${kind}`, {}, text));
});

await offerSignIn(refreshStatus);
followServer();
