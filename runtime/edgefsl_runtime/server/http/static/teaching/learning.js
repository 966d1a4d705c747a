// Waiting while the server learns, and the report of what came of it.

import { $, h, plural } from "../common/dom.js";
import { withNames } from "../common/names.js";
import { hideToast, showFailure, toast } from "../common/notices.js";
import { server } from "../common/server.js";
import { state } from "../common/state.js";
import { undoer } from "../gallery/history.js";
import { gallery, refreshGallery, thumbnail } from "../gallery/store.js";
import { settleTwin, typed } from "./name.js";

const VIEWS_SHOWN = 16;
const GIST = 100; // pixels of a report that hold its views, its Undo and its first line
const report = $("report");

/** How many `requests` are being learnt from. */
export const learning = state({ requests: 0 });
let reportedRevision = null;

/** `teach({ name })`, and once more as the user decides if that name is nearly another object's. */
export async function minding(name, teach) {
  try {
    return await teach({ name });
  } catch (error) {
    if (!error.twin) throw error;
    return teach(await settleTwin(name, error.twin));
  }
}

/** Run `work`, which answers with one report or several, and show them. */
export async function learn(work) {
  learning.set({ requests: learning.requests + 1 });
  try {
    const reports = [await work()].flat();
    await refreshGallery();
    if (reports.length) showReports(reports);
  } finally {
    learning.set({ requests: learning.requests - 1 });
  }
}

export function hideReport() {
  report.hidden = true;
  reportedRevision = null;
}

/** Returns whether its start is on the screen. If not, the page is not scrolled away from what the user is doing. */
function present(kind, ...children) {
  report.replaceChildren(...children.filter(Boolean));
  Object.assign(report, { className: kind, hidden: false });
  const { top, height } = report.getBoundingClientRect();
  return top > 0 && top + Math.min(height, GIST) <= innerHeight;
}

function showReports(reports) {
  const skipped = reports.flatMap((each) => each.skipped).map((message) => `Skipped: ${message}`);
  const steps = reports.filter((each) => each.views || each.removed.length).length;
  const made = reports.filter((each) => each.is_new && each.views && !each.negative).length;
  const undo = steps > 0 && undoer(steps, made);
  const names = new Set(reports.map((each) => each.name));
  const headline = names.size > 1 ? [`Taught ${plural(names.size, "object")}.`] : [];
  const lines = [...headline, ...reports.map((each) => withNames(each.message)), ...skipped];
  const kept = reports.flatMap((each) => each.kept).slice(0, VIEWS_SHOWN);
  const views = h("div.views", {}, kept.map((digest) => thumbnail(digest, "A kept view")));
  const isRisky = skipped.length || reports.some((each) => each.at_risk.length || each.advice || each.blocked);
  const isInSight = present(
    isRisky ? "risky" : "",
    undo && h("div.heading", {}, views, h("button", { onclick: undo }, "Undo")),
    h("p", {}, lines.join("\n")),
  );
  reportedRevision = gallery.revision;
  if (names.has(typed.name)) typed.set({ isFresh: false });
  const read = isRisky && (() => report.scrollIntoView({ block: "center" }));
  if (isInSight) hideToast();
  else toast(lines[0].split("\n")[0], { More: read, Undo: undo });
}

/** Say that nothing was learnt, in a place where it stays. */
export function reportFailure(error) {
  reportedRevision = null;
  if (!present("failed", h("p", {}, withNames(error.message)))) showFailure(error);
}

// Its Undo would then be about another change.
gallery.watch(() => reportedRevision !== null && reportedRevision !== gallery.revision && hideReport());
server.watch(() => server.link === "locked" && hideReport());
