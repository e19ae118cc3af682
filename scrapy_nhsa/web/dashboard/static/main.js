// The frame of the page, and which view its address names.

import { get, place, showAgain } from "./api.js";
import { changesView } from "./changes.js";
import { compareView } from "./compare.js";
import { crawlView } from "./crawl.js";
import { documentView } from "./document.js";
import { h } from "./dom.js";
import { currentLink, download } from "./downloads.js";
import { drugView } from "./drug.js";
import { switchLanguage, t } from "./language.js";
import { problem, withTyped } from "./parts.js";
import { proxiesView } from "./proxies.js";
import { rowsView } from "./rows.js";
import { searchView } from "./search.js";
import { sitesView } from "./sites.js";
import { taskView, tasksView } from "./tasks.js";

// A view takes {query, signal, canWrite, setTitle} and gives elements. `signal` ends with it.
const VIEWS = [
  { name: "search", build: searchView, label: ["搜索", "Search"] },
  { name: "document", build: documentView, under: "search" },
  { name: "rows", build: rowsView, under: "search" },
  { name: "compare", build: compareView, under: "search" },
  { name: "drug", build: drugView, label: ["药品", "Drugs"] },
  { name: "changes", build: changesView, label: ["动态", "Changes"] },
  { name: "sites", build: sitesView, label: ["网站", "Sites"] },
  { name: "crawl", build: crawlView, label: ["抓取", "Crawl"] },
  { name: "tasks", build: tasksView, label: ["任务", "Tasks"] },
  { name: "task", build: taskView, under: "tasks" },
  { name: "proxies", build: proxiesView, label: ["代理", "Proxies"] },
];

const main = document.querySelector("main");
const named = (name) => VIEWS.find((view) => view.name === name);
const searchBox = () => main.querySelector("[type=search]");
let session;
let shown = new AbortController();

function frame(tab) {
  const link = (view) => h("a",
    { href: place({ view: view !== VIEWS[0] && view.name }), "aria-current": view === tab && "page" },
    t(...view.label));
  const onclick = () => {
    switchLanguage();
    show();
  };
  document.documentElement.lang = t("zh-CN", "en");
  document.querySelector("header").replaceChildren(h("div", null,
    h("a.brand", { href: "/" }, h("img", { src: "/dashboard/icon.svg", alt: "" }), t("医保政策档案", "Policy archive")),
    h("nav", null, VIEWS.filter((view) => view.label).map(link)),
    h("form.account", { method: "post", action: "/logout" },
      session?.role === "read" && h("span.badge.plain", null, t("只读", "Read-only")),
      h("button", { type: "button", lang: t("en", "zh-CN"), onclick }, t("English", "中文")),
      h("button", { title: session?.name }, t("退出", "Sign out")))));
}

async function show() {
  shown.abort();
  const { signal } = (shown = new AbortController());
  const query = Object.fromEntries(new URLSearchParams(location.search));
  const view = named(query.view) ?? VIEWS[0];
  const tab = named(view.under) ?? view;
  let title = t(...tab.label);
  let content;
  const typed = searchBox()?.value;
  main.setAttribute("aria-busy", "true");
  try {
    session ??= await get("/api/v1/dashboard/session");
    const canWrite = session.role === "write";
    content = await view.build({ query, signal, canWrite, setTitle: (text) => (title = text) });
  } catch (error) {
    content = [problem(error), h("button", { onclick: () => showAgain() }, t("重试", "Try again"))];
  }
  if (signal.aborted) return;
  const focused = main.contains(document.activeElement) && document.activeElement.name;
  const typedSince = searchBox()?.value !== typed && searchBox()?.value;
  frame(tab);
  main.replaceChildren(h("div", null, content));
  main.removeAttribute("aria-busy");
  document.title = `${title} · scrapy-nhsa`;
  scrollTo(0, history.state?.scrolled ?? 0);
  if (typedSince && searchBox()) searchBox().value = typedSince;
  refocus(focused);
  dispatchEvent(new Event("viewshown"));
}

/** Whoever was in a field stays in it, though the form is built anew. */
function refocus(name) {
  const control = name && document.getElementsByName(name)[0];
  (control || main).focus({ preventScroll: true });
  if (control?.type === "search") control.setSelectionRange(control.value.length, control.value.length);
}

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[href]:not([target])");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if (link.pathname === "/") {
    event.preventDefault();
    history.replaceState({ scrolled: scrollY }, "");
    history.pushState(null, "", link.closest(".chips") ? withTyped(link.href) : link.href);
    show();
  } else if (link.pathname.startsWith("/api/")) {
    event.preventDefault();
    const current = await currentLink(link);
    if (current) download(current);
  }
});
history.scrollRestoration = "manual";
addEventListener("popstate", show);
show();
