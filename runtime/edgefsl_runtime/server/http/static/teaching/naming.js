// The sheet that asks what a picture shows. It stays, with the picture and the name, until the server has learnt.

import { h } from "../common/dom.js";
import { shown } from "../common/names.js";
import { action } from "../common/presses.js";
import { openSheet } from "../common/sheets.js";
import { learn, minding } from "./learning.js";
import { nameField, typed } from "./name.js";

/** The name in the page's field, unless it is only left over from the last object. */
export const suggestedName = () => (typed.isFresh ? typed.name : "");

/** On a phone, the keyboard would cover what is asked about. */
export const focusAtDesk = (input) => matchMedia("(pointer: coarse)").matches || (input.focus(), input.select());

/** `teach` gets a `name` and perhaps `allow_twin`. The name is null for the button whose text is `nameless`. */
export function askName({ title, picture, candidates, label, nameless, more, teach }) {
  const answer = action((_, name = input.value.trim()) =>
    learn(() => minding(name, teach).then((reports) => (sheet.close(), reports))),
  );
  const button = (name, text) => h("button", { onclick: (event) => answer(event, name) }, text);
  const input = nameField({ label, value: suggestedName() });
  picture.classList.add("evidence");
  const sheet = openSheet(title, [
    picture,
    h("div.chips", {}, candidates.map((name) => button(name, shown(name)))),
    h("form.row", { onsubmit: answer }, input, h("button.primary.fit", {}, "Teach")),
    nameless && button(null, nameless),
    more,
  ]);
  focusAtDesk(input);
}
