// Building elements. Text only ever becomes text nodes, so no name can turn into markup.

export const $ = (id) => document.getElementById(id);

/** h("button.primary", { onclick }, "Save") */
export function h(selector, { label, ...properties } = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes.filter(Boolean));
  if (label) element.setAttribute("aria-label", label);
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Make `parent` show `items`. An element whose key stays is kept, with its picture, focus and half-made click. */
export function showList(parent, items, keyOf, build) {
  const existing = new Map([...parent.children].map((child) => [child.key, child]));
  const wanted = items.map((item, index) => {
    const key = JSON.stringify(keyOf(item, index));
    const element = existing.get(key) ?? Object.assign(build(item, index), { key });
    existing.delete(key);
    return element;
  });
  existing.forEach((element) => element.remove());
  wanted.forEach((element, index) => {
    if (parent.children[index] !== element) parent.insertBefore(element, parent.children[index] ?? null);
  });
  return wanted;
}

export function colourOf(name) {
  if (name === null) return "#e4e9e7";
  let hash = 7;
  for (const character of name) hash = (hash * 131 + character.codePointAt(0)) % 100003;
  return `hsl(${(hash * 47) % 360} 90% 70%)`;
}

/** A prediction in a few words. An ambiguous one is a taught object, so it is never called unknown. */
export function captionOf({ label, status, candidates }) {
  return status === "ambiguous" ? eitherOf(candidates.map((each) => each.label)) : label ?? "unknown";
}

export const eitherOf = (names) => `${names.slice(0, 2).join(" or ")}?`;
export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

let toastTimer;

export function toast(text, { failed = false, undo } = {}) {
  const element = $("toast");
  const hide = () => {
    element.className = "";
    if (element.popover && element.matches(":popover-open")) element.hidePopover();
  };
  hide();
  element.replaceChildren(text, ...(undo ? [h("button.quiet", { onclick: () => (hide(), undo()) }, "Undo")] : []));
  element.className = failed ? "shown failed" : "shown";
  element.showPopover?.(); // which puts it above an open dialog
  clearTimeout(toastTimer);
  toastTimer = setTimeout(hide, 7000);
}

/** `action`, with its failure shown to the user. */
export const reporting = (action) => async (...parameters) => {
  try {
    return await action(...parameters);
  } catch (error) {
    toast(error.message, { failed: true });
  }
};

export function openSheet(title, ...children) {
  const sheet = $("sheet");
  const close = h("button.quiet", { label: "Close", onclick: closeSheet }, "×");
  const heading = h("div.heading", {}, h("h2", { id: "sheet-title" }, title), close);
  sheet.replaceChildren(h("div", { tabIndex: -1, autofocus: true }, heading, ...children));
  sheet.onpointerdown = (event) => event.target === sheet && closeSheet();
  if (!sheet.open) sheet.showModal();
}

export const closeSheet = () => $("sheet").close();

/** A field for a name and its button. */
export function nameForm({ value = "", label, action, onname }) {
  const input = h("input", { value, label, placeholder: label, required: true, autocomplete: "off" });
  input.setAttribute("list", "names");
  const onsubmit = (event) => {
    event.preventDefault();
    onname(input.value);
  };
  return h("form.row", { onsubmit }, input, h("button.primary.fit", {}, action));
}
