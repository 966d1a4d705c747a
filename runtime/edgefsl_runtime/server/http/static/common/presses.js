// One press does one thing. What lies under a double-click's second press is seldom what lay under its first.

import { on } from "./dom.js";
import { showFailure } from "./notices.js";

const DOUBLE = 500; // milliseconds
const NEAR = 24; // pixels

let last = null;
let isSecond = false;

function swallow(event) {
  event.preventDefault();
  event.stopPropagation();
}

on(
  window,
  {
    pointerdown(down) {
      const isNear = last && Math.hypot(down.clientX - last.clientX, down.clientY - last.clientY) < NEAR;
      isSecond = isNear && down.timeStamp - last.timeStamp < DOUBLE && !down.target.closest("input, textarea");
      if (isSecond) down.stopPropagation();
      else last = down;
    },
    mousedown: (event) => isSecond && swallow(event), // which would move the focus
    click: (event) => isSecond && event.detail > 0 && swallow(event),
    keydown: (event) => event.repeat && event.key === "Enter" && !event.target.closest("textarea") && swallow(event),
  },
  { capture: true },
);

/** The user has answered a question with no. That ends an action, and is no failure. */
export class Declined extends Error {}

/** A listener that runs `work`, shows its failure, and does not start it again while it runs. */
export function action(work) {
  let isBusy = false;
  return async (event, ...more) => {
    if (event?.type === "submit") event.preventDefault();
    if (isBusy) return;
    const control = event?.currentTarget;
    isBusy = true;
    control?.setAttribute("aria-busy", true);
    try {
      await work(event, ...more);
    } catch (error) {
      if (!(error instanceof Declined)) showFailure(error);
    } finally {
      isBusy = false;
      control?.removeAttribute("aria-busy");
    }
  };
}
