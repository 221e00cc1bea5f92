// Keeps the keyboard's place on the Calls tab, whose buttons are redrawn whenever their calls change.

import { $ } from "./dom.js";

// A button's name says what it does to which call, and so outlasts its node.
let name = "";
// standIn has the focus while that button is gone, as it is during a call's request.
let standIn = null;

$("calls-tab").addEventListener("focusin", ({ target }) => {
  if (target !== standIn) [name, standIn] = [target.name ?? "", null];
});
addEventListener("pointerdown", ({ target }) => (name = target.closest("dialog") ? name : ""));

// keepFocus gives a lost focus back to the same button. Failing that, it goes to the call's log button or the headline.
export function keepFocus() {
  if (!name || ![document.body, standIn].includes(document.activeElement)) return;
  const named = (wanted) => [...$("calls-tab").querySelectorAll("button:enabled")].find((b) => b.name === wanted && b.checkVisibility());
  const same = named(name);
  standIn = same ? null : named(name.replace(/^\w+/, "log")) ?? $("headline");
  (same ?? standIn).focus({ preventScroll: true });
}
