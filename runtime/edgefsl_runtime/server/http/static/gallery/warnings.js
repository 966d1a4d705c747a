// What a check of the gallery has found, each with the buttons that mend it.

import { ask } from "../common/api.js";
import { $, h, on, setText, showList } from "../common/dom.js";
import { shown } from "../common/names.js";
import { action } from "../common/presses.js";
import { openSheet } from "../common/sheets.js";
import { inTurn, state } from "../common/state.js";
import { offerName } from "../teaching/name.js";
import { edit } from "./history.js";
import { join, openObject, removeView } from "./object.js";
import { entryOf, gallery, thumbnail } from "./store.js";

const MOST_SHOWN = 120;
const MOST_CHECKED = 1000; // objects; a check compares them pair by pair, so more are checked only on request
const DELAY = 1000; // milliseconds; just after teaching, the processor is better spent on the new label

const check = state({ warnings: [] });
const list = $("warnings");
let timer;

const load = async () => check.set(await ask("gallery/check"));
const refresh = inTurn(load);
const forgetNegatives = (name) => edit("forget", { name, negatives: true }, `Forgot what ${shown(name)} is not.`);
const addViews = (name) => ({ "Add views": () => offerName(name) });

/** For each kind, the warning in an operator's words and its remedies. The server's own words are for a terminal. */
const KINDS = {
  confusable: ([first, second]) => [
    `${shown(first)} and ${shown(second)} get mixed up. Teach the sides on which they differ, or join them.`,
    {
      [`Add views of ${shown(first)}`]: () => offerName(first),
      [`Add views of ${shown(second)}`]: () => offerName(second),
      "Join them": () => join(first, second, { either: true }),
    },
  ],
  mislabelled: ([name, rival], view) => [
    `This view of ${shown(name)} ${rival ? `looks like ${shown(rival)}` : "is unlike the others"}.`,
    { "Remove the view": () => removeView(name, view), "Show all": () => openObject(name) },
  ],
  "ruled out": ([name]) => [
    `${shown(name)} gets no name. It looks like what was taught as the empty scene, or as not being it.`,
    {
      "Forget what it is not": entryOf(name).negatives.length > 0 && (() => forgetNegatives(name)),
      "Forget the empty scene": entryOf(null) && (() => edit("forget", { empty: true }, "Forgot the empty scene.")),
    },
  ],
  "few views": ([name]) => [`${shown(name)} has too few views. Five sides are a good start.`, addViews(name)],
  "alike views": ([name]) => [`The views of ${shown(name)} are nearly the same. Show other sides.`, addViews(name)],
};

function row({ kind, names, view }) {
  const [text, remedies] = KINDS[kind](names, view);
  const button = ([words, mend]) => mend && h("button", { onclick: action(mend) }, words);
  const buttons = h("div.chips", {}, Object.entries(remedies).map(button));
  return h("li", {}, view && thumbnail(view), h("p", {}, text), buttons);
}

function render() {
  // Until the next check, those about what has gone are left out.
  const objects = new Map(gallery.objects.map((each) => [each.name, each]));
  const stands = ({ names, view }) =>
    names.every((name) => objects.has(name)) && (!view || objects.get(names[0]).views.includes(view));
  const warnings = check.warnings.filter(stands);
  $("check").hidden = $("to-improve").hidden = !warnings.length;
  setText($("to-improve"), `${warnings.length} to improve`);
  setText($("check-count"), warnings.length);
  const keyOf = (each) => [each, gallery.empty.length, objects.get(each.names[0]).negatives.length];
  showList(list, warnings.slice(0, MOST_SHOWN), keyOf, row);
}

/** A phone has the list only here, since on the page it would push the gallery about after each change. */
function openWarnings() {
  openSheet("To improve", list, () => $("check").append(list));
}

gallery.watch(() => {
  const { length } = gallery.objects;
  clearTimeout(timer);
  if (length && length <= MOST_CHECKED) timer = setTimeout(refresh, DELAY);
  $("check-now").hidden = !length;
  render();
});
check.watch(render);
on($("to-improve"), { click: openWarnings });
on($("check-now"), { click: action(() => load().then(openWarnings)) });
