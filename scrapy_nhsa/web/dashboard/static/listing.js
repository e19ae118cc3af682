// What the lists of documents share: the filters, an entry, and the state of the archive.

import { ARCHIVE, address, get, place } from "./api.js";
import { h } from "./dom.js";
import { minute, t } from "./language.js";
import { badge, field, isSet, select } from "./parts.js";

let lastOverview = { sites: [], columns: [], runs: [] };

/** If the service does not answer, the last overview serves, so that a view still has its form. */
export async function readOverview(query) {
  return (lastOverview = await get(ARCHIVE, query).catch(() => lastOverview));
}

export function searchBox(query, placeholder) {
  const label = t("搜索", "Search");
  return h("div.searchbox", null,
    h("input", { type: "search", name: "q", value: query.q, placeholder, "aria-label": label }),
    h("button.primary", null, label));
}

/** What readers call a site; nothing, in an archive of only one. */
export const siteTitle = (name, { sites } = lastOverview) =>
  (sites.length > 1 ? sites.find((site) => site.name === name)?.title ?? name : "");

/** The site, if there are several, and the column. */
export function sourceFields(overview, query) {
  const sites = [["", t("全部网站", "All sites")], ...overview.sites.map((site) => [site.name, site.title])];
  const onchange = ({ target }) => (target.form.column.value = "");
  return [
    (overview.sites.length > 1 || query.site) && field(t("网站", "Site"), select("site", sites, query.site, { onchange })),
    columnField(overview, query),
  ];
}

function columnField(overview, query) {
  const columns = overview.columns.filter(({ site }) => !query.site || site === query.site)
    .map(({ id, site, name }) => [id, [!query.site && siteTitle(site), name || id].filter(Boolean).join(" · ")]);
  const options = [["", t("全部栏目", "All columns")], ...columns];
  const named = overview.columns.filter((column) => column.name && column.name === query.column);
  return field(t("栏目", "Column"), select("column", options, named.length === 1 ? `${named[0].id}` : query.column));
}

export const checkField = (query, name, label) =>
  h("label.check", null, h("input", { type: "checkbox", name, value: "true", checked: isSet(query[name]) }), label);

function dateInput(name, value = "") {
  const picker = h("input", { type: "date", name, value, max: "9999-12-31" });
  // An address may say `yesterday` or `2026-1-5`, which a picker would show as empty.
  return picker.value === value ? picker : h("input", { name, value });
}

export const dateFields = (sinceLabel, { since, until }) => h("div.dates", null,
  field(sinceLabel, dateInput("since", since)), field(t("至", "to"), dateInput("until", until)));

export const asOfField = ({ on }) => field(t("效力截至", "Status as of"), dateInput("on", on));

export const excelLink = (path, query, label = t("导出 Excel", "Download Excel")) =>
  h("a.button.export", { href: address(path, query) }, label);

export const documentLink = (entry, q, label = entry.title, more = {}) =>
  h("a", { href: place({ view: "document", id: entry.id, q, ...more }), lang: "zh-CN" }, label);

export function facts(entry) {
  const texts = [siteTitle(entry.site), entry.category, entry.document_number, entry.publish_date].filter(Boolean);
  return h("p.facts", null, texts.map((text) => h("span", null, text)));
}

/** After a crawl that did not complete, an empty list must not read as "nothing new". */
export const lastRunWarning = ({ sites }) =>
  sites.map((site) => site.last_run).filter((run) => run && run.status !== "completed").map(warning);

function warning(run) {
  const site = siteTitle(run.spider);
  const text = run.status === "running"
    ? t("抓取仍在进行或已中断，以下内容可能不完整。", "A crawl is under way or was interrupted, so this may be incomplete.")
    : t("最近一次抓取没有完成，可能遗漏了文件或变更。", "The last crawl did not complete, so it may have missed documents or changes.");
  return h("p.notice.warn", null, site && [h("b", null, site), " "], text, " ",
    h("a", { href: place({ view: "crawl", spider: run.spider }) }, t("查看抓取", "See the crawl")));
}

/** The archive cannot tell a run that is under way from one that was paused or killed. */
export function lastRun({ runs: [run] }) {
  return run && h("span", null,
    t("最近抓取 ", "Last crawl "), minute(run.ended_at || run.started_at), " ", badge(run.status === "running" ? "unfinished" : run.status));
}
