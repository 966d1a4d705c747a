// The answer for the frame on show, its top candidates, and confirming or correcting it.

import { ask, form } from "../common/api.js";
import { $, h, neverShrink, on, pictureOf, setText, showList } from "../common/dom.js";
import { captionOf, isolated, shown } from "../common/names.js";
import { toast } from "../common/notices.js";
import { action } from "../common/presses.js";
import { server } from "../common/server.js";
import { undoer } from "../gallery/history.js";
import { refreshGallery, thumbnail } from "../gallery/store.js";
import { askName } from "../teaching/naming.js";
import { evidenceOf, resume, stage } from "./stage.js";

const CANDIDATES = 3;
const CLOSE = 0.5; // of the best score; a third candidate below that is no choice
const LINGER = 1500; // milliseconds for which the choices stay as they are, so that they can be read and hit
const CLICK_DELAY = 100; // milliseconds from a release to its click, at most
const LONGEST_PRESS = 3000; // as a context menu swallows the release

let chosenKey = 0;
/** The near tie on offer: its names, since when they stand, and the newest frame that had them all. */
let tie = null;
/** What the buttons act on: the `prediction` that is shown, and the `evidence` for it. */
let offer = null;
/** While a finger or the mouse is down, nothing moves under it, and the click is for the frame that it went down on. */
let pressedUntil = 0;

const keyOf = (prediction, index) => prediction.track ?? index;

function chosen() {
  const { frame, mark } = stage;
  if (mark) return mark.prediction ?? { box: mark.box, label: null, candidates: [] };
  return frame?.predictions.find((each, index) => keyOf(each, index) === chosenKey) ?? frame?.predictions[0];
}

function followTie(prediction) {
  const now = performance.now();
  if (stage.mark || tie?.track !== prediction?.track) tie = null;
  if (prediction?.status !== "ambiguous") {
    if (prediction?.status !== "unknown" || !tie || now - tie.seen > LINGER / 3) tie = null;
    return;
  }
  const isClose = ({ score }, index) => index < 2 || score > CLOSE * prediction.score;
  const names = prediction.candidates.slice(0, CANDIDATES).filter(isClose).map((each) => each.label);
  const fits = names.slice(0, 2).every((name) => tie?.names.includes(name));
  if (!tie || (!fits && now - tie.since > LINGER)) tie = { names, since: now, track: prediction.track };
  else if (!fits) return;
  Object.assign(tie, { seen: now, evidence: evidenceOf(prediction.box) });
}

function showPlaces(prediction) {
  const places = stage.frame?.predictions.length > 1 && !stage.mark ? stage.frame.predictions : [];
  const choose = (key) => (([chosenKey, tie] = [key, null]), render());
  const chip = (each, index) => h("button", { onclick: () => choose(keyOf(each, index)) });
  $("places").hidden = !server.status?.find && !(server.status?.roi?.length > 1);
  showList($("places"), places, keyOf, chip).forEach((button, index) => {
    setText(button, captionOf(places[index]));
    button.setAttribute("aria-pressed", places[index] === prediction);
  });
}

function showCandidates({ label: answer, candidates = [], data = {} } = {}) {
  const best = candidates.slice(0, CANDIDATES);
  const build = () => h("li", {}, h("span"), h("span.bar"), h("span"));
  showList($("candidates"), best, (_, index) => index, build).forEach(({ children: [name, bar, figure] }, index) => {
    const { label, score } = best[index];
    setText(name, shown(label));
    setText(figure, score.toFixed(2));
    bar.style.setProperty("--share", `${100 * Math.max(score, 0)}%`);
    bar.style.setProperty("--colour", label === answer ? "var(--accent)" : "var(--faint)");
  });
  const field = ([key, value]) =>
    h("li.clipped", { title: value }, h("small", {}, isolated(key)), " ", isolated(value));
  showList($("data"), Object.entries(data), (each) => each, field);
  const choice = (name) => h("button", { title: name, onclick: (event) => confirm(event, name) }, shown(name));
  showList($("choices"), tie?.names ?? [], (name) => name, choice);
  $("candidates").hidden = Boolean(tie);
}

function headlineOf(prediction) {
  if (!prediction) return stage.frame ? "Nothing in view" : "No picture";
  if (prediction.label) return shown(prediction.label);
  return tie ? "Which one is it?" : prediction.status ? "Unknown" : "The marked box";
}

function render() {
  if (performance.now() < pressedUntil && stage.frame) return;
  const prediction = chosen();
  const label = prediction?.label;
  followTie(prediction);
  offer = prediction && { prediction, evidence: tie?.evidence ?? evidenceOf(prediction.box) };
  showPlaces(prediction);
  showCandidates(prediction);
  setText($("label"), headlineOf(prediction));
  $("label").className = tie ? "ambiguous" : !label ? "nameless" : label.length > 20 ? "long" : "";
  setText($("confidence"), label ? `${Math.floor(100 * prediction.confidence)}% sure` : "");
  setText($("wrong"), label ? "Wrong?" : tie ? "Other" : "Name it");
  $("right").hidden = !label;
  $("wrong").hidden = !prediction;
}

const formOf = ({ image, roi }, fields) => form({ image, roi: `${roi}`, ...fields });

const confirm = action(async (_, right = offer.prediction.label) => {
  const [{ views, blocked }] = await ask("correct", formOf(offer.evidence, { right }));
  resume();
  await refreshGallery();
  const name = shown(right);
  const outcome = views ? `Learnt from this view of ${name}.` : `Confirmed ${name}. There was nothing new to learn.`;
  toast(blocked ? `${outcome} It may take a few more.` : outcome, { Undo: views && undoer() });
});

/** Ask what the picture really shows. It is taken now, as the camera will have moved on by the time of the answer. */
async function correct() {
  const { prediction: { label: given, candidates }, evidence } = offer;
  const [x1, y1, x2, y2] = evidence.roi;
  const teach = async ({ name: right, allow_twin }) => {
    const wrong = right === given ? null : given;
    const reports = await ask("correct", formOf(evidence, { wrong, right, allow_twin }));
    resume();
    return reports;
  };
  const reasons = h("div.explanation");
  askName({
    title: given ? `Not ${shown(given)}? What is it?` : "What is it?",
    picture: pictureOf(evidence.image, "What is meant", x1, y1, x2 - x1, y2 - y1),
    candidates: candidates.map((each) => each.label).filter((name) => name !== given),
    label: given ? "Its right name" : "Its name",
    nameless: given && "None of my objects",
    more: reasons,
    teach,
  });
  if (!given) return;
  const views = h("div.views.strip");
  reasons.append(h("p.hint", {}, `It most resembles these views of ${shown(given)}:`), views);
  const similar = await ask("similar", formOf(evidence, { name: given })).catch(() => []);
  views.append(...similar.map(({ view }) => thumbnail(view)));
}

const letGo = () => pressedUntil && setTimeout(() => ((pressedUntil = 0), render()), CLICK_DELAY);
on($("answers"), { pointerdown: () => (pressedUntil = performance.now() + LONGEST_PRESS) });
on(window, { pointerup: letGo, pointercancel: letGo });
on($("right"), { click: confirm });
on($("wrong"), { click: correct });
stage.watch(render, "frame", "mark");
neverShrink($("answers"));
