// Teaching: by holding the button, from a dragged box, or from photos. And the report of it.

import { ask, form, viewUrl } from "./api.js";
import { refreshGallery, undoer } from "./gallery.js";
import { inPicture, resume, stage } from "./stage.js";
import { $, closeSheet, h, nameForm, openSheet, plural, reporting, toast } from "./ui.js";

const TAP = 400; // milliseconds; a shorter press records for TAP_SECONDS, which also serves keyboards
const TAP_SECONDS = 3;
const MOST_BYTES = 64 * 2 ** 20;

let lesson = null;
let learning = 0;

export const typedName = () => $("name").value.trim();

function render() {
  const seconds = lesson && ((performance.now() - lesson.start) / 1000).toFixed(1);
  const idle = stage.box ? "Teach this box" : "Hold to teach";
  $("hold").firstChild.data = lesson ? `Move it about… ${seconds} s` : learning ? "Learning…" : idle;
  $("hold").disabled = $("empty").disabled = !lesson && (learning > 0 || !stage.frame);
  $("hold").classList.toggle("recording", Boolean(lesson));
  $("stage").classList.toggle("recording", (stage.recording = Boolean(lesson)));
  $("teach-hint").textContent = stage.box
    ? "Only what is in the box is learnt. Drag again to change it, or tap the picture to go back."
    : stage.finds
      ? "Show the object alone and turn it while you hold. Or tap its box in the picture, or add photos."
      : "Move the object about and turn it while you hold. Or drag a box around it in the picture, or add photos.";
}

/** Whether a refusal was for a name that is nearly another's, and the user wants a second object all the same. */
const insists = ({ twin }) => Boolean(twin) && confirm(`There is already “${twin}”. Is this a different object?`);

/** Run `request`, which answers with one report or several, and show what came of it. */
export const learn = reporting(async (request) => {
  learning++;
  render();
  try {
    const reports = [await request().catch((error) => (insists(error) ? request(true) : Promise.reject(error)))].flat();
    await refreshGallery();
    showReports(reports);
    return true;
  } finally {
    learning--;
    render();
  }
});

function showReports(reports) {
  const skipped = reports.flatMap((each) => each.skipped).map((message) => `Skipped: ${message}`);
  const kept = reports.flatMap((each) => each.kept);
  const steps = reports.filter((each) => each.views).length;
  const undo = undoer(steps);
  const onclick = () => (($("report").hidden = true), undo());
  const text = h("p", {}, [...reports.map((each) => each.message), ...skipped].join("\n"));
  $("report").replaceChildren(
    h("div.views", {}, kept.slice(0, 16).map((digest) => h("img", { src: viewUrl(digest), alt: "A kept view" }))),
    h("div.heading", {}, text, steps > 0 && h("button", { onclick }, "Undo")),
  );
  $("report").className = skipped.length || reports.some((each) => each.at_risk.length || each.advice) ? "risky" : "";
  $("report").hidden = false;
  $("report").scrollIntoView({ block: "nearest", behavior: "smooth" });
}

async function press() {
  if (lesson) return release();
  if ($("hold").disabled) return;
  const name = typedName();
  if (!name) {
    setTimeout(() => $("name").focus()); // after the press, which takes the focus itself
    return toast("Type the object's name first.");
  }
  if (stage.box) {
    const fields = { name, images: stage.frame.picture, roi: `${inPicture(stage.box)}` };
    return (await learn((allow_twin) => ask("enroll", form({ ...fields, allow_twin })))) && resume();
  }
  const started = ask(`cameras/${stage.camera}/lessons`, { name });
  const own = (lesson = { name, started, start: performance.now(), ticker: setInterval(tick, 100) });
  $("report").hidden = true;
  render();
  started.catch(() => lesson === own && end());
}

function tick() {
  if (lesson.isTap && performance.now() - lesson.start >= 1000 * TAP_SECONDS) end();
  render();
}

function release() {
  if (!lesson) return;
  if (performance.now() - lesson.start < TAP) lesson.isTap = true;
  else end();
}

function end({ cancel = false } = {}) {
  const { name, started, ticker } = lesson;
  clearInterval(ticker);
  lesson = null;
  const path = async () => `lessons/${(await started).lesson}`;
  if (cancel) reporting(async () => ask(await path(), null, { method: "DELETE" }))();
  else {
    // The button is no longer held once a question has been answered, so the camera is then watched as for a tap.
    const again = () => ask(`cameras/${stage.camera}/enroll`, { name, allow_twin: true, seconds: TAP_SECONDS });
    learn(async (insisted) => (insisted ? again() : ask(`${await path()}/finish`, {})));
  }
  render();
}

function teachPhotos(images) {
  if (!images.length) return;
  if (images.reduce((sum, file) => sum + file.size + 1000, 0) > MOST_BYTES) {
    return toast(`That is more than the limit of ${MOST_BYTES / 2 ** 20} MB. Add fewer at a time.`, { failed: true });
  }
  const onname = (name) => {
    closeSheet();
    learn((allow_twin) => ask("enroll", form({ name, images, allow_twin })));
  };
  if (typedName()) return onname(typedName());
  openSheet(`Teach from ${plural(images.length, "photo")}`, nameForm({ label: "Its name", action: "Teach", onname }));
}

const isKey = (event) => [" ", "Enter"].includes(event.key);
Object.assign($("hold"), {
  onpointerdown: (event) => event.button === 0 && ($("hold").setPointerCapture(event.pointerId), press()),
  onpointerup: release,
  onpointercancel: release,
  onkeydown: (event) => isKey(event) && (event.preventDefault(), event.repeat || press()),
  onkeyup: (event) => isKey(event) && (event.preventDefault(), release()),
  onclick: (event) => event.detail === 0 && !lesson && (press(), release()), // a screen reader's
  oncontextmenu: (event) => event.preventDefault(),
});
$("name").onkeyup = (event) => event.key === "Enter" && $("hold").focus();
$("choose").onclick = () => $("photos").click();
$("photos").onchange = ({ target }) => {
  teachPhotos([...target.files]);
  target.value = "";
};
$("empty").onclick = () => learn(() => ask(`cameras/${stage.camera}/enroll`, { empty: true, seconds: 0.5 }));

addEventListener("keydown", (event) => event.key === "Escape" && (lesson ? end({ cancel: true }) : resume()));
addEventListener("dragover", (event) => {
  event.preventDefault();
  $("drop").hidden = !event.dataTransfer.types.includes("Files");
});
addEventListener("dragleave", (event) => event.relatedTarget || ($("drop").hidden = true));
addEventListener("drop", (event) => {
  event.preventDefault();
  $("drop").hidden = true;
  teachPhotos([...event.dataTransfer.files]);
});
stage.addEventListener("box", render);
stage.addEventListener("frame", render);
render();
