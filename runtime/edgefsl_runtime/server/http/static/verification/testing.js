// The calibration, and testing and calibrating the gallery on a folder of labelled photos.

import { ask, form } from "../api.js";
import { $, closeSheet, h, openSheet, plural, reporting, toast } from "../ui.js";

const MOST_PHOTOS = 990; // a request has at most 1,000 fields
const MOST_BYTES = 63 * 2 ** 20;
const MISTAKES_SHOWN = 24;
const PHOTO = /\.(jpe?g|png|webp|bmp|tiff?|hei[cf]|avif)$/i;
const FIGURES = {
  right: "Named rightly",
  misnamed: "Misnamed",
  untaught_named: "Untaught things named",
  wrong_among_named: "Wrong among the names given",
};

let calibration = null;
let roi;

/** Follow the server's `status`. */
export function showCalibration(status) {
  ({ calibration } = status);
  roi = status.roi?.length === 1 && !status.find ? `${status.roi[0]}` : undefined;
  const text = calibration?.message ?? "Not calibrated. A test on new photos shows how often names are wrong.";
  if ($("calibration-text").textContent !== text) $("calibration-text").textContent = text;
  $("calibration").className = !calibration ? "" : calibration.stale || calibration.overridden ? "stale" : "assured";
}

/** The photos of a chosen folder, by their paths in it. The first part of each path is what the photo shows. */
function labelled(files) {
  const photos = new Map();
  for (const file of files) {
    const parts = file.webkitRelativePath.split("/").slice(1);
    if (parts.length > 1 && PHOTO.test(file.name) && !parts.some((part) => part.startsWith("."))) {
      photos.set(parts.join("/"), new File([file], parts.join("/"), { type: file.type }));
    }
  }
  if (!photos.size) throw new Error("That folder has no subfolders with photos. Each name needs one.");
  const bytes = [...photos.values()].reduce((sum, file) => sum + file.size, 0);
  if (photos.size > MOST_PHOTOS || bytes > MOST_BYTES) {
    throw new Error(`The page can send up to ${MOST_PHOTOS} photos and 63 MB. Choose fewer photos, or smaller ones.`);
  }
  return photos;
}

function request(photos, more) {
  return form({ images: [...photos.values()], names: [...photos.keys()].map((path) => path.split("/")[0]), roi, ...more });
}

/** A canvas, since the page may load images from the server only. It stays blank for a format that the browser lacks. */
function pictureOf(blob, label, options) {
  const canvas = h("canvas", { label, role: "img" });
  const draw = (bitmap) => {
    Object.assign(canvas, { width: bitmap.width, height: bitmap.height }).getContext("2d").drawImage(bitmap, 0, 0);
    bitmap.close();
  };
  createImageBitmap(blob, options).then(draw, () => {});
  return canvas;
}

/** Show in `place` what `work` gives, or why it failed. `button` rests meanwhile. */
async function showing(place, button, waiting, work) {
  button.disabled = true;
  place.replaceChildren(h("p.hint", {}, waiting));
  const shown = await work().catch((error) => [h("p.problem", {}, error.message)]);
  place.replaceChildren(...shown.flat().filter(Boolean));
  button.disabled = false;
}

const hints = (notes) => notes.map((note) => h("p.hint", {}, note));

async function test(photos) {
  const report = await ask("gallery/test", request(photos));
  const row = (text, value) => h("li", {}, h("span", {}, text), h("b", {}, value));
  const figures = Object.entries(FIGURES).filter(([key]) => report[key] !== null);
  const plot = new Blob([Uint8Array.from(atob(report.plot), (each) => each.charCodeAt(0))], { type: "image/jpeg" });
  const failed = report.mistakes.slice(0, MISTAKES_SHOWN).map(({ source, truth, label }) => {
    const picture = photos.has(source) && pictureOf(photos.get(source), source, { resizeWidth: 240 });
    const caption = h("figcaption", {}, `${truth}: ${label ? `called ${label}` : "no name"}`);
    return h("figure", { title: source }, picture, caption);
  });
  return [
    h("h3", {}, `On ${plural(report.photos, "photo")}`),
    h("ul", {}, figures.map(([key, meaning]) => row(meaning, `${report[key].toFixed(1)}%`))),
    hints(report.notes),
    calibrating(photos),
    pictureOf(plot, "Right against wrong names"),
    report.confusions.length > 0 && h("h3", {}, "Most confused"),
    h("ul", {}, report.confusions.map(({ truth, label, count }) => row(`${truth} called ${label}`, `${count}×`))),
    failed.length > 0 && h("h3", {}, `${plural(report.mistakes.length, "photo")} failed`),
    h("div.views", {}, failed),
  ];
}

function calibrating(photos) {
  const limits = { type: "number", min: 0.01, max: 50, step: "any", required: true };
  const bound = h("input", { ...limits, value: calibration?.max_wrong ?? 5, label: "Most wrong names, in percent" });
  const button = h("button.primary.fit", {}, "Calibrate");
  const outcome = h("div.findings", { role: "status" });
  const onsubmit = (event) => {
    event.preventDefault();
    showing(outcome, button, "Calibrating…", async () => {
      const { message, notes } = await ask("gallery/calibration", request(photos, { max_wrong: bound.value }));
      return [h("p", {}, message), hints(notes)];
    });
  };
  return [h("form.row", { onsubmit }, h("span.fit", {}, "At most"), bound, h("span", {}, "% wrong"), button), outcome];
}

function open() {
  const findings = h("div.findings");
  const choose = h("button", { onclick: () => folder.click() }, "Choose a folder");
  const onchange = () => {
    const files = [...folder.files];
    folder.value = "";
    if (files.length) showing(findings, choose, "Testing…", async () => test(labelled(files)));
  };
  const folder = h("input", { type: "file", webkitdirectory: true, hidden: true, onchange });
  const remove = reporting(async () => {
    await ask("gallery/calibration", null, { method: "DELETE" });
    closeSheet();
    toast("Removed the calibration.");
  });
  const how = "Choose a folder of new photos, with a subfolder for each name. Other subfolders hold untaught things.";
  openSheet(
    "Test the gallery",
    h("p.hint", {}, how),
    h("div.row", {}, choose, calibration && h("button.danger", { onclick: remove }, "Remove calibration")),
    folder,
    findings,
  );
}

$("test").onclick = open;
