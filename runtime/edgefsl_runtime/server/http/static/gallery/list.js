// The gallery's cards, the search among them, and the names that a field suggests.

import { $, h, on, plural, setText, showList } from "../common/dom.js";
import { isolated, matcher } from "../common/names.js";
import { openFieldSheet } from "./fields.js";
import { openObject } from "./object.js";
import { entries, gallery, thumbnail, titleOf } from "./store.js";

const MOST_SHOWN = 120; // the rest are a search away
const SEARCH_FROM = 8; // objects
const NO_OBJECTS = "No objects yet. Type a name, and hold the button while you turn one.";

function render() {
  const typed = $("search").value.trim();
  const fits = matcher(typed);
  const matching = entries().filter(({ name, data = {} }) => [titleOf(name), ...Object.values(data)].some(fits));
  showList($("objects"), matching.slice(0, MOST_SHOWN), ({ name, views }) => [name, views], card);
  const count = gallery.objects.length;
  const isPart = typed || matching.length > MOST_SHOWN;
  setText($("count"), isPart ? `${Math.min(matching.length, MOST_SHOWN)} of ${count}` : count || "");
  $("objects").dataset.empty = typed ? `No object matches “${isolated(typed)}”.` : NO_OBJECTS;
  $("field-sheet").hidden = !count;
  $("search").hidden = count < SEARCH_FROM && !typed;
}

function card({ name, views }) {
  return h(
    "button.object",
    { onclick: () => openObject(name) },
    h("span.mosaic", {}, views.slice(0, 3).map((view) => thumbnail(view))),
    h("b", {}, isolated(titleOf(name))),
    h("small", {}, plural(views.length, "view")),
  );
}

/** Offer the names that fit what has been typed. A browser is slow with a list of thousands. */
function suggest({ target }) {
  if (target.list !== $("names")) return;
  const fitting = gallery.objects.map((each) => each.name).filter(matcher(target.value)).slice(0, MOST_SHOWN);
  showList($("names"), fitting, (name) => name, (value) => h("option", { value }));
}

gallery.watch(render);
on($("search"), { input: render });
on($("field-sheet"), { click: openFieldSheet });
on(window, { focusin: suggest, input: suggest });
