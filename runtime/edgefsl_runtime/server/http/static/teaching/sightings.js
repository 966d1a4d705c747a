// Things that were seen and had no name. No card moves while someone is about to press one.

import { ask, form, remove } from "../common/api.js";
import { $, h, on, setText, showList } from "../common/dom.js";
import { eitherOf, shown } from "../common/names.js";
import { action } from "../common/presses.js";
import { refreshStatus, server } from "../common/server.js";
import { inTurn } from "../common/state.js";
import { subjectOf } from "../gallery/store.js";
import { learn, minding } from "./learning.js";
import { typed } from "./name.js";
import { askName } from "./naming.js";

const AFTER_TOUCH = 4000; // milliseconds for which the cards stay put
const AFTER_MOVE = 400; // a finger that lands so soon after they have moved was aimed at another
const strip = $("sightings");

/** The server's list, newest first, and the cards in the order in which they stand. */
let [listed, cards] = [[], []];
let [pointedUntil, movedAt, isMisaimed] = [0, -Infinity, false];

const refresh = inTurn(async () => {
  listed = server.status ? await ask("sightings") : [];
  render();
});

function arrange() {
  const current = new Map(listed.map((each) => [each.id, each]));
  const before = cards.map((each) => each.id);
  if (performance.now() < pointedUntil && server.link !== "locked") {
    const staying = cards.map((each) => current.get(each.id) ?? { ...each, isGone: true });
    cards = [...staying, ...listed.filter(({ id }) => !before.includes(id))];
  } else cards = listed;
  if (before.some((id, index) => cards[index] && cards[index].id !== id)) movedAt = performance.now();
}

function render() {
  arrange();
  showList(strip, cards, (each) => each.id, build).forEach((element, index) => {
    const { status, nearest, source, isGone = false } = cards[index];
    const isTie = status === "ambiguous";
    const words = typed.name ? `It's ${shown(typed.name, 20)}` : isTie ? "Which one?" : "Name it";
    element.disabled = isGone;
    setText(element.querySelector(".name-it"), words);
    setText(element.querySelector("small"), (element.title = isTie ? eitherOf(nearest) : shown(source)));
  });
}

function build({ id, source }) {
  const src = `api/sightings/${id}.jpg`;
  const drop = () => ((cards = cards.filter((each) => each.id !== id)), refresh());
  let copy = null; // of its picture, as newer things may push it off the list while its name is being typed
  const teach = async ({ name, allow_twin }) => {
    const subject = { ...subjectOf(name), allow_twin };
    const report = await ask(`sightings/${id}/enroll`, subject).catch(async (error) => {
      if (error.status !== 404 || !(await copy)) throw error;
      return ask("enroll", form({ ...subject, images: await copy, find: false }));
    });
    await refresh().then(drop);
    return report;
  };
  const open = () => {
    copy ??= ask(`sightings/${id}.jpg`).catch(() => null);
    const candidates = cards.find((each) => each.id === id).nearest;
    const picture = h("img", { src, alt: "" });
    const nameless = "Nothing: the scene is empty";
    askName({ title: "What is it?", picture, candidates, label: "Its name", nameless, teach });
  };
  const nameIt = action(() => (typed.name ? learn(() => minding(typed.name, teach)) : open()));
  const dismiss = action(() => remove(`sightings/${id}`).then(refresh).then(drop).then(refreshStatus));
  return h(
    "fieldset.sighting",
    {},
    h("img", { src, alt: `Something seen by ${source}`, onclick: open, draggable: false }),
    h("small"),
    h("button.remove", { label: "Dismiss", title: "Do not list this thing again", onclick: dismiss }, "×"),
    h("button.name-it", { onclick: nameIt }),
  );
}

on($("unknown"), {
  pointerenter: () => (pointedUntil = Infinity),
  pointerleave: ({ pointerType }) => (pointedUntil = pointerType === "mouse" ? 0 : performance.now() + AFTER_TOUCH),
});
on(strip, { pointerdown: () => (isMisaimed = performance.now() - movedAt < AFTER_MOVE) });
on(strip, { click: (event) => isMisaimed && event.detail > 0 && event.stopPropagation() }, { capture: true });
on($("undismiss"), { click: action(() => remove("dismissals").then(refreshStatus)) });
typed.watch(render);
server.watch(() => {
  if (server.link === "lost") return;
  $("undismiss").hidden = !server.status?.dismissed;
  setText($("undismiss"), `Bring back ${server.status?.dismissed} dismissed`);
  refresh();
});
