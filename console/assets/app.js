// Starts the page: tabs, language, theme, the token, and the polling that feeds them.

import { about, get, Problem, token } from "./api.js";
import * as calls from "./calls.js";
import { $, h, setText, sync } from "./dom.js";
import { switchLanguage, t, translatePage } from "./i18n.js";
import * as settings from "./settings.js";
import * as tryIt from "./try.js";

// Each tab can refresh() from the worker, and draw() what it has.
const tabs = { calls, settings, try: tryIt };
const tabName = () => (Object.hasOwn(tabs, location.hash.slice(1)) ? location.hash.slice(1) : "calls");

let problem = null;
let timer;

async function poll() {
  clearTimeout(timer);
  try {
    if (!document.hidden) {
      Object.assign(about, await get("about"));
      await tabs[tabName()].refresh();
      problem = null;
    }
  } catch (error) {
    if (!(error instanceof Problem)) reportError(error);
    problem = error;
  }
  draw();
  clearTimeout(timer);
  if (problem?.kind !== "token") timer = setTimeout(poll, calls.isLoading() && !problem ? 300 : 1000);
}

function draw() {
  const locked = problem?.kind === "token";
  $("sign-in").hidden = !locked;
  $("token-error").hidden = !token.get();
  if (locked) $("token").focus();
  for (const name in tabs) $(name + "-tab").hidden = locked || !about.codes || name !== tabName();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === "#" + tabName() ? "page" : null;
  document.body.classList.toggle("stale", Boolean(problem));

  setText($("namespace"), about.namespace ?? "");
  $("web-ui").hidden = !about.web_ui;
  if (about.web_ui) $("web-ui").href = calls.workflowsURL();
  const notices = locked ? [] : [
    problem && ["bad", problem.text ?? problem.message],
    about.config_error && ["bad", t("notice.config"), about.config_error],
    about.not_ready && ["warn", t("notice.key"), about.not_ready],
    ...(tabName() === "calls" ? calls.notices() : []),
  ];
  sync($("notices"), notices.filter(Boolean), ([tone, text, detail]) => h("p.notice." + tone, text, detail && h("code", detail)));
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("llmretry.theme") ?? "";
}

$("theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if (localStorage.getItem("llmretry.theme")) localStorage.removeItem("llmretry.theme");
  else localStorage.setItem("llmretry.theme", system === "dark" ? "light" : "dark");
  applyTheme();
};

$("language").onclick = () => {
  switchLanguage();
  translatePage();
  draw();
  for (const tab of Object.values(tabs)) tab.draw();
};

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  token.set($("token").value.trim());
  $("token").value = "";
  poll();
};

addEventListener("hashchange", () => {
  draw();
  poll();
});
document.addEventListener("visibilitychange", poll);
applyTheme();
translatePage();
poll();
