// The gallery: thumbnails, edits, undo and redo, and the warnings of `gallery check`.

import { ask, viewUrl } from "./api.js";
import { fieldsForm, openFieldSheet } from "./fields/fields.js";
import { $, closeSheet, h, nameForm, openSheet, plural, reporting, showList, toast } from "./ui.js";

const MOST_SHOWN = 120; // the rest are a search away
const MOST_CHECKED = 1000; // objects; a check compares them pair by pair, so more are checked only on request
const CHECK_DELAY = 1000; // milliseconds; just after teaching, the processor is better spent on the new label

let gallery = { objects: [], empty: [], undo: null, redo: null, revision: null };
let warnings = [];
let checkTimer;
let loads = 0;
let shownLoad = 0;

const thumbnail = (digest) => h("img", { src: viewUrl(digest), alt: "", loading: "lazy", draggable: false });
const plain = (typed) => typed.trim().normalize().toLowerCase();
const titleOf = (name) => name ?? "Empty scene";
const subjectOf = (name) => (name === null ? { empty: true } : { name });
const entries = () => [...gallery.objects, ...(gallery.empty.length ? [{ name: null, views: gallery.empty }] : [])];

/** Load the gallery, unless it is known to be at `revision` still. */
export async function refreshGallery(revision) {
  if (revision === null || revision === gallery.revision) return;
  const turn = ++loads;
  const loaded = await ask("gallery");
  if (turn < shownLoad) return; // overtaken by a later one
  [gallery, shownLoad] = [loaded, turn];
  render();
  clearTimeout(checkTimer);
  const isLarge = gallery.objects.length > MOST_CHECKED;
  $("check-now").hidden = !isLarge;
  if (isLarge) showWarnings([]);
  else checkTimer = setTimeout(() => check().catch(() => {}), CHECK_DELAY);
}

/** What takes the last `steps` changes back, unless someone else has changed the gallery by then. */
export function undoer(steps = 1) {
  let { revision } = gallery;
  return reporting(async () => {
    for (let step = 0; step < steps; step++, revision = null) {
      const { undo, objects_lost: lost } = await ask("gallery/undo");
      if (lost > 1 && !confirm(`Undo ${undo}? That removes ${lost} objects. Redo brings them back.`)) return;
      const undone = await ask("gallery/undo", { revision }).finally(refreshGallery);
      toast(undone.message);
    }
  });
}

function render() {
  const query = plain($("search").value);
  const matching = entries().filter(({ name }) => titleOf(name).toLowerCase().includes(query));
  showList($("objects"), matching.slice(0, MOST_SHOWN), (each) => each, card);
  const count = gallery.objects.length;
  $("count").textContent = matching.length > MOST_SHOWN ? `${MOST_SHOWN} of ${count}` : count || "";
  $("calibration").hidden = $("field-sheet").hidden = !count;
  $("search").hidden = count < 12 && !query;
  $("undo").hidden = gallery.undo === null && gallery.redo === null; // or Redo would slide under the pointer
  $("undo").disabled = gallery.undo === null;
  $("undo").textContent = `Undo ${gallery.undo ?? ""}`;
  $("undo").onclick = undoer();
  $("redo").hidden = gallery.redo === null;
  $("redo").textContent = `Redo ${gallery.redo}`;
}

function card({ name, views }) {
  return h(
    "button.object",
    { onclick: () => openObject(name) },
    h("span.mosaic", {}, views.slice(0, 3).map(thumbnail)),
    h("b.clipped", {}, titleOf(name)),
    h("small", {}, plural(views.length, "view")),
  );
}

/** Offer the names that fit what has been typed. A browser is slow with a list of thousands. */
function suggest({ target }) {
  if (target.list !== $("names")) return;
  const typed = plain(target.value);
  const fitting = gallery.objects.filter(({ name }) => name.toLowerCase().includes(typed)).slice(0, MOST_SHOWN);
  showList($("names"), fitting, (each) => each.name, ({ name }) => h("option", { value: name }));
}

const check = async () => showWarnings((await ask("gallery/check")).warnings);

function showWarnings(found) {
  warnings = found;
  $("check").hidden = !warnings.length;
  $("check-summary").textContent = `${plural(warnings.length, "thing")} to improve`;
  const row = ({ message, names: [name], view }) =>
    h("li", {}, view && thumbnail(view), message, h("button", { onclick: () => openObject(name) }, "Show"));
  showList($("warnings"), warnings.slice(0, MOST_SHOWN), (each) => each, row);
}

async function edit(path, body, outcome) {
  await ask(`gallery/${path}`, body);
  await refreshGallery();
  toast(outcome, { undo: undoer() });
}

function openObject(name) {
  const entry = entries().find((each) => each.name === name);
  if (!entry) return closeSheet();
  const { views, negatives = [], data = {} } = entry;
  const removable = (view) => {
    const onclick = reporting(async () => {
      await edit("forget", { ...subjectOf(name), view }, `Removed a view of ${titleOf(name)}.`);
      openObject(name);
    });
    const isSuspect = warnings.some((each) => each.view === view && each.names[0] === name);
    const remove = h("button.remove", { label: "Remove this view", onclick }, "×");
    return h(isSuspect ? "div.view.suspect" : "div.view", {}, thumbnail(view), remove);
  };
  const rename = reporting(async (typed) => {
    const to = typed.trim().normalize();
    const merge = gallery.objects.some((each) => each.name === to);
    const rule = Object.keys(data).length ? ` Where their fields differ, those of ${to} stay.` : "";
    if (to === name || (merge && !confirm(`Another object is called ${to}. Join the two?${rule}`))) return;
    await edit("rename", { old: name, new: to, merge }, `Renamed ${name} to ${to}.`);
    closeSheet();
  });
  const forget = reporting(async () => {
    await edit("forget", subjectOf(name), `Forgot ${titleOf(name)}.`);
    closeSheet();
  });
  const saveFields = async (edits) => {
    await edit("data", { name, data: edits }, `Saved the fields of ${name}.`);
    closeSheet();
  };
  const addViews = () => {
    closeSheet();
    $("name").value = name;
    $("name").dispatchEvent(new Event("input"));
    scrollTo({ top: 0, behavior: "smooth" });
  };
  openSheet(
    titleOf(name),
    h("div.views", {}, views.map(removable)),
    negatives.length > 0 && [h("h3", {}, "What it is not"), h("div.views", {}, negatives.map(removable))],
    name !== null && views.length > 0 && fieldsForm(data, gallery.objects, saveFields),
    name !== null && nameForm({ value: name, label: "New name", action: "Rename", onname: rename }),
    h(
      "div.row",
      {},
      name !== null && h("button", { onclick: addViews }, "Add views"),
      h("button.danger", { onclick: forget }, "Forget"),
    ),
  );
}

$("search").oninput = render;
$("field-sheet").onclick = () => openFieldSheet(() => refreshGallery().then(() => undoer()));
$("redo").onclick = reporting(async () => {
  const redone = await ask("gallery/redo", { revision: gallery.revision }).finally(refreshGallery);
  toast(redone.message);
});
$("check-now").onclick = reporting(async () => {
  $("check-now").disabled = true;
  await check().finally(() => ($("check-now").disabled = false));
  if (warnings.length) $("check").scrollIntoView({ block: "nearest" });
  else toast("Nothing to mend.");
});
addEventListener("focusin", suggest);
addEventListener("input", suggest);
