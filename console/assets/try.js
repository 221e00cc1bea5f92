// The Try it tab: what the draft policy would do about a pasted error.

import { about, post, Problem } from "./api.js";
import { $, debounce, h, sync } from "./dom.js";
import { phrase, span, t } from "./i18n.js";
import { codeBadge, targetName } from "./parts.js";
import { plot } from "./plot.js";
import * as settings from "./settings.js";

const samples = {
  limit: 'HTTP/1.1 429 Too Many Requests\nRetry-After: 20\n\n{"error": {"message": "Rate limit reached for gpt-4o.", "code": "rate_limit_exceeded"}}',
  quota: '{"error": {"message": "You exceeded your current quota.", "code": "insufficient_quota"}}',
  network: "read tcp 192.0.2.10:51234: connection reset by peer",
};

// result is a forecast, a Problem, or null while there is nothing to try.
let result = null;
let asked;

async function run() {
  const typed = $("try-status").value.trim();
  const request = { policy: settings.draft, text: $("try-text").value, status: typed ? parseInt(typed, 10) || -1 : 0 };
  // The verdict also depends on the worker's rules, which are not in the request.
  const question = JSON.stringify([request, about.config_version]);
  if (asked === question) return;
  asked = question;
  const answer = request.text.trim() || typed ? await post("try", request).catch((problem) => problem) : null;
  if (asked !== question) return;
  if (answer instanceof Problem && ["unreachable", "token"].includes(answer.kind)) asked = null;
  result = answer;
  draw();
}

export async function refresh() {
  await settings.refresh();
  await run();
  draw(); // A save changes the verdict's heading, though not its result.
}

$("try-text").oninput = $("try-status").oninput = debounce(run);

function drawSample([name, text]) {
  const onclick = () => (($("try-text").value = text), ($("try-status").value = ""), run());
  return h("button", { onclick }, t("try.sample." + name));
}

export function draw() {
  sync($("samples"), [samples], () => h("div.actions", h("span.muted", t("try.samples")), Object.entries(samples).map(drawSample)));
  sync($("verdict"), [{ edits: settings.editedKeys().length, result, problem: result?.text }], ({ edits }) =>
    h("div", h("h2", t("try.verdict")), h("p.muted", edits ? t("try.edited", { n: edits }) : t("try.inForce")), drawResult()));
}

function drawResult() {
  if (!result) return h("p.empty", t("try.empty"));
  if (result instanceof Problem) return h("p.error", result.text);
  if (!result.code && result.by_status) return [h("p.verdict-code", t("try.undecided")), drawCaveats(result)];
  if (!result.code) return h("p.verdict-code", codeBadge(), " ", t("try.answer"));
  const fact = (name, ...value) => value[0] && [h("dt", t(name)), h("dd", value)];
  return [
    h("p.verdict-code", codeBadge(result.code, result.status), " ", t("code." + result.code)),
    drawCaveats(result),
    h("ol.forecast", forecast(result).filter(Boolean).map((line) => h("li", line))),
    result.steps.length > 0 && plot(result.steps),
    h("dl",
      fact("try.message", result.message),
      fact("try.rule", h("code", result.rule), " ", phrase(result.reason)),
      fact("try.stated", result.stated_ms && span(result.stated_ms))),
  ];
}

// drawCaveats says what the pasted text does not tell.
function drawCaveats({ caveats = [], by_status: alternatives }) {
  return (alternatives || caveats.length > 0) && h("div.caveats.notice.warn",
    alternatives && [
      h("p", t("try.byStatus")),
      h("ul", alternatives.map(({ code, statuses }) => h("li", statuses.join(", "), " → ", codeBadge(code)))),
    ],
    caveats.map((caveat) => h("p", phrase(caveat))));
}

function forecast({ code, steps, stop, failover, outage, hold }) {
  const [retries, fallbacks] = ["retry", "fallback"].map((stage) => steps.filter((step) => step.stage === stage));
  return [
    retries.length ? t("forecast.retry", { n: retries.length }) : t("forecast.noRetry"),
    fallbacks.length && t("forecast.fallback", { n: fallbacks.length, keyword: fallbacks[0].keyword }),
    failover && t("forecast.failover", { targets: failover.map(targetName).join(" → "), stop: phrase(stop) }),
    outage && t("forecast.outage", { outage }),
    hold ? t("forecast.hold", { hold }) : t(failover || outage ? "forecast.failAfter" : "forecast.fail", { code, stop: phrase(stop) }),
  ];
}
