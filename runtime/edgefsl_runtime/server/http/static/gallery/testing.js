// The calibration, and testing and calibrating the gallery on a folder of labelled photos.

import { ask, forOperator, form, jpegOf, remove } from "../common/api.js";
import { $, h, on, pictureOf, plural, setText } from "../common/dom.js";
import { shown, withNames } from "../common/names.js";
import { toast } from "../common/notices.js";
import { action } from "../common/presses.js";
import { server } from "../common/server.js";
import { openSheet } from "../common/sheets.js";
import { MOST_PHOTOS, firstBatch, isHidden, isPhoto } from "../teaching/files.js";
import { gallery } from "./store.js";

const MISTAKES_SHOWN = 24;
const FIGURES = {
  right: "Named rightly",
  misnamed: "Misnamed",
  untaught_named: "Untaught things named",
  wrong_among_named: "Wrong among the names given",
};

let calibration = null;
let roi;

function showCalibration() {
  const { status } = server;
  if (!status) return;
  ({ calibration } = status);
  roi = status.roi?.length === 1 && !status.find ? `${status.roi[0]}` : undefined;
  const text = calibration?.message ?? "Not calibrated. A test on new photos shows how often names are wrong.";
  setText($("calibration-text"), text);
  $("calibration").className = !calibration ? "" : calibration.stale || calibration.overridden ? "stale" : "assured";
}

/** The photos of a chosen folder, by their paths in it. The first part of each path is what the photo shows. */
function labelled(files) {
  const photos = new Map();
  for (const file of files) {
    const parts = file.webkitRelativePath.split("/").slice(1);
    if (parts.length > 1 && isPhoto(file.name) && !parts.some(isHidden)) {
      photos.set(parts.join("/"), new File([file], parts.join("/"), { type: file.type }));
    }
  }
  if (!photos.size) throw new Error("That folder has no subfolders with photos. Each name needs one.");
  if (firstBatch([...photos.values()]).length < photos.size) {
    throw new Error(`The page can send up to ${MOST_PHOTOS} photos and 63 MB. Choose fewer photos, or smaller ones.`);
  }
  return photos;
}

function request(photos, more) {
  const names = [...photos.keys()].map((path) => path.split("/")[0]);
  return form({ images: [...photos.values()], names, roi, ...more });
}

/** Show in `place` what `work` gives, or why it failed. `button` rests meanwhile. */
async function showing(place, button, waiting, work) {
  button.disabled = true;
  place.replaceChildren(h("p.hint", {}, waiting));
  const outcome = await work().catch((error) => [h("p.problem", {}, withNames(error.message))]);
  place.replaceChildren(...outcome.flat().filter(Boolean));
  button.disabled = false;
}

const hints = (notes) => notes.map((note) => h("p.hint", {}, withNames(forOperator(note))));

async function test(photos) {
  const report = await ask("gallery/test", request(photos));
  const row = (text, value) => h("li", {}, h("span", {}, text), h("b", {}, value));
  const confusion = ({ truth, label, count }) => row(`${shown(truth)} called ${shown(label)}`, `${count}×`);
  const figures = Object.entries(FIGURES).filter(([key]) => report[key] !== null);
  const failed = report.mistakes.slice(0, MISTAKES_SHOWN).map(({ source, truth, label }) => {
    const picture = photos.has(source) && pictureOf(photos.get(source), source, { resizeWidth: 240 });
    const caption = h("figcaption", {}, `${shown(truth)}: ${label ? `called ${shown(label)}` : "no name"}`);
    return h("figure", { title: source }, picture, caption);
  });
  return [
    h("h3", {}, `On ${plural(report.photos, "photo")}`),
    h("ul", {}, figures.map(([key, meaning]) => row(meaning, `${report[key].toFixed(1)}%`))),
    hints(report.notes),
    calibrating(photos),
    pictureOf(jpegOf(report.plot), "Right against wrong names"),
    report.confusions.length > 0 && h("h3", {}, "Most confused"),
    h("ul", {}, report.confusions.map(confusion)),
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
  const uncalibrate = action(async () => {
    await remove("gallery/calibration");
    close();
    toast("Removed the calibration.");
  });
  const how = "Choose a folder of new photos, with a subfolder for each name. Other subfolders hold untaught things.";
  const { close } = openSheet("Test the gallery", [
    h("p.hint", {}, how),
    h("div.row", {}, choose, calibration && h("button.danger", { onclick: uncalibrate }, "Remove calibration")),
    folder,
    findings,
  ]);
}

server.watch(showCalibration);
gallery.watch(() => ($("calibration").hidden = !gallery.objects.length));
on($("test"), { click: open });
