// Teaching from the camera: while the button is held, or from the box that is marked.

import { evidenceOf, resume, stage } from "../camera/stage.js";
import { Unreachable, ask, form, remove } from "../common/api.js";
import { $, on, plural, setText } from "../common/dom.js";
import { shown } from "../common/names.js";
import { toast } from "../common/notices.js";
import { action } from "../common/presses.js";
import { sender, server } from "../common/server.js";
import { acrossReload, sleep } from "../common/state.js";
import { entryOf, gallery, subjectOf } from "../gallery/store.js";
import { hideReport, learn, learning, minding, reportFailure } from "./learning.js";
import { setName, settleTwin, typed } from "./name.js";

const TAP = 400; // milliseconds; a shorter press records for TAP_SECONDS, which also serves keyboards
const TAP_SECONDS = 3;
const MOST_SECONDS = 100; // the server drops a lesson after 120
const REST = 1000; // milliseconds in which a button that has taught a box starts no lesson

/** The one that is being recorded: its `name`, `start` and `seconds`, and the request that has `started` it. */
let lesson = null;

const elapsed = () => (performance.now() - lesson.start) / 1000;
const nothingLearnt = (cause, name) => new Error(`${cause}, so nothing was learnt about ${shown(name)}. Teach again.`);

function hintOf() {
  if (lesson) return "Move the object about, and turn it.";
  if (stage.mark) return "Only what is in the box is learnt, as an object or as the empty scene.";
  const known = typed.name && entryOf(typed.name);
  if (known) return `This adds to ${shown(known.name)}, which has ${plural(known.views.length, "view")}.`;
  if (server.status?.roi?.length > 1) return "This teaches what is in the first box. Tap another to teach that one.";
  if (server.status?.find) return "Show the object alone, and turn it while you hold. Or tap its box in the picture.";
  return "Move the object about, and turn it while you hold. Or mark a box around it.";
}

function render() {
  const idle = learning.requests ? "Learning…" : stage.mark ? "Teach this box" : "Hold to teach";
  setText($("hold"), lesson ? `Recording… ${elapsed().toFixed(1)} s` : idle);
  setText($("teach-hint"), hintOf());
  $("hold").classList.toggle("recording", Boolean(lesson));
  $("hold").setAttribute("aria-disabled", !lesson && (learning.requests > 0 || !stage.frame)); // it keeps the focus
  $("empty").disabled = Boolean(lesson) || learning.requests > 0 || !stage.frame;
  $("name").readOnly = Boolean(lesson);
}

let restsUntil = 0;

const teachMark = action(async (_, name) => {
  const { image, roi } = evidenceOf(stage.mark.box);
  const teach = ({ name, allow_twin }) =>
    ask("enroll", form({ ...subjectOf(name), allow_twin, images: image, roi: `${roi}` }));
  restsUntil = performance.now() + REST;
  await learn(() => minding(name, teach));
  resume();
});

function press() {
  if (lesson) return end();
  if (learning.requests || !stage.frame || (!stage.mark && performance.now() < restsUntil)) return;
  if (!typed.name) {
    setTimeout(() => $("name").focus()); // after the press, which takes the focus itself
    return toast("Type the object's name first.");
  }
  if (stage.mark) teachMark(null, typed.name);
  else begin({ name: typed.name }, MOST_SECONDS);
}

function begin(subject, seconds) {
  const started = ask(`cameras/${stage.camera}/lessons`, { ...subject, sender });
  const own = (lesson = { ...subject, started, seconds, start: performance.now(), ticker: setInterval(tick, 100) });
  hideReport();
  resume();
  stage.set({ recording: true });
  const onrefusal = action(async (_, error) => {
    if (lesson === own) stop();
    if (error instanceof Unreachable) return reportFailure(nothingLearnt("The server did not answer", own.name));
    if (!error.twin) return reportFailure(error);
    const settled = await settleTwin(own.name, error.twin);
    setName(settled.name);
    if (stage.frame) begin(settled, TAP_SECONDS); // as the button is no longer held
  });
  started.then(({ lesson: id }) => (own.id = id), (error) => onrefusal(null, error));
}

const tick = () => (elapsed() >= lesson.seconds ? end() : render());

function release() {
  if (lesson?.seconds !== MOST_SECONDS) return;
  if (elapsed() < TAP / 1000) lesson.seconds = TAP_SECONDS;
  else end();
}

/** Stop recording. Gives the lesson's path, or null if it was never started. */
async function stop() {
  const { started, ticker } = lesson;
  clearInterval(ticker);
  lesson = null;
  stage.set({ recording: false });
  return started.then(({ lesson: id }) => `lessons/${id}`, () => null);
}

/** Asking again is safe, and only the server can say whether it has learnt. */
async function finish(path) {
  for (;;) {
    try {
      return await ask(`${path}/finish`, {});
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      await sleep(1000);
    }
  }
}

function end() {
  const stopped = stop();
  learn(() => stopped.then((path) => (path ? finish(path) : []))).catch(reportFailure);
}

function cancel(cause) {
  reportFailure(nothingLearnt(cause, lesson.name));
  stop().then((path) => path && remove(path)).catch(() => {}); // the server also drops it in time
}

const watchEmpty = () => ask(`cameras/${stage.camera}/enroll`, { empty: true, seconds: 0.5 });
const teachEmpty = action((event) => (stage.mark ? teachMark(event, null) : learn(watchEmpty)));

const onKey = (act) => (event) => {
  if (![" ", "Enter"].includes(event.key)) return;
  event.preventDefault();
  if (!event.repeat) act();
};

on($("hold"), {
  pointerdown(event) {
    if (event.button !== 0) return;
    $("hold").setPointerCapture(event.pointerId);
    press();
  },
  pointerup: release,
  pointercancel: release,
  keydown: onKey(press),
  keyup: onKey(release),
  blur: release,
  click: (event) => event.detail === 0 && !event.pointerType && !lesson && (press(), release()), // a screen reader's
  contextmenu: (event) => event.preventDefault(),
});
on($("name"), { keyup: ({ key }) => key === "Enter" && $("hold").focus() });
on($("empty"), { click: teachEmpty });
on(window, { keydown: ({ key }) => key === "Escape" && lesson && cancel("You cancelled") });

const interrupted = acrossReload("lesson", () => {
  if (lesson?.id) remove(`lessons/${lesson.id}`, { keepalive: true }).catch(() => {});
  return lesson?.name;
});
if (interrupted) {
  setName(interrupted);
  reportFailure(nothingLearnt("The page was reloaded", interrupted));
}

server.watch(() => {
  if (lesson && !server.status) cancel("The server went away");
  else if (lesson && !server.status.cameras[stage.camera]?.online) cancel("The camera went offline");
});
for (const each of [stage, learning, typed, gallery]) each.watch(render);
