// The cameras' pictures, the labels on them, and the box that a user drags.

import { ask, sleep } from "./api.js";
import { $, captionOf, colourOf, h, showList } from "./ui.js";

const LEAST_DRAG = 12; // pixels on the screen; less is a tap
const TILE_PERIOD = 250; // milliseconds

export const stage = Object.assign(new EventTarget(), {
  camera: 0,
  /** The frame on show: the server's answers, and its picture as a Blob. */
  frame: null,
  /** While the picture is held still, the box chosen in it. */
  box: null,
  recording: false,
  /** Whether the server locates the objects. */
  finds: false,
});

let cameras = [];
let held = false;
const announce = (type) => stage.dispatchEvent(new Event(type));

async function fetchFrame(camera, query) {
  const frame = await ask(`cameras/${camera}/frame?${new URLSearchParams(query)}`);
  if (!frame) return null;
  const text = atob(frame.jpeg);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const picture = new Blob([bytes], { type: "image/jpeg" });
  return { ...frame, picture, bitmap: await createImageBitmap(picture) };
}

const nextPaint = () => new Promise(requestAnimationFrame); // which never comes while the tab is hidden

/** Each frame is asked for when the last is on the screen, so a slow link shows fewer frames and never old ones. */
async function follow() {
  for (;;) {
    await nextPaint();
    const { camera, frame: last } = stage;
    const isWanted = () => camera === stage.camera && cameras[camera]?.online && !held;
    const query = last ? { after: last.frame } : {};
    const frame = await (isWanted() ? fetchFrame(camera, query).catch(() => sleep(500)) : sleep(50));
    if (frame && isWanted()) show(frame);
    else frame?.bitmap.close();
  }
}

/** Only the tiles in sight, and one at a time: a browser has six connections, and the large picture needs one. */
async function followTiles() {
  const isInSight = (tile) => {
    const [own, strip] = [tile, $("tiles")].map((each) => each.getBoundingClientRect());
    return own.right > strip.left && own.left < strip.right;
  };
  for (;;) {
    await sleep(TILE_PERIOD);
    await nextPaint();
    for (const [index, tile] of [...$("tiles").children].entries()) {
      if (!cameras[index]?.online || !isInSight(tile)) continue;
      const bitmap = await fetch(`api/cameras/${index}/snapshot.jpg?small=true`)
        .then(async (response) => createImageBitmap(await response.blob()))
        .catch(() => null);
      if (bitmap) paint(tile.firstChild, bitmap);
      bitmap?.close();
    }
  }
}

function paint(canvas, bitmap) {
  const { width, height } = bitmap;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
}

function show(frame) {
  stage.frame?.bitmap.close();
  stage.frame = frame;
  if (frame) {
    $("picture").style.setProperty("--ratio", frame.size[0] / frame.size[1]);
    paint($("video"), frame.bitmap);
  }
  const predictions = frame?.predictions ?? [];
  const boxes = showList($("boxes"), predictions, (_, index) => index, () => h("div.box", {}, h("span.clipped")));
  predictions.forEach(({ label, box }, index) => {
    place(boxes[index], box);
    boxes[index].classList.toggle("whole", String(box) === `0,0,${frame.size}`);
    boxes[index].classList.toggle("high", box[1] < 0.14 * frame.size[1]);
    boxes[index].classList.toggle("far", box[0] > 0.7 * frame.size[0]);
    boxes[index].classList.toggle("nameless", label === null);
    boxes[index].style.setProperty("--colour", colourOf(label));
    boxes[index].firstChild.textContent = captionOf(predictions[index]);
  });
  announce("frame");
}

function place(element, [x1, y1, x2, y2]) {
  const [across, down] = stage.frame.size.map((side) => (pixels) => `${(100 * pixels) / side}%`);
  Object.assign(element.style, { left: across(x1), top: down(y1), width: across(x2 - x1), height: down(y2 - y1) });
}

/** A box of the frame on show, in pixels of its picture, which may be smaller than the camera's. */
export function inPicture(box) {
  const scale = stage.frame.bitmap.width / stage.frame.size[0];
  return box.map((value, index) => (index < 2 ? Math.floor : Math.ceil)(value * scale));
}

export function resume() {
  held = false;
  select(null);
}

function select(box) {
  stage.box = box;
  $("selection").hidden = $("resume").hidden = !box;
  $("boxes").hidden = Boolean(box);
  if (box) place($("selection"), box);
  announce("box");
}

/** Stop the picture, and get it at full size, as a small box needs every pixel. */
async function hold() {
  const { camera, frame } = stage;
  held = true;
  const full = await fetchFrame(camera, { full: true }).catch(() => null);
  if (full && held && stage.frame === frame && String(full.size) === String(frame.size)) show(full);
}

export function pointOf(event) {
  const { left, top, width, height } = $("picture").getBoundingClientRect();
  const shares = [(event.clientX - left) / width, (event.clientY - top) / height];
  return shares.map((share, axis) => Math.round(Math.min(Math.max(share, 0), 1) * stage.frame.size[axis]));
}

function startDrag(down) {
  if (!stage.frame || stage.recording || down.button !== 0) return;
  const picture = $("picture");
  const [x, y] = pointOf(down);
  const tapped = stage.frame.predictions.find(({ box }) => box[0] <= x && x < box[2] && box[1] <= y && y < box[3]);
  let dragged = false;
  if (!held) hold();
  picture.setPointerCapture(down.pointerId);
  picture.onpointermove = (move) => {
    dragged ||= Math.min(Math.abs(move.clientX - down.clientX), Math.abs(move.clientY - down.clientY)) >= LEAST_DRAG;
    if (!dragged || !stage.frame) return;
    const [toX, toY] = pointOf(move);
    select([Math.min(x, toX), Math.min(y, toY), Math.max(x, toX), Math.max(y, toY)]);
  };
  picture.onpointerup = picture.onpointercancel = () => {
    picture.onpointermove = picture.onpointerup = picture.onpointercancel = null;
    if (dragged) return;
    if (tapped && !stage.box && String(tapped.box) !== `0,0,${stage.frame?.size}`) select(tapped.box);
    else resume();
  };
}

/** Follow the server's `status`, or with null its absence. */
export function updateStage(status) {
  cameras = status?.cameras ?? [];
  stage.finds = Boolean(status?.find);
  if (status && stage.camera >= cameras.length) stage.camera = 0; // the server has come back with fewer
  showList($("tiles"), cameras, (each) => each.camera, tileOf).forEach((tile, index) => {
    const { online, present, source } = cameras[index];
    tile.classList.toggle("offline", !online);
    tile.setAttribute("aria-pressed", index === stage.camera);
    tile.title = source;
    const labels = present.map((each) => each.label).join(", ") || "–";
    tile.lastChild.textContent = `${index} · ${online ? labels : "offline"}`;
  });
  $("tiles").hidden = cameras.length < 2;
  const camera = cameras[stage.camera];
  $("source").textContent = camera?.source ?? "";
  $("rate").textContent = camera?.online ? `${camera.fps.toFixed(0)} fps on ${status.device}` : "";
  $("curtain").hidden = Boolean(camera?.online) || held;
  const reason = camera ? camera.problem ?? "Waiting for the camera…" : "The server cannot be reached.";
  $("curtain-text").textContent = reason;
  if (!$("curtain").hidden && stage.frame) show(null);
}

function tileOf({ camera }) {
  const onclick = () => {
    stage.camera = camera;
    resume();
    show(null);
    announce("camera");
  };
  return h("button.tile", { onclick }, h("canvas"), h("span.clipped"));
}

$("picture").onpointerdown = startDrag;
$("resume").onclick = resume;
follow();
followTiles();
