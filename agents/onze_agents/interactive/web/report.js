// The report's leaks: each is drawn as the viewer draws a table, and opens in the viewer.

import { tableParts } from "onze/table";

const dialog = document.querySelector("dialog");
const viewer = dialog.querySelector("iframe");

for (const leak of document.querySelectorAll("[data-leak]")) {
  const { number, game, scene, seat, marked } = JSON.parse(leak.dataset.leak);
  const table = leak.querySelector(".table");
  table.replaceChildren(...tableParts(game, scene, seat));
  for (const [kind, value] of Object.entries(marked)) {
    table.querySelector(`:scope > .seat .hand [data-value="${value}"]`)?.classList.add(kind);
  }
  const open = leak.querySelector("button");
  open.hidden = false;
  open.addEventListener("click", () => {
    dialog.showModal();
    viewer.contentWindow.postMessage({ onzeLink: `game=${number}` }, "*");
    viewer.focus();
  });
}

// A form cannot close the dialog in a frame that forbids forms, as JupyterLab's does.
dialog.querySelector("button").addEventListener("click", () => dialog.close());
addEventListener("message", ({ source, data }) => {
  if (source === viewer.contentWindow && data === "onze-close") dialog.close();
});
