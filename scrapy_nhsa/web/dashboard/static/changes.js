// What the site published, revised and withdrew.

import { ARCHIVE, get, place } from "./api.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { daysAgo, minute, number, t, word } from "./language.js";
import {
  columnField, dateFields, documentLink, excelLink, facts, lastRun, lastRunWarning, searchBox,
} from "./listing.js";
import { PAGE, badge, empty, filters, pageOf, pager, problem } from "./parts.js";

export async function changesView({ query }) {
  const { q, column, until, change } = query;
  const since = sinceOf(query);
  const selection = { q, column, since, until, change };
  const paging = { limit: PAGE, offset: (pageOf(query) - 1) * PAGE };
  const [overview, found] = await Promise.all([
    get(ARCHIVE),
    get(`${ARCHIVE}/changes`, { ...selection, ...paging }).catch((error) => ({ error })),
  ]);
  return [
    h("div.summary", null, periods(query, since), lastRun(overview)),
    lastRunWarning(overview),
    filters({ view: "changes", change, days: "all" },
      searchBox(query, t("只看含这些词的文件", "With these words")),
      columnField(overview, query),
      dateFields(t("发现日期", "Noticed from"), { since, until })),
    found.error ? problem(found.error) : results(found, query, selection),
  ];
}

/** `days` keeps a bookmark current; a typed date wins over it. */
function sinceOf({ since, days = "1" }) {
  return since || (/^\d{1,4}$/.test(days) ? daysAgo(days) : "");
}

function chip(query, changed, chosen, label) {
  const href = place({ ...query, page: null, ...changed });
  return h("a", { href, "aria-current": chosen && "true" }, label);
}

function periods(query, since) {
  const labels = [
    ["1", t("昨天以来", "Since yesterday")],
    ["7", t("近 7 天", "7 days")],
    ["30", t("近 30 天", "30 days")],
    ["all", t("不限时间", "Any time")],
  ];
  return h("nav.chips", { "aria-label": t("时间范围", "Period") }, labels.map(([days, label]) =>
    chip(query, { days, since: null, until: null }, !query.until && sinceOf({ days }) === since, label)));
}

function results({ total, counts, changes }, query, selection) {
  const all = Object.values(counts).reduce((sum, each) => sum + each);
  return [
    h("div.bar", null,
      h("nav.chips", { "aria-label": t("变更类型", "Kind of change") },
        chip(query, { change: null }, !query.change, `${t("全部", "All")} ${number(all)}`),
        Object.entries(counts).map(([change, each]) =>
          chip(query, { change }, query.change === change, `${word(change)} ${number(each)}`))),
      total > 0 && excelLink(`${ARCHIVE}/changes.xlsx`, selection)),
    changes.length
      ? h("ol.entries", null, changes.map((step) => entry(step, query.q)))
      : empty(t("这段时间没有记录到符合条件的变更。", "No such change was recorded in this period.")),
    pager(query, total),
  ];
}

function entry(step, q) {
  const line = facts(step.document);
  line.append(h("span", null, t("发现于 ", "noticed "), minute(step.at)));
  return h("li", null, h("h2", null, badge(step.change), documentLink(step.document, q)), line, diff(step));
}
