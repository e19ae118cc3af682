// What the site published, revised and withdrew. What a first crawl found is kept apart.

import { ARCHIVE, get, place } from "./api.js";
import { versionsLink } from "./compare.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { whileIndexing } from "./indexing.js";
import { daysAgo, minute, number, t, word } from "./language.js";
import {
  sourceFields, dateFields, documentLink, excelLink, facts, lastRun, lastRunWarning, readOverview, searchBox,
} from "./listing.js";
import { PAGE, badge, empty, field, filters, isSet, pageOf, pager, problem, select } from "./parts.js";

const RUNS = 100;
const NO_PERIOD = { run: null, days: null, since: null, until: null };

export async function changesView({ query, signal }) {
  const { q, site, column, until, change, days } = query;
  const run = query.run || (days || query.since || until ? "all" : "last");
  const imported = isSet(query.imported);
  const selection = { q, site, column, since: sinceOf(query), until, change, run: run !== "all" && run, imported: `${imported}` };
  const paging = { limit: PAGE, offset: (pageOf(query) - 1) * PAGE };
  const [overview, found] = await Promise.all([
    readOverview({ runs: RUNS }),
    get(`${ARCHIVE}/changes`, { ...selection, ...paging }).catch((error) => ({ error })),
  ]);
  return [
    h("div.summary", null, periods(query, run), lastRun(overview)),
    lastRunWarning(overview),
    form(overview, query, run),
    found.error ? problem(found.error) : [whileIndexing(found.behind, signal), results(found, query, selection)],
  ];
}

/** `days` keeps a bookmark current; a typed date wins over it. */
const sinceOf = ({ since, days }) => since || (/^\d{1,4}$/.test(days) ? daysAgo(days) : "");

function form(overview, query, run) {
  const runs = overview.runs.map((each) => [each.id, `${minute(each.started_at)} ${each.spider}`]);
  const crawl = select("run", [["last", t("最近一次", "The last")], ["all", t("不限", "Any")], ...runs], run);
  const days = h("input", { type: "hidden", name: "days", value: query.days });
  const dates = dateFields(t("发现日期", "Noticed from"), query);
  // A crawl, a number of days and dates are three ways to name a period; the latest choice holds.
  crawl.addEventListener("change", () => [days, ...dates.querySelectorAll("input")].forEach((each) => (each.value = "")));
  dates.addEventListener("change", () => ([crawl.value, days.value] = ["all", ""]));
  return filters({ view: "changes", change: query.change, imported: query.imported },
    searchBox(query, t("只看含这些词的文件", "With these words")),
    field(t("抓取批次", "Crawl"), crawl), sourceFields(overview, query), dates, days);
}

function chip(query, changed, chosen, label) {
  const href = place({ ...query, page: null, ...changed });
  return h("a", { href, "aria-current": chosen && "true" }, label);
}

function periods(query, run) {
  const labels = [
    ["1", t("昨天以来", "Since yesterday")],
    ["7", t("近 7 天", "7 days")],
    ["30", t("近 30 天", "30 days")],
    ["all", t("不限时间", "Any time")],
  ];
  const undated = !query.since && !query.until;
  return h("nav.chips", { "aria-label": t("时间范围", "Period") },
    chip(query, NO_PERIOD, undated && run === "last", t("最近一次抓取", "Last crawl")),
    labels.map(([days, label]) =>
      chip(query, { ...NO_PERIOD, days }, undated && run === "all" && (query.days || "all") === days, label)));
}

function kinds({ counts, imported }, query) {
  const isImport = isSet(query.imported);
  const all = Object.values(counts).reduce((sum, each) => sum + each);
  const label = (text, total) => (isImport ? text : `${text} ${number(total)}`);
  return h("nav.chips", { "aria-label": t("变更类型", "Kind of change") },
    chip(query, { change: null, imported: null }, !isImport && !query.change, label(t("全部动态", "All news"), all)),
    Object.entries(counts).map(([change, each]) =>
      chip(query, { change, imported: null }, !isImport && query.change === change, label(word(change), each))),
    (imported > 0 || isImport) && chip(query, { change: null, imported: "true" }, isImport, `${word("imported")} ${number(imported)}`));
}

function results(found, query, selection) {
  const { total, imported, behind, changes } = found;
  const isImport = isSet(query.imported);
  return [
    h("div.bar", null, kinds(found, query), (total > 0 || behind > 0) && excelLink(`${ARCHIVE}/changes.xlsx`, selection)),
    changes.length > 0 && h("ol.entries", null, changes.map((step) => entry(step, query.q, isImport))),
    !total && !behind && empty(
      t("没有记录到符合条件的变更。", "No such change was recorded. "),
      imported > 0 && t("首次抓取时网站上已有的文件，列在“首次导入”中。", "What the site already had at the first crawl is under First import.")),
    pager(query, total),
  ];
}

function entry(step, q, isImport) {
  const line = facts(step.document);
  const whole = place({ view: "document", id: step.document.id, version: step.version, q, diff: "true" });
  line.append(h("span", null, t("发现于 ", "noticed "), minute(step.at)));
  return h("li", null,
    h("h2", null, badge(isImport ? "imported" : step.change), documentLink(step.document, q)), line, diff(step, whole), versionsLink(step));
}
