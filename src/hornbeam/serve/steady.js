// Redrawing must leave what is under the pointer where it is, and the keyboard its place.

import { $ } from "./lists.js";

const topOf = (node) => node.getBoundingClientRect().top;

// The control of the redrawn page that does what an old one did.
function successor(old, home) {
  if (old.isConnected) return old;
  const same = Object.entries(old.dataset).map(([key, value]) => `[data-${key}="${CSS.escape(value)}"]`).join("");
  return same ? $(home)?.querySelector(same) : null;
}

// Puts the row of a check back where it was on the screen, among the new suggestions.
function keepCheck(row, top) {
  const list = $("tests").querySelector("ul"), rows = [...list.children];
  if (rows.some((each) => each.dataset.check === row.dataset.check && Math.abs(topOf(each) - top) < 1)) return;
  row.className = "earlier";
  row.style.marginTop = 0;
  list.insertBefore(row, rows.find((each) => each.getBoundingClientRect().bottom > top + 1) ?? null);
  row.style.marginTop = `${Math.max(0, top - topOf(row))}px`;
}

export function steadily(draw) {
  const main = document.querySelector("main"), focused = document.activeElement;
  const pointed = main.querySelector("#tests li:hover, button:hover");
  const check = pointed?.closest("#tests li") ?? focused.closest("#tests li:has([aria-pressed=true])");
  const [pointedHome, focusedHome] = [pointed, focused].map((node) => node?.parentElement?.closest("[id]")?.id);
  const [pointedTop, checkTop] = [pointed, check].map((node) => node && topOf(node));
  // A page that became shorter would be scrolled up by the browser.
  main.style.minHeight = `${scrollY ? Math.max(0, innerHeight - topOf(main)) : 0}px`;

  draw();

  if (check && !check.isConnected) keepCheck(check, checkTop);
  const held = pointed && successor(pointed, pointedHome);
  if (held) scrollBy(0, topOf(held) - pointedTop);
  if (document.activeElement !== focused) {
    const next = successor(focused, focusedHome) ?? $(focusedHome)?.querySelector("button");
    (next?.checkVisibility() ? next : $("answer")).focus({ preventScroll: true });
  }
}
