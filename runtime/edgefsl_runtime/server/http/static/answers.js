// The answer for the frame on show, its top candidates, and confirming or correcting it.

import { ask, form, viewUrl } from "./api.js";
import { showFields } from "./fields/fields.js";
import { refreshGallery, undoer } from "./gallery.js";
import { inPicture, stage } from "./stage.js";
import { learn } from "./teach.js";
import { $, captionOf, closeSheet, h, nameForm, openSheet, reporting, showList, toast } from "./ui.js";

const CANDIDATES = 3;
const keyOf = (prediction, index) => prediction.track ?? index;
const CLOSE = 0.5; // of the best score; a third candidate below that is no choice
const LINGER = 1500; // milliseconds for which the choices stay as they are, so that they can be read and hit
const CLICK_DELAY = 100; // milliseconds from a release to its click, at most
let chosenKey = 0;
/** The near tie on offer: its names, since when they stand, and the newest frame that had them all. */
let tie = null;
/** While a finger or the mouse is down, nothing moves under it, and the click is for the frame that it went down on. */
let pressed = false;

function chosen() {
  const predictions = stage.frame?.predictions ?? [];
  return predictions.find((each, index) => keyOf(each, index) === chosenKey) ?? predictions[0];
}

/** What a confirmation needs of the frame on show, which will be gone by then. */
const evidenceOf = ({ box }) => ({ image: stage.frame.picture, roi: `${inPicture(box)}` });

function followTie(prediction) {
  const now = performance.now();
  if (prediction?.status !== "ambiguous") {
    if (prediction?.status !== "unknown" || !tie || now - tie.seen > LINGER / 3) tie = null;
    return;
  }
  const isClose = ({ score }, index) => index < 2 || score > CLOSE * prediction.score;
  const names = prediction.candidates.slice(0, CANDIDATES).filter(isClose).map((each) => each.label);
  const fits = names.slice(0, 2).every((name) => tie?.names.includes(name));
  if (!tie || (!fits && now - tie.since > LINGER)) tie = { names, since: now };
  else if (!fits) return;
  Object.assign(tie, { seen: now, evidence: evidenceOf(prediction) });
}

const confirmAnswer = reporting(async (right, evidence) => {
  const [{ views, blocked }] = await ask("correct", form({ ...evidence, right }));
  await refreshGallery();
  const outcome = views ? `Learnt from this view of ${right}.` : `Confirmed ${right}. There was nothing new to learn.`;
  toast(blocked ? `${outcome} It may take a few more.` : outcome, { undo: views ? undoer() : undefined });
});

function render() {
  if (pressed) return;
  const prediction = chosen();
  followTie(prediction);
  const places = stage.frame?.predictions.length > 1 ? stage.frame.predictions : [];
  const chip = (each, index) => h("button", { onclick: () => ((chosenKey = keyOf(each, index)), render()) }, "…");
  showList($("places"), places, keyOf, chip).forEach((button, index) => {
    button.firstChild.data = captionOf(places[index]);
    button.setAttribute("aria-pressed", places[index] === prediction);
  });
  const nameless = tie ? "Which one is it?" : prediction ? "Unknown" : stage.frame ? "Nothing in view" : "No picture";
  $("label").textContent = prediction?.label ?? nameless;
  $("label").classList.toggle("ambiguous", Boolean(tie));
  $("confidence").textContent = prediction?.label ? `${Math.floor(100 * prediction.confidence)}% sure` : "";
  $("right").hidden = !prediction?.label;
  const evidence = prediction && evidenceOf(prediction);
  $("right").onclick = () => confirmAnswer(prediction.label, evidence);
  const choice = (name) => h("button", { title: name, onclick: () => confirmAnswer(name, tie.evidence) }, name);
  showList($("choices"), tie?.names ?? [], (name) => name, choice);
  $("choices").hidden = !tie;
  $("candidates").hidden = Boolean(tie);
  $("label").classList.toggle("nameless", !prediction?.label);
  showFields(prediction?.data);
  $("wrong").hidden = !prediction;
  $("wrong").firstChild.data = prediction?.label ? "Wrong?" : tie ? "Other" : "Name it";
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
  if (!chosen()) return;
  const { label: wrong, box, candidates } = chosen();
  const { picture, bitmap } = stage.frame;
  const [x1, y1, x2, y2] = inPicture(box);
  const roi = `${[x1, y1, x2, y2]}`;
  const crop = h("canvas.evidence", { width: x2 - x1, height: y2 - y1 });
  crop.getContext("2d").drawImage(bitmap, -x1, -y1);
  const onname = (right) => {
    closeSheet();
    learn((allow_twin) => ask("correct", form({ image: picture, roi, wrong, right, allow_twin })));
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

$("answers").addEventListener("pointerdown", () => (pressed = true));
for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, () => pressed && setTimeout(() => ((pressed = false), render()), CLICK_DELAY));
}
stage.addEventListener("frame", render);
$("wrong").onclick = reporting(correct);
render();
