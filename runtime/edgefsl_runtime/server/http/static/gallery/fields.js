// Objects' own fields: editing one object's, and the sheet of all.

import { ask, form } from "../common/api.js";
import { h } from "../common/dom.js";
import { shown, withNames } from "../common/names.js";
import { action } from "../common/presses.js";
import { openSheet } from "../common/sheets.js";
import { undoer } from "./history.js";
import { gallery, refreshGallery } from "./store.js";

const UNMATCHED_SHOWN = 200;

/** A form for an object's `data`, with a blank row for fields that others have. `onsave` gets only what differs. */
export function fieldsForm(data, onsave) {
  const rows = h("div.field-rows");
  const save = h("button.primary", { disabled: true }, "Save fields");
  const addRow = (key = "") => {
    const keyInput = h("input", { value: key, label: "Field", placeholder: "Field, such as price", maxLength: 100 });
    const stored = Object.hasOwn(data, key) ? data[key] : "";
    // An input would drop the line breaks that a sheet has brought.
    const valueInput = h(/[\r\n]/.test(stored) ? "textarea" : "input", {
      value: stored,
      label: key ? `Value of ${key}` : "Value",
      placeholder: "Value",
      autocomplete: "off",
      dir: "auto",
    });
    const untouched = valueInput.value;
    const onclick = () => (row.remove(), refresh());
    const remove = h("button.quiet", { type: "button", label: `Remove ${key || "this field"}`, onclick }, "×");
    const row = h("div", {}, keyInput, valueInput, remove);
    row.entry = () => [keyInput.value.trim(), valueInput.value === untouched ? stored : valueInput.value];
    rows.append(row);
    return keyInput;
  };
  const typed = () => [...rows.children].map((row) => row.entry()).filter(([, value]) => value);
  const edits = () => {
    const [before, after] = [new Map(Object.entries(data)), new Map(typed())];
    const gone = [...before.keys()].filter((key) => !after.has(key)).map((key) => [key, null]);
    return [...gone, ...[...after].filter(([key, value]) => before.get(key) !== value)];
  };
  const refresh = () => (save.disabled = !edits().length);
  const onsubmit = action(async () => {
    const keys = typed().map(([key]) => key.toLowerCase());
    if (keys.includes("")) throw new Error("Say what each value is, such as price.");
    const twice = keys.find((key, index) => keys.indexOf(key) < index);
    if (twice) throw new Error(`Two fields are called ${twice}. Remove one.`);
    await onsave(Object.fromEntries(edits()));
  });
  new Set([...Object.keys(data), ...commonKeys(gallery.objects)]).forEach((key) => addRow(key));
  const add = h("button", { type: "button", onclick: () => addRow().focus() }, "Add a field");
  const element = h("form.fields", { onsubmit, oninput: refresh }, rows, h("div.row", {}, add, save));
  return { element, isEdited: () => !save.disabled };
}

/** Those that at least half of the objects with any fields have. */
function commonKeys(objects) {
  const lists = objects.map(({ data }) => Object.keys(data)).filter((keys) => keys.length);
  const counts = new Map();
  for (const key of lists.flat()) counts.set(key, (counts.get(key) ?? 0) + 1);
  return [...counts.keys()].filter((key) => 2 * counts.get(key) >= lists.length);
}

/** Offer the sheet of all objects, and take an edited one. */
export function openFieldSheet() {
  const outcome = h("div.sheet-outcome", { role: "status" });
  const file = h("input", { type: "file", accept: ".csv,.tsv,.txt", hidden: true });
  file.onchange = async () => {
    const [sheet] = file.files;
    outcome.replaceChildren("Reading…");
    try {
      const { message, changed, removed, unmatched } = await ask("gallery/data.csv", form({ sheet }));
      const item = ({ line, name }) => h("li", {}, `Line ${line}: ${shown(name || "no name")}`);
      const more = unmatched.length > UNMATCHED_SHOWN && h("li", {}, `and ${unmatched.length - UNMATCHED_SHOWN} more`);
      const lines = h("ul.hint", {}, unmatched.slice(0, UNMATCHED_SHOWN).map(item), more);
      outcome.replaceChildren(h("p", {}, withNames(message)), lines);
      const undo = (changed || removed) && (await refreshGallery().then(() => undoer()));
      if (undo) outcome.append(h("button", { onclick: () => (close(), undo()) }, "Undo this sheet"));
    } catch (error) {
      outcome.replaceChildren(h("p.problem", {}, error.message));
    }
    file.value = ""; // or the same file, mended, could not be chosen again
  };
  const download = h("a", { href: "api/gallery/data.csv", download: "objects.csv", hidden: true });
  const hint = "A sheet has a column “name”, and one for each field, such as price. An empty cell removes a field.";
  const { close } = openSheet("Fields of all objects", [
    h("p.hint", {}, hint),
    h(
      "div.row",
      {},
      h("button", { onclick: () => download.click() }, "Download sheet"),
      h("button.primary", { onclick: () => file.click() }, "Load a sheet"),
    ),
    outcome,
    file,
    download,
  ]);
}
