// The name that is about to be taught.

import { $, h, on } from "../common/dom.js";
import { shown } from "../common/names.js";
import { closeDialogs, question } from "../common/sheets.js";
import { state } from "../common/state.js";

/** The `name` in the page's field. It `isFresh` until something has been taught under it. */
export const typed = state({ name: "", isFresh: false });

const readField = () => typed.set({ name: $("name").value.trim().normalize(), isFresh: true });

export function setName(name) {
  $("name").value = name;
  readField();
}

/** Get ready to teach more of an object. */
export function offerName(name) {
  closeDialogs();
  setName(name);
  scrollTo({ top: 0 });
  $("hold").focus({ preventScroll: true });
}

export function nameField({ label, value = "" }) {
  const input = h("input", { value, label, placeholder: label, required: true, autocomplete: "off", dir: "auto" });
  input.setAttribute("list", "names");
  return input;
}

/** What to ask for instead, after `name` was refused for being nearly the name of `twin`. */
export function settleTwin(name, twin) {
  const choices = [
    { text: `The same: add to ${shown(twin)}`, value: { name: twin }, kind: "primary" },
    { text: "A different object", value: { name, allow_twin: true } },
  ];
  const explanation = `There is already “${shown(twin)}”, and you typed “${shown(name)}”.`;
  return question("Is it the same object?", explanation, choices);
}

on($("name"), { input: readField });
readField(); // a browser may have kept it through a reload
