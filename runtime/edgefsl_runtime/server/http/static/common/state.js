// State that several parts of the page show. Each part draws itself from it, and none reaches into another.

/** An object with `values`, which are changed by `set` only. A watcher is called at once, and after each change. */
export function state(values) {
  const watchers = [];
  const self = {
    ...values,
    set(changes) {
      Object.assign(self, changes);
      for (const { watcher, keys } of watchers) if (!keys.length || keys.some((key) => key in changes)) watcher();
    },
    /** With `keys`, only when one of those is set. */
    watch(watcher, ...keys) {
      watchers.push({ watcher, keys });
      watcher();
    },
  };
  return self;
}

/** `load`, run one at a time, so that an old answer never follows a newer one. A call's own run starts after it. */
export function inTurn(load) {
  let running = Promise.resolve();
  let next = null;
  return () =>
    (next ??= running = running
      .then(() => ((next = null), load()))
      .catch((error) => console.debug(error))); // the next poll tries again, and tells of an outage
}

/** What this tab had left under `key` when it was reloaded. `leave` says what to leave the next time. */
export function acrossReload(key, leave) {
  let left;
  try {
    left = JSON.parse(sessionStorage.getItem(key));
    sessionStorage.removeItem(key); // or a copy of the tab would get it too
    addEventListener("pagehide", () => sessionStorage.setItem(key, JSON.stringify(leave() ?? null)));
  } catch {
    // The browser is set to store nothing.
  }
  return left;
}

export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

/** It does not come while the tab is hidden. */
export const nextPaint = () => new Promise(requestAnimationFrame);
