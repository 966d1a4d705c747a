// The totals, and the line that objects have to cross.

import { ask } from "../common/api.js";
import { $, h, neverShrink, on, setText, showList } from "../common/dom.js";
import { colourOf, shown } from "../common/names.js";
import { toast } from "../common/notices.js";
import { action } from "../common/presses.js";
import { server } from "../common/server.js";
import { question } from "../common/sheets.js";
import { inTurn, state } from "../common/state.js";
import { followDrag, startsDrag } from "./marking.js";
import { resume, stage } from "./stage.js";

const LEAST_LENGTH = 20; // pixels on the screen; less is a tap

/** What the server says of each of the `cameras`, and the line that is being `dragged`. */
const counting = state({ cameras: [], dragged: null });

const refresh = inTurn(async () => {
  const { cameras } = server.status?.count ? await ask("counts") : { cameras: [] };
  counting.set({ cameras });
});
const edit = (path, body) => ask(`cameras/${stage.camera}/${path}`, body).finally(refresh);
const sendLine = action((_, line) => edit("line", { line }).finally(() => counting.set({ dragged: null })));

function showLine() {
  const line = stage.frame && (counting.dragged ?? counting.cameras[stage.camera]?.line);
  $("line").toggleAttribute("hidden", !line);
  if (!line) return;
  $("line").setAttribute("viewBox", `0 0 ${stage.frame.size.join(" ")}`);
  for (const stroke of $("line").children) {
    ["x1", "y1", "x2", "y2"].forEach((end, at) => stroke.setAttribute(end, line[at]));
  }
}

function showTotals() {
  const own = counting.cameras[stage.camera];
  $("counting").hidden = !own;
  if (!own) return;
  // JavaScript puts names that look like numbers first, whatever the server's order.
  const rows = Object.entries(own.counts).sort(([, one], [, other]) => other - one);
  if (own.unknown) rows.push([null, own.unknown]);
  const build = ([name]) => {
    const row = h(name === null ? "li.nameless" : "li", {}, h("span", {}, shown(name ?? "Unknown")), h("b"));
    row.style.setProperty("--colour", colourOf(name));
    return row;
  };
  showList($("totals"), rows, ([name]) => name, build).forEach((row, at) => setText(row.lastChild, rows[at][1]));
  setText($("sum"), rows.reduce((all, [, total]) => all + total, 0));
  const rule = own.line ? `crosses the line (${own.line.join(", ")})` : "appears";
  setText($("counting-hint"), `Each object that ${rule} counts once.`);
  setText($("draw-line"), own.line ? "Redraw line" : "Draw a line");
  $("draw-line").setAttribute("aria-pressed", stage.tool === "line");
  $("draw-line").hidden = !server.status?.find;
  $("remove-line").hidden = !own.line;
  $("reset").disabled = !rows.length;
}

function toggleDrawing() {
  const tool = stage.tool === "line" ? null : "line";
  resume();
  stage.set({ tool });
  if (tool) $("stage").scrollIntoView({ block: "nearest" });
}

function startLine(down) {
  if (stage.tool !== "line" || !startsDrag(down)) return;
  const isLine = (drag) => drag && stage.tool === "line" && Math.hypot(...drag.reach) >= LEAST_LENGTH;
  const onmove = (drag) => counting.set({ dragged: isLine(drag) ? drag.line : null });
  followDrag(down, onmove, (drag) => {
    onmove(drag);
    if (!counting.dragged) return;
    sendLine(null, counting.dragged);
    resume();
  });
}

async function reset() {
  const choices = [{ text: "Reset to zero", kind: "danger" }];
  await question("Reset the totals?", "This camera's totals cannot be brought back.", choices);
  await edit("counts/reset", {});
  toast("The totals start again from zero.");
}

server.watch(() => server.link !== "lost" && refresh());
counting.watch(showLine);
counting.watch(showTotals, "cameras");
stage.watch(showLine, "frame");
stage.watch(showTotals, "camera", "tool");
neverShrink($("totals"));
on($("picture"), { pointerdown: startLine });
on($("draw-line"), { click: toggleDrawing });
on($("remove-line"), { click: (event) => sendLine(event, null) });
on($("reset"), { click: action(reset) });
