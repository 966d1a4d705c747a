// The chosen camera's picture and the labels on it. It never shows an answer that is out of date.

import { ask, forOperator, jpegOf } from "../common/api.js";
import { $, h, paint, setText, showList } from "../common/dom.js";
import { captionOf, colourOf, shown } from "../common/names.js";
import { server } from "../common/server.js";
import { nextPaint, sleep, state } from "../common/state.js";

const STALE = 5000; // milliseconds without a frame

export const stage = state({
  camera: Math.max(parseInt(new URL(location).searchParams.get("camera")) || 0, 0),
  /** On show: the server's answers, its `picture` as a Blob, and that picture's `scale` against the camera's. */
  frame: null,
  /** Whether that frame is held still. */
  held: false,
  /** The `box` that is chosen in it, with the `prediction` if it was tapped and not drawn. */
  mark: null,
  /** What a drag on the picture is awaited for: "box", "line" or null. */
  tool: null,
  recording: false,
});

let lastNumber = null;
let shownAt = 0;

const chosenCamera = () => server.status?.cameras[stage.camera];

async function fetchFrame(path) {
  const answer = await ask(`cameras/${stage.camera}/${path}`);
  if (!answer) return null;
  const picture = jpegOf(answer.jpeg);
  const bitmap = await createImageBitmap(picture);
  return { bitmap, frame: { ...answer, picture, scale: bitmap.width / answer.size[0] } };
}

function present(fetched, isWanted) {
  if (fetched && isWanted) {
    paint($("video"), fetched.bitmap);
    [lastNumber, shownAt] = [fetched.frame.frame, performance.now()];
    stage.set({ frame: fetched.frame });
  }
  fetched?.bitmap.close();
}

/** Each frame is asked for when the last is on the screen, so a slow link shows fewer frames and never old ones. */
async function follow() {
  for (;;) {
    await nextPaint();
    const { camera } = stage;
    const isWanted = () => camera === stage.camera && chosenCamera()?.online && !stage.held;
    const path = lastNumber === null ? "frame" : `frame?after=${lastNumber}`;
    present(await (isWanted() ? fetchFrame(path).catch(() => sleep(500)) : sleep(50)), isWanted());
  }
}

/** Stop at the frame on show. That very frame is fetched again at full size, as a small box needs every pixel. */
export async function hold() {
  const { frame, held } = stage;
  if (held || !frame) return;
  stage.set({ held: true });
  if (frame.scale === 1) return;
  const full = await fetchFrame(`frames/${frame.frame}`).catch(() => null);
  present(full, stage.held && stage.frame === frame && full?.frame.time === frame.time);
}

export function resume() {
  shownAt = performance.now();
  stage.set({ held: false, mark: null, tool: null });
}

function clear() {
  $("video").width += 0; // which erases it
  stage.set({ frame: null, held: false, mark: null, tool: null });
}

export function switchCamera(camera) {
  const url = new URL(location);
  url.searchParams.set("camera", camera);
  history.replaceState(null, "", url);
  lastNumber = null;
  clear();
  stage.set({ camera });
}

/** What teaching needs of a `box` in the frame on show, which will be gone by then: the `image`, and its `roi`. */
export function evidenceOf(box) {
  const { picture, scale } = stage.frame;
  return { image: picture, roi: box.map((value, index) => (index < 2 ? Math.floor : Math.round)(value * scale)) };
}

export const isWhole = (box) => `${box}` === `0,0,${stage.frame.size}`;

export function place(element, [x1, y1, x2, y2]) {
  const [across, down] = stage.frame.size.map((side) => (pixels) => `${(100 * pixels) / side}%`);
  Object.assign(element.style, { left: across(x1), top: down(y1), width: across(x2 - x1), height: down(y2 - y1) });
}

function showBoxes() {
  const { predictions = [], size: [width, height] = [] } = stage.frame ?? {};
  if (stage.frame) $("picture").style.setProperty("--ratio", width / height);
  const build = () => h("div.box", {}, h("span"));
  showList($("boxes"), predictions, (_, index) => index, build).forEach((element, index) => {
    const { label, box } = predictions[index];
    const isFar = box[0] > width - box[2] && box[0] > 0.5 * width; // its label then runs leftwards
    place(element, box);
    element.classList.toggle("whole", isWhole(box));
    element.classList.toggle("high", box[1] < 0.2 * height);
    element.classList.toggle("far", isFar);
    element.classList.toggle("nameless", label === null);
    element.style.setProperty("--colour", colourOf(label));
    element.style.setProperty("--room", (isFar ? box[2] : width - box[0]) / width);
    setText(element.firstChild, captionOf(predictions[index]));
  });
}

function showCaption() {
  const camera = chosenCamera();
  const rate = stage.held ? "Picture held still" : `${camera?.fps.toFixed(0)} fps on ${server.status?.device}`;
  setText($("source"), shown(camera?.source ?? ""));
  setText($("rate"), stage.frame && camera ? rate : "");
  $("curtain").hidden = Boolean(stage.frame);
  $("stage").classList.toggle("recording", stage.recording);
  if (!stage.frame) setText($("curtain-text"), reasonOf(camera));
}

function reasonOf(camera) {
  if (!camera) return "The server cannot be reached.";
  if (!camera.online && server.status.browser) return "This server has no camera of its own.";
  return camera.problem ? forOperator(camera.problem) : "Waiting for the camera…";
}

server.watch(() => {
  if (server.status && !chosenCamera()) switchCamera(0); // the server has come back with fewer
  // A box that is marked can still be taught without the camera, but not without the server.
  if (!chosenCamera()?.online && !(server.status && stage.mark)) {
    lastNumber = null;
    if (stage.frame) clear();
  }
  showCaption();
});
stage.watch(showBoxes, "frame");
stage.watch(showCaption);
setInterval(() => stage.frame && !stage.held && performance.now() - shownAt > STALE && clear(), 500);
follow();
