// Chooses the language, and formats numbers and times in it.

import * as en from "./en.js";
import * as zh from "./zh.js";

const languageKey = "llmretry.language";
let language = (localStorage.getItem(languageKey) ?? navigator.language).startsWith("zh") ? zh : en;

// t returns a message with its {placeholders} filled. A pair is singular and plural, by n.
export function t(key, values = {}) {
  let message = language.messages[key];
  if (Array.isArray(message)) message = message[values.n === 1 ? 0 : 1];
  return message?.replace(/\{(\w+)\}/g, (_, name) => values[name].toLocaleString(language.tag));
}

// phrase translates what the worker says in English: field errors, and why it chose a code, waited or stopped.
export function phrase(text = "") {
  if (language.reasons.has(text)) return language.reasons.get(text);
  const [pattern, wording] = language.phrases.find(([pattern]) => pattern.test(text)) ?? [];
  return pattern ? text.replace(pattern, typeof wording === "string" ? wording : (...match) => wording(match, phrase)) : text;
}

export function switchLanguage() {
  language = language === en ? zh : en;
  localStorage.setItem(languageKey, language.tag);
}

export function translatePage() {
  document.documentElement.lang = language.tag;
  for (const node of document.querySelectorAll("[data-text]")) node.textContent = t(node.dataset.text);
  for (const node of document.querySelectorAll("[data-label]")) {
    node.ariaLabel = node[node.tagName === "INPUT" ? "placeholder" : "title"] = t(node.dataset.label);
  }
}

const units = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

// span formats a length of time in its two largest units.
export function span(ms) {
  if (ms < 1000) return t("unit.ms", { n: Math.round(ms) });
  if (ms < 59950) return t("unit.s", { n: Math.round(ms / 100) / 10 });
  const seconds = Math.round(ms / 1000);
  const i = units.findIndex(([, size]) => seconds >= size);
  const [[large, largeSize], [small, smallSize]] = units.slice(i);
  const rest = Math.floor((seconds % largeSize) / smallSize);
  return t("unit." + large, { n: Math.floor(seconds / largeSize) }) + (rest ? " " + t("unit." + small, { n: rest }) : "");
}

export const clockTime = (time) => new Date(time).toLocaleTimeString(language.tag, { hourCycle: "h23" });
