// The totals, and the line that objects have to cross.

import { ask } from "./api.js";
import { pointOf, resume, stage } from "./stage.js";
import { $, closeSheet, colourOf, h, openSheet, reporting, showList, toast } from "./ui.js";

const LEAST_LENGTH = 20; // pixels on the screen; less is a tap

const sheet = h("div", { id: "line-sheet" });
sheet.innerHTML = `<svg preserveAspectRatio="none" aria-hidden="true"><line class="edge"/><line/></svg>`;
const cancel = h("button", { hidden: true, onclick: () => setDrawing(false) }, "Cancel the line");
const draw = h("button", { onclick: () => setDrawing(!isDrawing()) });
const remove = h("button", { onclick: () => sendLine(null) }, "Remove line");
const reset = h("button", { onclick: confirmReset }, "Reset");
const [sum, hint, totals] = [h("span", { id: "sum" }), h("p.hint"), h("ol", { id: "totals" })];
totals.dataset.empty = "Nothing has been counted yet.";
const card = h(
  "section.card",
  { id: "counting", hidden: true },
  h("h2", {}, "Counted ", sum),
  totals,
  hint,
  h("div.row", {}, draw, remove, reset),
);

/** What the server says of the camera on show: its `counts`, `unknown` and `line`. */
let state = null;
let dragged = null;
let edits = 0; // so that an answer which was on its way during an edit does not undo it on the screen

const isDrawing = () => sheet.classList.contains("drawing");

function setDrawing(wanted) {
  sheet.classList.toggle("drawing", wanted);
  dragged = null;
  if (wanted) {
    resume();
    $("stage").scrollIntoView({ block: "nearest" });
  }
  show();
}

function showLine() {
  const line = dragged ?? state?.line;
  const picture = sheet.firstChild;
  picture.style.visibility = line && stage.frame ? "visible" : "hidden";
  if (!line || !stage.frame) return;
  picture.setAttribute("viewBox", `0 0 ${stage.frame.size.join(" ")}`);
  for (const stroke of picture.children) ["x1", "y1", "x2", "y2"].forEach((end, at) => stroke.setAttribute(end, line[at]));
}

function show() {
  showLine();
  card.hidden = !state;
  cancel.hidden = !isDrawing();
  if (!state) return;
  // JavaScript puts names that look like numbers first, whatever the server's order.
  const rows = Object.entries(state.counts).sort(([, one], [, other]) => other - one);
  if (state.unknown) rows.push([null, state.unknown]);
  const build = ([name]) => {
    const row = h(name === null ? "li.nameless" : "li", {}, h("span.clipped", {}, name ?? "Unknown"), h("b"));
    row.style.setProperty("--colour", colourOf(name));
    return row;
  };
  showList(totals, rows, ([name]) => name, build).forEach((row, at) => (row.lastChild.textContent = rows[at][1]));
  sum.textContent = rows.reduce((all, [, total]) => all + total, 0);
  const rule = state.line ? `crosses the line (${state.line.join(", ")})` : "appears";
  hint.textContent = isDrawing() ? "Drag across the objects' path in the picture." : `Each object that ${rule} counts once.`;
  draw.textContent = state.line ? "Redraw line" : "Draw a line";
  draw.setAttribute("aria-pressed", isDrawing());
  draw.hidden = !stage.finds;
  remove.hidden = !state.line;
  reset.disabled = !rows.length;
}

const edit = reporting(async (path, body) => {
  try {
    return await ask(`cameras/${stage.camera}/${path}`, body);
  } finally {
    edits++;
    await refreshCounts();
  }
});

const sendLine = (line) => edit("line", { line });

function confirmReset() {
  const onclick = async () => {
    closeSheet();
    if (await edit("counts/reset", {})) toast("The totals start again from zero.");
  };
  const buttons = [h("button", { onclick: closeSheet }, "Keep them"), h("button.danger", { onclick }, "Reset to zero")];
  openSheet("Reset the totals?", h("p", {}, "This camera's totals cannot be brought back."), h("div.row", {}, buttons));
}

sheet.onpointerdown = (down) => {
  down.stopPropagation(); // or the picture would take this for a box
  if (!stage.frame || down.button !== 0) return;
  const start = pointOf(down);
  sheet.setPointerCapture(down.pointerId);
  sheet.onpointermove = (move) => {
    const isLong = Math.hypot(move.clientX - down.clientX, move.clientY - down.clientY) >= LEAST_LENGTH;
    dragged = isLong && isDrawing() && stage.frame ? [...start, ...pointOf(move)] : null;
    showLine();
  };
  sheet.onpointerup = sheet.onpointercancel = async (end) => {
    sheet.onpointermove = sheet.onpointerup = sheet.onpointercancel = null;
    if (!dragged) return;
    if (end.type === "pointerup") await sendLine(dragged);
    setDrawing(false);
  };
};

/** Follow the server's `status`. Without one, ask again. */
export async function refreshCounts(status) {
  const [camera, before] = [stage.camera, edits];
  const answer = status?.count === false ? null : await ask("counts");
  if (camera !== stage.camera || before !== edits) return;
  state = answer?.cameras[camera] ?? null;
  show();
}

document.head.append(h("link", { rel: "stylesheet", href: "static/counting.css" }));
$("picture").append(sheet);
$("stage-actions").append(cancel);
$("teach").after(card);
addEventListener("keydown", (event) => event.key === "Escape" && isDrawing() && setDrawing(false));
stage.addEventListener("frame", showLine);
stage.addEventListener("camera", () => {
  state &&= { counts: {}, unknown: 0, line: null };
  setDrawing(false);
});
