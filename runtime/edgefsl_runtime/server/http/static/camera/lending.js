// Lending this device's camera to a server that has none.

import { ask, remove } from "../common/api.js";
import { $, h, on } from "../common/dom.js";
import { showFailure } from "../common/notices.js";
import { refreshStatus, sender, server } from "../common/server.js";
import { acrossReload, sleep, state } from "../common/state.js";
import { stage } from "./stage.js";

const RATE = 20;
const SIDE = 960;
const TIMEOUT = 10_000; // milliseconds
const PATH = `cameras/0/frame?sender=${sender}`;

/** `facing` is the camera that is wanted, or null. One loop follows the wishes, so no stream is ever left running. */
const lending = state({ facing: null, wishes: 0, hasSeveral: false });
let isRunning = false;
let stopStream = () => {};
let beforeReload = acrossReload("lending", () => lending.facing);

async function openCamera(facingMode) {
  try {
    return await navigator.mediaDevices.getUserMedia({ video: { facingMode, width: { ideal: 1280 } } });
  } catch ({ name, message }) {
    const remedy = name === "NotAllowedError" ? "Allow it in this page's settings" : "Check that it is free";
    throw new Error(`The browser gave no camera (${message}). ${remedy}, and try again.`);
  }
}

async function lendWhileWanted({ facing, wishes }) {
  const stream = await openCamera(facing);
  stopStream = () => stream.getTracks().forEach((track) => track.stop());
  try {
    const devices = await navigator.mediaDevices.enumerateDevices();
    lending.set({ hasSeveral: devices.filter((each) => each.kind === "videoinput").length > 1 });
    const [video, canvas] = [h("video", { srcObject: stream, muted: true, playsInline: true }), h("canvas")];
    video.play().catch(() => {}); // which fails if the camera is stopped first
    while (lending.wishes === wishes) {
      if (!stream.active) throw new Error("This device's camera has stopped.");
      await Promise.all([video.videoWidth && send(video, canvas), sleep(1000 / RATE)]);
    }
  } finally {
    stopStream();
  }
}

async function send(video, canvas) {
  const scale = Math.min(1, SIDE / Math.max(video.videoWidth, video.videoHeight));
  Object.assign(canvas, { width: video.videoWidth * scale, height: video.videoHeight * scale });
  canvas.getContext("2d", { willReadFrequently: true }).drawImage(video, 0, 0, canvas.width, canvas.height);
  const picture = await new Promise((done) => canvas.toBlob(done, "image/jpeg", 0.85));
  if (!picture) return;
  await ask(PATH, picture, { timeout: TIMEOUT }).catch((error) => {
    if (error.status < 500) throw error;
    return sleep(500); // the server is restarting, or the network has a gap
  });
}

async function wish(facing) {
  stopStream(); // at once, as a frame may be long on its way
  lending.set({ facing, wishes: lending.wishes + 1 });
  if (isRunning) return;
  isRunning = true;
  try {
    while (lending.facing) await lendWhileWanted(lending);
  } catch (error) {
    lending.set({ facing: null });
    if (error.status !== 401) showFailure(error);
  }
  isRunning = false;
  remove(PATH).then(refreshStatus, () => {});
}

function render() {
  const { status } = server;
  const isWanted = Boolean(status?.browser) && !status.cameras[0].online && !lending.facing;
  $("lend").hidden = !isWanted || !isSecureContext;
  $("insecure").hidden = !isWanted || isSecureContext;
  $("stop-lending").hidden = !lending.facing;
  $("flip").hidden = !lending.facing || !lending.hasSeveral;
  $("flip").disabled = stage.recording;
}

server.watch(() => {
  if (server.link === "locked" && lending.facing) wish(null);
  if (server.status?.browser && beforeReload) wish(beforeReload);
  if (server.status) beforeReload = null;
  render();
});
lending.watch(render);
stage.watch(render, "recording");
on($("lend"), { click: () => wish("environment") });
on($("stop-lending"), { click: () => wish(null) });
on($("flip"), { click: () => wish(lending.facing === "user" ? "environment" : "user") });
