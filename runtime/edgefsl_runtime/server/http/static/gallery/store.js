// The gallery as the server has it.

import { ask } from "../common/api.js";
import { h } from "../common/dom.js";
import { noteNames } from "../common/names.js";
import { server } from "../common/server.js";
import { inTurn, state } from "../common/state.js";

const NOTHING = { objects: [], empty: [], undo: null, redo: null, revision: null };

export const gallery = state(NOTHING);

export const refreshGallery = inTurn(async () => {
  const loaded = await ask("gallery");
  noteNames(loaded.objects.map((each) => each.name));
  if (loaded.revision !== gallery.revision && server.link !== "locked") gallery.set(loaded);
});

/** The objects, and after them the empty scene, whose name is null. */
export const entries = () => gallery.objects.concat(gallery.empty.length ? { name: null, views: gallery.empty } : []);
export const entryOf = (name) => entries().find((each) => each.name === name);
export const titleOf = (name) => name ?? "Empty scene";
export const subjectOf = (name) => (name === null ? { empty: true } : { name });

export function thumbnail(digest, alt = "") {
  return h("img", { loading: "lazy", src: `api/gallery/views/${digest}.jpg`, alt, draggable: false });
}

server.watch(() => {
  const revision = server.status?.revision ?? null; // null too while another process writes
  if (server.link === "locked" && gallery.revision !== null) gallery.set(NOTHING);
  if (revision !== null && revision !== gallery.revision) refreshGallery();
});
