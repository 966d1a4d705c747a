// Changing the gallery, and taking changes back.

import { ask } from "../common/api.js";
import { $, on, setText } from "../common/dom.js";
import { withNames } from "../common/names.js";
import { toast } from "../common/notices.js";
import { action } from "../common/presses.js";
import { question } from "../common/sheets.js";
import { gallery, refreshGallery } from "./store.js";

/** Make a change, and offer to undo it. */
export async function edit(path, body, outcome) {
  await ask(`gallery/${path}`, body).finally(refreshGallery);
  toast(outcome, { Undo: undoer() });
}

async function undo(revision, steps = 1, objects = 0) {
  const preview = await ask("gallery/undo");
  const lost = Math.max(objects, preview.objects_lost);
  if (lost > 1 && preview.revision === revision) {
    const choices = [{ text: `Remove ${lost} objects`, kind: "danger" }];
    await question("Undo so much?", `This removes ${lost} objects from the gallery. Redo brings them back.`, choices);
  }
  let undone;
  for (let step = 0; step < steps; step++) {
    undone = await ask("gallery/undo", { revision: undone?.revision ?? revision }).finally(refreshGallery);
  }
  toast(steps > 1 ? `Undid ${steps} steps.` : withNames(undone.message), { Redo: redoer(steps) });
}

async function redo(revision, steps = 1) {
  let redone;
  for (let step = 0; step < steps; step++) {
    redone = await ask("gallery/redo", { revision: redone?.revision ?? revision }).finally(refreshGallery);
  }
  toast(steps > 1 ? `Redid ${steps} steps.` : withNames(redone.message));
}

/** What takes back the last `steps` changes, which made `objects`, unless the gallery has changed again by then. */
export function undoer(steps, objects) {
  const { revision } = gallery;
  return action(() => undo(revision, steps, objects));
}

function redoer(steps) {
  const { revision } = gallery;
  return action(() => redo(revision, steps));
}

// Both buttons keep their places, or one would slide under a pointer that has just pressed the other.
gallery.watch(() => {
  $("history").hidden = gallery.undo === null && gallery.redo === null;
  for (const [id, verb] of [["undo", "Undo"], ["redo", "Redo"]]) {
    $(id).disabled = gallery[id] === null;
    setText($(id).firstChild, ($(id).title = `${verb} ${withNames(gallery[id] ?? "")}`.trim()));
  }
});
on($("undo"), { click: action(() => undo(gallery.revision)) });
on($("redo"), { click: action(() => redo(gallery.revision)) });
