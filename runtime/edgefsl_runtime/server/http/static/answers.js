// The answer for the frame on show, its top candidates, and correcting it.

import { ask, form, viewUrl } from "./api.js";
import { inPicture, stage } from "./stage.js";
import { learn } from "./teach.js";
import { $, closeSheet, h, nameForm, openSheet, reporting, showList } from "./ui.js";

const CANDIDATES = 3;
const keyOf = (prediction, index) => prediction.track ?? index;
let chosenKey = 0;

function chosen() {
  const predictions = stage.frame?.predictions ?? [];
  return predictions.find((each, index) => keyOf(each, index) === chosenKey) ?? predictions[0];
}

function render() {
  const prediction = chosen();
  const places = stage.frame?.predictions.length > 1 ? stage.frame.predictions : [];
  const chip = (each, index) => h("button", { onclick: () => ((chosenKey = keyOf(each, index)), render()) }, "…");
  showList($("places"), places, keyOf, chip).forEach((button, index) => {
    button.firstChild.data = places[index].label ?? "unknown";
    button.setAttribute("aria-pressed", places[index] === prediction);
  });
  $("label").textContent = prediction ? prediction.label ?? "Unknown" : stage.frame ? "Nothing in view" : "No picture";
  $("label").classList.toggle("nameless", !prediction?.label);
  $("wrong").hidden = !prediction;
  $("wrong").firstChild.data = prediction?.label ? "Wrong?" : "Name it";
  const rows = (prediction?.candidates ?? []).slice(0, CANDIDATES).map(({ label, score }) => {
    const bar = h("span.bar");
    bar.style.setProperty("--share", `${100 * Math.max(score, 0)}%`);
    bar.style.setProperty("--colour", label === prediction.label ? "var(--accent)" : "var(--faint)");
    return h("li", {}, h("span.clipped", {}, label), bar, h("span", {}, score.toFixed(2)));
  });
  $("candidates").replaceChildren(...rows);
}

/** Ask what the picture really shows. It is taken now, as the camera will have moved on by the time of the answer. */
async function correct() {
  const { label: wrong, box, candidates } = chosen();
  const { picture, bitmap } = stage.frame;
  const [x1, y1, x2, y2] = inPicture(box);
  const roi = `${[x1, y1, x2, y2]}`;
  const crop = h("canvas.evidence", { width: x2 - x1, height: y2 - y1 });
  crop.getContext("2d").drawImage(bitmap, -x1, -y1);
  const onname = (right) => {
    closeSheet();
    if (wrong) learn((allow_twin) => ask("correct", form({ image: picture, roi, wrong, right, allow_twin })));
    else learn((allow_twin) => ask("enroll", form({ images: picture, roi, name: right, allow_twin })));
  };
  const others = candidates.map((each) => each.label).filter((name) => name !== wrong);
  const reasons = h("div.views");
  const why = h("p.hint", { hidden: true }, `It most resembles these views of ${wrong}:`);
  openSheet(
    wrong ? `Not ${wrong}? What is it?` : "What is it?",
    crop,
    h("div.chips", {}, others.map((name) => h("button", { onclick: () => onname(name) }, name))),
    nameForm({ label: "Its right name", action: "Teach", onname }),
    wrong && h("button", { onclick: () => onname(null) }, "None of my objects"),
    why,
    reasons,
  );
  const similar = wrong ? await ask("similar", form({ image: picture, roi, name: wrong })) : [];
  reasons.append(...similar.map(({ view }) => h("img", { src: viewUrl(view), alt: "" })));
  why.hidden = !similar.length;
}

stage.addEventListener("frame", render);
$("wrong").onclick = reporting(correct);
render();
