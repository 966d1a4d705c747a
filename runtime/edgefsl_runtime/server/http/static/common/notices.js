// Short messages, which lie over the page.

import { $, h } from "./dom.js";
import { withNames } from "./names.js";

const SHOWN = 8000; // milliseconds
const [notices, element] = [$("notices"), $("toast")];
let timer;

export function hideToast() {
  element.hidden = true;
  element.replaceChildren();
}

/** In a dialog it stays, or a finger on the way to its button might meet the backdrop. */
function expireLater() {
  clearTimeout(timer);
  const expire = () => (element.matches(":focus-within") ? expireLater() : hideToast());
  if (!notices.closest("dialog")) timer = setTimeout(expire, SHOWN);
}

/** `offer` is a button's text and listener, such as { Undo: … }. */
export function toast(text, offer = {}) {
  const button = ([words, act]) => h("button.quiet", { onclick: () => (hideToast(), act()) }, words);
  const close = h("button.quiet.close", { label: "Hide this message", onclick: hideToast }, "×");
  const offers = Object.entries(offer).filter(([, act]) => act);
  element.replaceChildren(h("p", {}, text), ...offers.map(button), close);
  Object.assign(element, { hidden: false, className: "" });
  expireLater();
}

export function showFailure(error) {
  toast(withNames(error.message));
  element.className = "failed";
}

/** All but the uppermost dialog is inert, so the messages have to be inside that to take a tap. */
export function keepNoticesOnTop() {
  const home = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body;
  if (notices.parentElement === home) return;
  if (element.className === "failed" || home !== document.body) hideToast();
  home.append(notices);
  expireLater();
}
