// Dialogs: a sheet to work in, and a question that may lie over it.

import { h, on } from "./dom.js";
import { keepNoticesOnTop } from "./notices.js";
import { Declined } from "./presses.js";

const closers = new Set();

export const isDialogOpen = () => closers.size > 0;
export const closeDialogs = () => closers.forEach((close) => close());

function openDialog(id, title, children, onclose) {
  const close = () => {
    if (!closers.delete(close)) return;
    dialog.close();
    keepNoticesOnTop();
    dialog.remove();
    onclose?.();
  };
  const heading = h("h2", { id: `${id}-title` }, title);
  const top = h("div.heading", {}, heading, h("button.quiet", { label: "Close", onclick: close }, "×"));
  const content = h("div.content", { tabIndex: -1, autofocus: true }, top, children);
  const dialog = h("dialog", { id, onclose: close }, content);
  dialog.setAttribute("aria-labelledby", heading.id);
  // A press beside it closes it, unless that would lose something typed.
  let [isBeside, isEdited] = [false, false];
  on(dialog, {
    input: () => (isEdited = true),
    pointerdown: ({ target }) => (isBeside = target === dialog),
    click: ({ target }) => target === dialog && isBeside && !isEdited && close(),
  });
  closers.add(close);
  document.body.append(dialog);
  dialog.showModal();
  keepNoticesOnTop();
  return { heading, close };
}

/** Returns its `heading`, and `close`, which does nothing once another sheet has taken its place. */
export function openSheet(title, children, onclose) {
  closeDialogs();
  return openDialog("sheet", title, children, onclose);
}

/** The `value` of the one of `choices` that the user picks. Without a pick, this throws `Declined`. */
export function question(title, explanation, choices) {
  return new Promise((resolve, reject) => {
    const button = ({ text, value, kind = "" }) =>
      h(`button.${kind}`, { onclick: () => (resolve(value), close()) }, text);
    const cancel = h("button", { onclick: () => close() }, "Cancel");
    const children = [h("div.explanation", {}, explanation), h("div.answers", {}, choices.map(button), cancel)];
    const { close } = openDialog("question", title, children, () => reject(new Declined()));
  });
}
