// Keeps the keyboard's place on the Calls tab, whose buttons are redrawn whenever their calls change.

import { $ } from "./dom.js";

// A button's name says what it does to which call, and so outlasts its node.
let name = "";

$("calls-tab").addEventListener("focusin", ({ target }) => (name = target.name ?? ""));
addEventListener("pointerdown", ({ target }) => (name = target.closest("dialog") ? name : ""));

// keepFocus gives a lost focus to the same button or, if that is gone, to the headline.
export function keepFocus() {
  if (!name || document.activeElement !== document.body) return;
  const button = [...$("calls-tab").querySelectorAll("button:enabled")].find((b) => b.name === name && b.checkVisibility());
  (button ?? $("headline")).focus({ preventScroll: true });
}
