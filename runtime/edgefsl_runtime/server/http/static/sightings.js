// Things that were seen and had no name.

import { ask } from "./api.js";
import { learn, typedName } from "./teach.js";
import { $, closeSheet, eitherOf, h, nameForm, openSheet, reporting, showList } from "./ui.js";

let sightings = [];

export async function refreshSightings() {
  sightings = await ask("sightings");
  render();
}

function render() {
  showList($("sightings"), sightings, (each) => each.id, card).forEach((element, index) => {
    const { status, nearest } = sightings[index];
    const isTie = status === "ambiguous";
    const action = isTie ? "Which one?" : "Name it";
    element.querySelector(".name-it").firstChild.data = typedName() ? `It's ${typedName()}` : action;
    element.querySelector("small").textContent = element.title = isTie ? eitherOf(nearest) : "unknown";
  });
}

function card({ id, source }) {
  const src = `api/sightings/${id}.jpg`;
  const teach = async (subject) => {
    closeSheet();
    await learn((allow_twin) => ask(`sightings/${id}/enroll`, { ...subject, allow_twin }));
    await refreshSightings();
  };
  const open = () => {
    const nearest = sightings.find((each) => each.id === id)?.nearest ?? [];
    openSheet(
      "What is it?",
      h("img.evidence", { src, alt: "" }),
      h("div.chips", {}, nearest.map((name) => h("button", { onclick: () => teach({ name }) }, name))),
      nameForm({ value: typedName(), label: "Its name", action: "Teach", onname: (name) => teach({ name }) }),
      h("button", { onclick: () => teach({ empty: true }) }, "Nothing: the scene is empty"),
    );
  };
  const dismiss = reporting(async () => {
    await ask(`sightings/${id}`, null, { method: "DELETE" });
    await refreshSightings();
  });
  return h(
    "div.sighting",
    {},
    h("img", { src, alt: `Something seen by ${source}`, onclick: open, draggable: false }),
    h("small"),
    h("button.remove", { label: "Dismiss", onclick: dismiss }, "×"),
    h("button.name-it", { onclick: () => (typedName() ? teach({ name: typedName() }) : open()) }, "Name it"),
  );
}

$("name").addEventListener("input", render);
