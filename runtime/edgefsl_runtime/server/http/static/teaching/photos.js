// Teaching from photos and folders. It always asks what they show.

import { Refusal, ask, form } from "../common/api.js";
import { $, h, on, pictureOf, plural, setText } from "../common/dom.js";
import { shown, withNames } from "../common/names.js";
import { action } from "../common/presses.js";
import { server } from "../common/server.js";
import { isDialogOpen, openSheet } from "../common/sheets.js";
import { MOST_BYTES, droppedGroups, firstBatch } from "./files.js";
import { learn, minding } from "./learning.js";
import { nameField } from "./name.js";
import { focusAtDesk, suggestedName } from "./naming.js";

const PREVIEWS = 5;
const MOST_PREVIEWED = 12; // objects
const MOST_NAMED = 5; // files

/** One object's part of the sheet. `teach` sends what it has left, and adds to `reports`. */
function partOf({ name = suggestedName(), files }, previews) {
  const input = nameField({ label: "Its name", value: name });
  const [count, problem] = [h("span.hint.fit", {}, plural(files.length, "photo")), h("p.problem", { role: "alert" })];
  const pictures = files.slice(0, previews).map((file) => pictureOf(file, file.name, { resizeWidth: 160 }));
  const strip = previews > 0 && h("div.views.strip", {}, pictures);
  const element = h("div.explanation", {}, strip, h("div.row", {}, input, count), problem);
  const send = async (reports, images) => {
    if (images[0].size > MOST_BYTES) throw new Refusal(`${images[0].name} is too large. The limit is 63 MB.`);
    const upload = (subject) => ask("enroll", form({ ...subject, images }));
    const report = await minding(input.value, upload).catch((error) => {
      if (error.status !== 413 || images.length === 1) throw error;
    });
    if (!report) return send(reports, images.slice(0, images.length / 2)); // they have too many pixels together
    reports.push(report);
    [input.value, files] = [report.name, files.slice(images.length)];
    setText(count, plural(files.length, "photo"));
  };
  const teach = async (reports) => {
    problem.textContent = "";
    try {
      while (files.length) await send(reports, firstBatch(files));
      element.remove();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      problem.textContent = withNames(error.message);
    }
  };
  return { element, input, teach };
}

function leftOut(paths) {
  const more = paths.length > MOST_NAMED ? ` and ${paths.length - MOST_NAMED} more` : "";
  const named = paths.slice(0, MOST_NAMED).map((path) => shown(path)).join(", ");
  return paths.length > 0 && h("p.hint", {}, `Only photos are taught here. Left out: ${named}${more}.`);
}

function askAbout(given) {
  const groups = given.filter(({ files }) => files.length);
  if (!groups.length) throw new Error("There are no photos in that.");
  const parts = groups.map((group) => partOf(group, groups.length > MOST_PREVIEWED ? 0 : PREVIEWS));
  const left = () => parts.filter(({ element }) => element.isConnected); // none, once the sheet has been closed
  const button = h("button.primary", {}, "Teach");
  const onsubmit = action(async () => {
    const reports = [];
    try {
      for (const [index, part] of left().entries()) {
        setText(button, parts.length > 1 ? `Learning… ${index + 1} of ${parts.length}` : "Learning…");
        if (part.element.isConnected) await part.teach(reports);
      }
      if (!left().length) sheet.close();
    } finally {
      setText(button, "Teach");
      await learn(() => reports);
    }
  });
  const asking = groups[0].files.length > 1 ? "What do these photos show?" : "What does this photo show?";
  const title = groups.length > 1 ? `Teach ${groups.length} objects` : asking;
  const hint = leftOut(given.flatMap(({ others = [] }) => others));
  const sheet = openSheet(title, h("form.photos", { onsubmit }, parts.map((part) => part.element), hint, button));
  focusAtDesk(parts[0].input);
}

const takesDrop = ({ dataTransfer }) => dataTransfer.types.includes("Files");
const isReady = () => server.link !== "locked" && !isDialogOpen();

on($("choose"), { click: () => $("photos").click() });
on($("photos"), {
  change({ target }) {
    if (target.files.length) askAbout([{ files: [...target.files] }]);
    target.value = "";
  },
});
on(window, {
  dragover(event) {
    if (!takesDrop(event)) return;
    event.preventDefault(); // or the browser would leave the page to show the file
    event.dataTransfer.dropEffect = isReady() ? "copy" : "none";
    $("drop").hidden = !isReady();
  },
  dragleave: ({ relatedTarget }) => relatedTarget || ($("drop").hidden = true),
  drop(event) {
    if (!takesDrop(event)) return;
    event.preventDefault();
    $("drop").hidden = true;
    if (isReady()) action(() => droppedGroups(event.dataTransfer).then(askAbout))();
  },
});
