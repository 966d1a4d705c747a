// Building elements. Text only ever becomes text nodes, so no name can turn into markup.

export const $ = (id) => document.getElementById(id);

/** h("button.primary", { onclick }, "Save"). An `on…` property adds a listener, whose result cancels nothing. */
export function h(selector, { label, ...properties } = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else element[key] = value;
  }
  element.classList.add(...classes.filter(Boolean));
  if (label) element.setAttribute("aria-label", label);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** on(element, { click: … }) */
export function on(target, listeners, options) {
  for (const [type, listener] of Object.entries(listeners)) target.addEventListener(type, listener, options);
}

/** This keeps the text node, as Safari drops a click whose node is replaced between press and release. */
export function setText(element, text) {
  if (element.firstChild?.nodeType !== Node.TEXT_NODE) element.textContent = text;
  else if (element.firstChild.data !== `${text}`) element.firstChild.data = text;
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

export function paint(canvas, bitmap) {
  const { width, height } = bitmap;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
}

/**
 * A canvas, since the page may load images from the server only. It stays blank for a format that the browser lacks.
 * `how` is as for `createImageBitmap`: a rectangle, or options.
 */
export function pictureOf(blob, label, ...how) {
  const canvas = h("canvas", { label, role: "img" });
  createImageBitmap(blob, ...how).then((bitmap) => (paint(canvas, bitmap), bitmap.close()), () => {});
  return canvas;
}

/** Keep a live part from shrinking, so that what lies below it does not jump with every frame. */
export function neverShrink(element) {
  let width;
  new ResizeObserver(() =>
    requestAnimationFrame(() => {
      element.style.minHeight = element.offsetWidth === width ? `${element.offsetHeight}px` : "";
      width = element.offsetWidth;
    }),
  ).observe(element);
}

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
