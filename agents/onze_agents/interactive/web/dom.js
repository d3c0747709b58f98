// Building elements. Strings always become text, so a name from a file can never be markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(2).filter((child) => child || child === 0);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// The second click of a double click would land on whatever the first one brought up.
export function button(label, action, attributes = {}) {
  const onclick = (event) => event.detail < 2 && action();
  return html("button", { type: "button", onclick, ...attributes }, label);
}

// A part of the page that has nothing to show is hidden. The keyboard keeps its place by `data-key`.
export function fill(id, ...children) {
  const part = byId(id);
  const key = part.contains(document.activeElement) && document.activeElement.dataset.key;
  part.replaceChildren(...present(children));
  part.hidden = !part.childNodes.length;
  if (key) part.querySelector(`[data-key="${key}"]`)?.focus({ preventScroll: true });
}

export const headings = (...cells) => html("thead", {}, html("tr", {}, cells));

export const note = (text) => text && html("p", { class: "note" }, text);

export function percent(share) {
  if (share > 0 && share < 0.005) return "<1%";
  return share < 1 && share > 0.995 ? ">99%" : `${Math.round(100 * share)}%`;
}

export const bar = (share) =>
  html("span", { class: "bar" }, html("i", { style: `width:${100 * share}%` }));

// Scrolls a list, and not the whole page, until the item can be seen.
export function reveal(list, item) {
  if (!item) return;
  const [outer, inner] = [list.getBoundingClientRect(), item.getBoundingClientRect()];
  if (inner.top < outer.top + 32 || inner.bottom > outer.bottom) {
    list.scrollTop += inner.top - outer.top - Math.max(outer.height - inner.height, 0) / 2;
  }
}
