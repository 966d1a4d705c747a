// What a check of the gallery has found, each with the buttons that mend it.

import { ask } from "../common/api.js";
import { $, h, neverShrink, on, setText, showList } from "../common/dom.js";
import { shown } from "../common/names.js";
import { toast } from "../common/notices.js";
import { action } from "../common/presses.js";
import { inTurn, state } from "../common/state.js";
import { offerName } from "../teaching/name.js";
import { edit } from "./history.js";
import { join, openObject, removeView } from "./object.js";
import { entryOf, gallery, thumbnail } from "./store.js";

const MOST_SHOWN = 120;
const MOST_CHECKED = 1000; // objects; a check compares them pair by pair, so more are checked only on request
const DELAY = 1000; // milliseconds; just after teaching, the processor is better spent on the new label

const check = state({ warnings: [] });
let timer;

const load = async () => check.set(await ask("gallery/check"));
const refresh = inTurn(load);
const forgetNegatives = (name) => edit("forget", { name, negatives: true }, `Forgot what ${shown(name)} is not.`);
const addViews = (name) => ({ "Add views": () => offerName(name) });

/** For each kind, the warning in an operator's words and its remedies. The server's own words are for a terminal. */
const KINDS = {
  confusable: ([first, second]) => [
    `${shown(first)} and ${shown(second)} get mixed up. Teach the sides on which they differ, unless they are one object.`,
    {
      [`Add views of ${shown(first, 24)}`]: () => offerName(first),
      [`Add views of ${shown(second, 24)}`]: () => offerName(second),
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
  "few views": ([name]) => [`${shown(name)} has too few views. Five from different sides are a good start.`, addViews(name)],
  "alike views": ([name]) => [`The views of ${shown(name)} are nearly the same. Show other sides of it.`, addViews(name)],
};

function row({ kind, names, view }) {
  const [text, remedies] = KINDS[kind](names, view);
  const button = ([words, mend]) => mend && h("button", { onclick: action(mend) }, words);
  return h("li", {}, view && thumbnail(view), h("p", {}, text), h("div.chips", {}, Object.entries(remedies).map(button)));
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
  showList($("warnings"), warnings.slice(0, MOST_SHOWN), keyOf, row);
}

const reveal = () => $("check").scrollIntoView({ block: "center" });

gallery.watch(() => {
  const { length } = gallery.objects;
  clearTimeout(timer);
  if (length && length <= MOST_CHECKED) timer = setTimeout(refresh, DELAY);
  $("check-now").hidden = length <= MOST_CHECKED;
  render();
});
check.watch(render);
neverShrink($("warnings"));
on($("to-improve"), { click: reveal });
on($("check-now"), { click: action(() => load().then(() => ($("check").hidden ? toast("Nothing to mend.") : reveal()))) });
