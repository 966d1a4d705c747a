// One object's sheet: its views, fields and name. It follows the gallery, whoever changes that.

import { h, plural, setText, showList } from "../common/dom.js";
import { isolated, shown } from "../common/names.js";
import { action } from "../common/presses.js";
import { openSheet, question } from "../common/sheets.js";
import { nameField, offerName } from "../teaching/name.js";
import { fieldsForm } from "./fields.js";
import { edit } from "./history.js";
import { entries, entryOf, gallery, subjectOf, thumbnail, titleOf } from "./store.js";

let renderOpenSheet = null;

export function removeView(name, view) {
  return edit("forget", { ...subjectOf(name), view }, `Removed a view of ${shown(titleOf(name))}.`);
}

/** Make one object of two. With `either`, the user chooses whose name stays; otherwise that is the second's. */
export async function join(first, second, { either = false } = {}) {
  const views = (name) => entryOf(name)?.views ?? [];
  const sample = (name) => [
    h("h3", {}, `${isolated(name)}, ${plural(views(name).length, "view")}`),
    h("div.views.strip", {}, views(name).slice(0, 4).map((view) => thumbnail(view))),
  ];
  const hasFields = [first, second].some((name) => Object.keys(entryOf(name)?.data ?? {}).length);
  const rule = hasFields && h("p.hint", {}, "Where their fields differ, those of the name that is kept stay.");
  const choices = (either ? [first, second] : [second]).map((value) => ({ value, text: `Join as ${shown(value)}` }));
  const kept = await question("Are these one object?", [sample(first), sample(second), rule], choices);
  const old = kept === first ? second : first;
  await edit("rename", { old, new: kept, merge: true }, `Joined ${shown(old)} to ${shown(kept)}.`);
}

/** What `entry` has become. An object that was renamed is known by its views. */
function successorOf(entry) {
  const own = new Set(entry.views);
  const isHeir = ({ views }) => views.some((view) => own.has(view));
  const namesake = entryOf(entry.name);
  return namesake && isHeir(namesake) ? namesake : entries().find(isHeir) ?? namesake;
}

export function openObject(name) {
  let entry = entryOf(name);
  let [fields, shownData] = [null, null];
  const [views, negatives, fieldsPlace] = [h("div.views"), h("div.views"), h("div")];
  const negativesPart = h("div.explanation", {}, h("h3", {}, "What it is not"), negatives);
  const news = h("p.news", { role: "status" });
  const input = nameField({ label: "New name", value: name ?? "" });

  const closingAfter = (work) => action((...given) => work(...given).then(sheet.close));
  const rename = closingAfter(async () => {
    const [old, to] = [entry.name, input.value.trim().normalize()];
    if (to === old) return;
    await (entryOf(to) ? join(old, to) : edit("rename", { old, new: to }, `Renamed ${shown(old)} to ${shown(to)}.`));
  });
  const forget = closingAfter(() => edit("forget", subjectOf(entry.name), `Forgot ${shown(titleOf(entry.name))}.`));
  const saveFields = (data) =>
    edit("data", { name: entry.name, data }, `Saved the fields of ${shown(entry.name)}.`).then(sheet.close);
  const addViews = () => offerName(entry.name);
  const removable = (view) => {
    const onclick = action(() => removeView(entry.name, view));
    return h("div.view", {}, thumbnail(view), h("button.remove", { label: "Remove this view", onclick }, "×"));
  };

  const isNamed = name !== null;
  const controls = h(
    "fieldset",
    {},
    views,
    negativesPart,
    isNamed && [fieldsPlace, h("form.row", { onsubmit: rename }, input, h("button.primary.fit", {}, "Rename"))],
    h(
      "div.row",
      {},
      isNamed && h("button", { onclick: addViews }, "Add views"),
      h("button.danger", { onclick: forget }, "Forget"),
    ),
  );
  const sheet = openSheet("", [news, controls], () => (renderOpenSheet = null));

  renderOpenSheet = () => {
    const now = successorOf(entry);
    controls.disabled = !now;
    if (now && input.value === entry.name) input.value = now.name ?? ""; // unless the user has typed another
    entry = now ?? entry;
    const renamed = entry.name === name ? "" : `Until just now it was called ${shown(titleOf(name))}.`;
    news.textContent = now ? renamed : "It is no longer in the gallery.";
    setText(sheet.heading, isolated(titleOf(entry.name)));
    showList(views, entry.views, (view) => view, removable);
    showList(negatives, entry.negatives ?? [], (view) => view, removable);
    negativesPart.hidden = !entry.negatives?.length;
    fieldsPlace.hidden = !entry.views.length;
    if (entry.data && JSON.stringify(entry.data) !== shownData && !fields?.isEdited()) {
      [fields, shownData] = [fieldsForm(entry.data, saveFields), JSON.stringify(entry.data)];
      fieldsPlace.replaceChildren(fields.element);
    }
  };
  renderOpenSheet();
}

gallery.watch(() => renderOpenSheet?.());
