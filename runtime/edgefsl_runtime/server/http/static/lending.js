// Lending this device's camera to a server that has none.

import { ask, sleep } from "./api.js";
import { $, h, reporting } from "./ui.js";

const RATE = 20;
const SIDE = 960;
const INSECURE =
  "Browsers lend their camera only to a secure page. Open this one as localhost on the server itself, or start " +
  "edgefsl serve with --certificate and use https. “Add photos” works as it is, and can take pictures on a phone.";
const sender = Math.random().toString(36).slice(2);

let stream = null;
let facing = "environment";

export function updateLending(status) {
  const isWanted = Boolean(status?.browser) && !status.cameras[0].online && !stream;
  $("lend").hidden = !isWanted || !isSecureContext;
  if (isWanted) $("curtain-text").textContent = isSecureContext ? "This server has no camera of its own." : INSECURE;
}

function stop() {
  stream?.getTracks().forEach((track) => track.stop());
  stream = null;
  $("stop-lending").hidden = $("flip").hidden = true;
}

async function lend() {
  stop();
  const wish = { video: { facingMode: facing, width: { ideal: 1280 } } };
  const own = (stream = await navigator.mediaDevices.getUserMedia(wish).catch((error) => {
    const remedy = error.name === "NotAllowedError" ? "Allow it in this page's settings" : "Check that it is free";
    throw new Error(`The browser gave no camera (${error.message}). ${remedy}, and try again.`);
  }));
  try {
    const devices = await navigator.mediaDevices.enumerateDevices();
    $("flip").hidden = devices.filter((each) => each.kind === "videoinput").length < 2;
    $("stop-lending").hidden = false;
    $("lend").hidden = true;
    const video = h("video", { srcObject: own, muted: true, playsInline: true });
    await video.play();
    const canvas = h("canvas");
    while (stream === own && own.active) await Promise.all([send(video, canvas), sleep(1000 / RATE)]);
  } finally {
    if (stream === own) stop();
  }
}

async function send(video, canvas) {
  const scale = Math.min(1, SIDE / Math.max(video.videoWidth, video.videoHeight));
  Object.assign(canvas, { width: video.videoWidth * scale, height: video.videoHeight * scale });
  canvas.getContext("2d", { willReadFrequently: true }).drawImage(video, 0, 0, canvas.width, canvas.height);
  const picture = await new Promise((done) => canvas.toBlob(done, "image/jpeg", 0.85));
  if (!picture) return;
  await ask(`cameras/0/frame?sender=${sender}`, picture).catch((error) => {
    if (error.status) throw error;
    return sleep(1000); // the server is restarting, or the network has a gap
  });
}

$("lend").onclick = reporting(lend);
$("stop-lending").onclick = stop;
$("flip").onclick = reporting(() => {
  facing = facing === "user" ? "environment" : "user";
  return lend();
});
