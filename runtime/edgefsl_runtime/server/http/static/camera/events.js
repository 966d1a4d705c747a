// The last few events of all cameras.

import { $, h, showList } from "../common/dom.js";
import { shown } from "../common/names.js";
import { server } from "../common/server.js";

const SHOWN = 4;
const WORDS = {
  unknown: "got no name",
  crossed: "crossed the line",
  offline: "went offline",
  online: "is online",
};

function row({ event, label, status, source, timestamp }) {
  const subject = label ? shown(label) : status ? "An object" : "The camera";
  return h(
    "li",
    {},
    h("p", {}, h("b", {}, subject), ` ${WORDS[event] ?? event}`),
    h("small", {}, `${shown(source)} · `, h("time", {}, new Date(1000 * timestamp).toLocaleTimeString())),
  );
}

server.watch(() => {
  if (server.link === "lost") return;
  showList($("events"), server.status?.events.slice(-SHOWN).reverse() ?? [], (each) => each, row);
});
