// The Settings tab: edits a draft of the policy, and saves it if nobody else has.

import { about, post, request } from "./api.js";
import { $, debounce, fill, h, latest, setText, toast } from "./dom.js";
import { sections } from "./fields.js";
import { phrase, t } from "./i18n.js";
import { plot } from "./plot.js";

const keys = Object.values(sections).flatMap(Object.keys);

// saved is the policy that the draft began from, and etag its version.
let saved, etag;
export let draft;
let steps = [];
let fieldErrors = [];
let refusal = null;
// codesByMode remembers each mode's list, since the same codes mean the opposite in another mode.
let codesByMode;

const read = (policy, key) => key.split(".").reduce((section, name) => section[name], policy);
const differs = (a, b, key) => JSON.stringify(read(a, key)) !== JSON.stringify(read(b, key));
export const editedKeys = () => (draft ? keys.filter((key) => differs(draft, saved, key)) : []);

function write(policy, key, value) {
  const [first, second] = key.split(".");
  if (second) policy[first][second] = value;
  else policy[first] = value;
}

// refresh follows the file for as long as there is no edit to lose.
export async function refresh() {
  if (editedKeys().length) return;
  const before = etag;
  const current = await request("GET", "policy");
  if (current.etag !== etag && before === etag && !editedKeys().length) await begin(current);
}

function begin(current, edited = current.data) {
  ({ data: saved, etag } = current);
  refusal = null;
  return replaceDraft(edited);
}

function replaceDraft(policy) {
  draft = structuredClone(policy);
  codesByMode = { whitelist: about.defaults.retry.codes, blacklist: about.blacklist_codes };
  draw();
  return check();
}

function edit(key, value) {
  if (key === "retry.mode") {
    codesByMode[draft.retry.mode] = draft.retry.codes;
    draft.retry.codes = codesByMode[value] ?? draft.retry.codes;
    $("retry.codes").replaceWith(control("retry.codes", sections.retry["retry.codes"]));
  }
  write(draft, key, value);
  if (refusal?.kind !== "changed") refusal = null;
  drawState();
  checkSoon();
}

const check = latest(async (isCurrent) => {
  const result = await post("schedule", draft).then((steps) => ({ steps, fields: [] }), (problem) => problem);
  if (!isCurrent()) return;
  fieldErrors = result.fields;
  steps = result.steps ?? steps;
  drawState();
});
const checkSoon = debounce(check);

// showingErrors runs a request, and shows a refusal beside the buttons or the invalid fields.
const showingErrors = (action) => async (event) => {
  event.preventDefault();
  try {
    await action();
  } catch (problem) {
    [refusal, fieldErrors] = problem.kind === "invalid" ? [null, problem.fields] : [problem, fieldErrors];
    drawState();
    document.querySelector(".field.invalid")?.scrollIntoView({ block: "center" });
  }
};

$("policy").onsubmit = showingErrors(async () => {
  await begin(await request("PUT", "policy", draft, { "If-Match": etag }));
  toast(t("settings.saved"));
});
$("discard").onclick = showingErrors(async () => begin(await request("GET", "policy")));
$("reset").onclick = () => replaceDraft(about.defaults);
$("merge").onclick = showingErrors(async () => {
  const current = await request("GET", "policy");
  const merged = structuredClone(current.data);
  const edited = editedKeys();
  // A list of codes means nothing without its mode.
  if (edited.includes("retry.mode") || edited.includes("retry.codes")) edited.push("retry.mode", "retry.codes");
  for (const key of edited) write(merged, key, read(draft, key));
  await begin(current, merged);
});
addEventListener("beforeunload", (event) => editedKeys().length && event.preventDefault());

const control = (key, make) => make({ key, value: read(draft, key), standard: read(about.defaults, key), set: (value) => edit(key, value) });

export function draw() {
  if (!draft) return;
  fill($("policy"), Object.entries(sections).map(([name, fields]) =>
    h("section.card", { id: "section-" + name },
      name !== "general" && [h("h2", t("section." + name)), h("p.muted", t("section.help." + name))],
      h("div.fields", Object.entries(fields).map(([key, make]) => drawField(key, make))))));
  drawState();
}

function drawField(key, make) {
  return h("div.field." + (make.name || "choice"), { id: "field-" + key },
    h("label.name", { htmlFor: key }, t("key." + key), " ", h("code", key.split(".").at(-1))),
    control(key, make),
    h("p.error", { id: "error-" + key, role: "alert" }),
    h("p.help", { id: "help-" + key }, t("help." + key)));
}

// drawState updates all but the controls, which may be in the middle of an edit.
function drawState() {
  const edited = editedKeys();
  for (const key of keys) {
    const own = fieldErrors.filter(({ field }) => field === key || field.startsWith(key + "["));
    setText($("error-" + key), own.map(describeFault).join("\n"));
    $(key).ariaInvalid = own.length > 0;
    $("field-" + key).classList.toggle("invalid", own.length > 0);
    $("field-" + key).classList.toggle("edited", edited.includes(key));
  }
  $("section-retry").classList.toggle("ignored", !draft.enabled);
  $("section-fallback").classList.toggle("ignored", !draft.enabled || !draft.fallback.enabled);
  $("field-retry.codes").classList.toggle("ignored", draft.retry.mode === "any");
  $("schedule").classList.toggle("ignored", fieldErrors.length > 0);
  fill($("schedule"), plot(steps));

  const conflict = refusal?.kind === "changed";
  const state = fieldErrors.length ? t("settings.invalid", { n: fieldErrors.length })
    : edited.length ? t("settings.edited", { n: edited.length }) : t("settings.inForce");
  setText($("save-state"), refusal?.text ?? state);
  $("save-state").className = refusal || fieldErrors.length ? "error" : "";
  $("save").disabled = $("discard").disabled = !edited.length;
  $("save").hidden = conflict;
  $("merge").hidden = !conflict;
  setText($("file"), about.file ? t("settings.file", { file: about.file }) : t("settings.noFile"));
}

function describeFault({ field, message }) {
  const index = field.match(/\[(\d+)\]/)?.[1];
  return index ? t("failover.error", { n: Number(index) + 1, error: phrase(message) }) : phrase(message);
}
