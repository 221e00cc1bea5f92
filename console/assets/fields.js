// The policy's keys, and the control that edits each. The worker judges every value.

import { about } from "./api.js";
import { fill, h } from "./dom.js";
import { t } from "./i18n.js";
import { providerSelect, targetName } from "./parts.js";

// Each control is called with {key, value, standard, set}; standard is the default value.
export const sections = {
  general: { enabled: toggle },
  retry: {
    "retry.mode": choice("whitelist", "blacklist", "any"),
    "retry.codes": codes,
    "retry.max_retries": number,
    "retry.initial_delay": text,
    "retry.max_delay": text,
    "retry.multiplier": number,
    "retry.jitter": number,
    "retry.max_retry_after": text,
    "retry.retry_after": choice("honor", "cap"),
  },
  fallback: {
    "fallback.enabled": toggle,
    "fallback.keywords": lines,
    "fallback.stock_keywords": lines,
    "fallback.case_sensitive": toggle,
    "fallback.max_retries": number,
    "fallback.initial_delay": text,
    "fallback.max_delay": text,
    "fallback.jitter": number,
  },
  failover: { failover: targets },
  outage: { "outage.timeout": text },
  hold: { "hold.codes": codes, "hold.timeout": text },
  timeouts: { "timeouts.request": text, "timeouts.idle": text, "timeouts.call": text, "timeouts.heartbeat": text },
  output: { "output.check": toggle },
};

// describeValue puts a key's value in one line.
export function describeValue(key, value) {
  if (key === "failover") value = value.map(targetName);
  if (Array.isArray(value)) return value.join(", ") || t("value.none");
  if (typeof value === "boolean") return t("value." + value);
  return value === null ? t("default." + key) : t("option." + value) ?? String(value);
}

function toggle({ key, value, set }) {
  return h("input", { id: key, type: "checkbox", role: "switch", checked: value, onchange: (e) => set(e.target.checked) });
}

// An empty box means the default, which it then shows.
function text({ key, value, standard, set }) {
  const oninput = (e) => set(e.target.value.trim() || standard);
  return h("input", { id: key, value: value ?? "", placeholder: standard ?? t("default." + key), autocomplete: "off", spellcheck: false, oninput });
}

// What is not a number goes as it was typed, to come back as the field's error.
function number(field) {
  const set = (typed) => field.set(Number.isFinite(Number(typed)) ? Number(typed) : typed);
  return Object.assign(text({ ...field, set }), { inputMode: "decimal" });
}

function lines({ key, value, set }) {
  const oninput = (e) => set(e.target.value.split("\n").map((line) => line.trim()).filter(Boolean));
  return h("textarea", { id: key, rows: 5, value: value.join("\n"), spellcheck: false, oninput });
}

function choice(...options) {
  return ({ key, value, set }) => h("div.options", { id: key, role: "radiogroup", ariaLabel: t("key." + key) }, options.map((option) =>
    h("label.chip", h("input", { type: "radio", name: key, value: option, checked: option === value, onchange: () => set(option) }), t("option." + option))));
}

function codes({ key, value, set }) {
  // Unticking and ticking again must not count as a change, so the list keeps its order.
  const order = [...new Set([...value, ...about.codes])];
  const onchange = () => set(order.filter((code) => group.querySelector(`[value="${code}"]:checked`)));
  const offered = about.codes.filter((code) => code !== "ABORTED" || value.includes(code));
  const group = h("div.options", { id: key, role: "group", ariaLabel: t("key." + key), onchange }, offered.map((code) =>
    h("label.chip.mono", { title: t("code." + code) }, h("input", { type: "checkbox", value: code, checked: value.includes(code) }), code)));
  return group;
}

function targets({ key, value, set }) {
  const list = structuredClone(value);
  const box = h("div.rows", { id: key });
  const report = () => set(list.map(({ provider, model }) => ({ ...(provider && { provider }), ...(model && { model }) })));
  const button = (label, title, change, disabled = false) =>
    h("button", { type: "button", title, ariaLabel: title, disabled, onclick: () => (change(), report(), draw()) }, label);
  const row = (target, i) => h("div.pair",
    Object.assign(providerSelect(target.provider, t("failover.provider")), { onchange: (e) => ((target.provider = e.target.value), report()) }),
    h("input", {
      value: target.model ?? "", placeholder: t("failover.model"), ariaLabel: t("model"), spellcheck: false,
      oninput: (e) => ((target.model = e.target.value.trim()), report()),
    }),
    button("↑", t("failover.up"), () => list.splice(i - 1, 0, ...list.splice(i, 1)), i === 0),
    button("×", t("failover.remove"), () => list.splice(i, 1)));
  const draw = () => fill(box, list.map(row), button("+ " + t("failover.add"), t("failover.add"), () => list.push({})));
  draw();
  return box;
}
