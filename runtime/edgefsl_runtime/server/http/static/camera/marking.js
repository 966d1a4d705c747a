// Choosing a part of the picture: by tapping a box that was found, or by dragging one.

import { $, on, setText } from "../common/dom.js";
import { isDialogOpen } from "../common/sheets.js";
import { hold, isWhole, place, resume, stage } from "./stage.js";

const LEAST_DRAG = 12; // pixels on the screen; less is a tap
const picture = $("picture");

/** Where a pointer is, in the camera's pixels. */
function pointOf({ clientX, clientY }) {
  const { left, top, width, height } = picture.getBoundingClientRect();
  const shares = [(clientX - left) / width, (clientY - top) / height];
  return shares.map((share, axis) => Math.round(Math.min(Math.max(share, 0), 1) * stage.frame.size[axis]));
}

/**
 * Follow a pointer that went `down` on the picture. `onmove` and `onend` get its `line` in the camera's pixels and
 * its `reach` across and down on the screen. `onend` gets null if the browser took the gesture, or the picture went.
 */
export function followDrag(down, onmove, onend) {
  const [start, done] = [pointOf(down), new AbortController()];
  const dragOf = (event) => {
    if (!stage.frame) return null;
    const line = [...start, ...pointOf(event)];
    const scale = picture.clientWidth / stage.frame.size[0];
    return { line, reach: [0, 1].map((axis) => scale * Math.abs(line[axis] - line[axis + 2])) };
  };
  const own = (listener) => (event) => event.pointerId === down.pointerId && listener(event);
  const listeners = {
    pointermove: own((event) => stage.frame && onmove(dragOf(event))),
    pointerup: own((event) => (done.abort(), onend(dragOf(event)))),
    pointercancel: own(() => (done.abort(), onend(null))),
  };
  picture.setPointerCapture(down.pointerId);
  on(picture, listeners, { signal: done.signal });
}

export const startsDrag = (down) => stage.frame && down.isPrimary && down.button === 0;

/** The smallest, since one object's box may lie within another's. */
function predictionAt([x, y]) {
  const area = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
  const isHit = ({ box }) => box[0] <= x && x < box[2] && box[1] <= y && y < box[3] && !isWhole(box);
  return stage.frame.predictions.filter(isHit).sort((one, other) => area(one) - area(other))[0];
}

function startMarking(down) {
  if (!startsDrag(down) || stage.recording || stage.tool === "line") return;
  const before = stage.mark;
  const draws = down.pointerType === "mouse" || stage.tool === "box"; // otherwise a finger scrolls the page
  const drawn = ({ line: [x1, y1, x2, y2], reach }) =>
    draws && Math.min(...reach) >= LEAST_DRAG
      ? { box: [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)] }
      : null;
  const onend = (drag) => {
    if (!stage.held) return; // Esc was pressed, or the server has gone
    const isTap = drag && Math.max(...drag.reach) < LEAST_DRAG;
    const prediction = isTap && !before && predictionAt(drag.line);
    const mark = isTap ? prediction && { box: prediction.box, prediction } : (drag && drawn(drag)) ?? before;
    if (mark) stage.set({ mark, tool: null });
    else if (stage.tool) stage.set({ mark: null });
    else resume();
  };
  hold();
  followDrag(down, (drag) => stage.held && stage.set({ mark: drawn(drag) ?? before }), onend);
}

stage.watch(() => {
  const { frame, mark, tool, recording } = stage;
  $("selection").hidden = !mark;
  $("boxes").hidden = Boolean(mark);
  if (mark) place($("selection"), mark.box);
  picture.classList.toggle("drawing", Boolean(tool));
  $("prompt").hidden = !tool || Boolean(mark);
  setText($("prompt"), tool === "line" ? "Drag across the objects' path" : "Drag a box around the object");
  $("mark").hidden = Boolean(mark || tool);
  $("mark").disabled = !frame || recording;
  $("resume").hidden = !$("mark").hidden;
  setText($("resume"), tool === "line" ? "Cancel the line" : "Back to live");
});
on(picture, { pointerdown: startMarking });
on($("mark"), { click: () => (hold(), stage.set({ tool: "box" })) });
on($("resume"), { click: resume });
on(window, { keydown: ({ key }) => key === "Escape" && !isDialogOpen() && resume() });
