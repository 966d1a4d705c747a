// The thumbnails of several cameras, which choose among them.

import { ask } from "../common/api.js";
import { $, h, paint, setText, showList } from "../common/dom.js";
import { shown } from "../common/names.js";
import { server } from "../common/server.js";
import { nextPaint, sleep } from "../common/state.js";
import { stage, switchCamera } from "./stage.js";

const PERIOD = 250; // milliseconds
const strip = $("tiles");

const cameras = () => (server.status?.cameras.length > 1 ? server.status.cameras : []);

function render() {
  const build = ({ camera }) =>
    h("button.tile", { onclick: () => switchCamera(camera) }, h("canvas"), h("b.clipped"), h("span.clipped"));
  showList(strip, cameras(), (each) => each.camera, build).forEach((tile, index) => {
    const { online, present, source } = cameras()[index];
    tile.classList.toggle("offline", !online);
    tile.setAttribute("aria-pressed", index === stage.camera);
    tile.disabled = stage.recording; // a lesson learns from the camera that it began on
    tile.title = source;
    setText(tile.children[1], shown(source, 18));
    setText(tile.lastChild, online ? present.map((each) => shown(each.label, 18)).join(", ") || "–" : "offline");
  });
}

function isInSight(tile) {
  const [own, all] = [tile, strip].map((each) => each.getBoundingClientRect());
  return own.right > all.left && own.left < all.right;
}

/** Only the tiles in sight, and one at a time: a browser has six connections, and the large picture needs one. */
async function follow() {
  for (;;) {
    await sleep(PERIOD);
    await nextPaint();
    for (const [index, tile] of [...strip.children].entries()) {
      if (!cameras()[index]?.online || !isInSight(tile)) continue;
      const bitmap = await ask(`cameras/${index}/snapshot.jpg?small=true`).then(createImageBitmap).catch(() => null);
      if (bitmap) paint(tile.firstChild, bitmap);
      bitmap?.close();
    }
  }
}

server.watch(render);
stage.watch(render, "camera", "recording");
follow();
