// Search; with no words, the newest documents.

import { ARCHIVE, get, place } from "./api.js";
import { coverageLine } from "./coverage.js";
import { h, marked } from "./dom.js";
import { whileIndexing } from "./indexing.js";
import { count, number, t, word } from "./language.js";
import {
  asOfField, checkField, sourceFields, dateFields, documentLink, excelLink, facts, lastRun, lastRunWarning, readOverview, searchBox,
} from "./listing.js";
import { PAGE, badge, code, empty, field, filters, isSet, pageOf, pager, problem, select } from "./parts.js";
import { modes } from "./rows.js";
import { validityBadge, validityLine } from "./validity.js";

export async function searchView({ query, signal }) {
  const { q, site, column, since, until, current, in_force, on, newest } = query;
  const selection = { q, site, column, since, until, current, in_force, on };
  const paging = { newest, near: "true", limit: PAGE, offset: (pageOf(query) - 1) * PAGE };
  const [overview, news, coverage, found] = await Promise.all([
    readOverview(),
    get(`${ARCHIVE}/changes`, { since: "yesterday", imported: "false", limit: "0" }).catch(() => ({})),
    get(`${ARCHIVE}/coverage`).catch(() => ({})),
    get(`${ARCHIVE}/documents`, { ...selection, ...paging }).catch((error) => ({ error })),
  ]);
  return [
    summary(overview, news),
    coverageLine(coverage),
    lastRunWarning(overview),
    form(overview, query),
    q && modes(query),
    found.error ? problem(found.error) : [whileIndexing(found.behind, signal), results(found, overview, query, selection)],
  ];
}

function summary(overview, { counts }) {
  const link = ([change, total]) =>
    h("a", { href: place({ view: "changes", days: "1", change }) }, `${word(change)} ${number(total)}`);
  return h("p.summary", null,
    counts && h("span.news", null, t("昨天以来", "Since yesterday"), Object.entries(counts).map(link)),
    lastRun(overview));
}

function form(overview, query) {
  const orders = [["", t("最相关", "Best match")], ["true", t("最新发布", "Newest")]];
  return filters({},
    searchBox(query, t("关键词、药品名或发文字号", "Words, a drug or a document number")),
    sourceFields(overview, query),
    query.q && field(t("排序", "Order"), select("newest", orders, isSet(query.newest) && "true")),
    dateFields(t("发布日期", "Published from"), query),
    checkField(query, "current", t("不含已撤回", "Hide withdrawn")),
    checkField(query, "in_force", t("不含已失效或尚未施行的", "Hide what has lapsed or not yet begun")),
    asOfField(query));
}

function results({ total, near, hits, behind }, overview, query, selection) {
  if (!total && !overview.columns.length) {
    return empty(t("档案还是空的。请先运行 ", "The archive is empty. First run "), code("scrapy crawl nhsa"));
  }
  const exact = total - near;
  const [exactHits, nearHits] = [true, false].map((is) => hits.filter((hit) => (hit.match === "exact") === is));
  const list = (some) => some.length > 0 && h("ol.entries", null, some.map((hit) => entry(hit, query)));
  const firstNearPage = place({ ...query, page: Math.floor(exact / PAGE) + 1 });
  return [
    h("div.bar", null,
      h("h1", null, count(exact, "份文件", "document")),
      near > 0 && h(nearHits.length ? "span.hint" : "a", { href: !nearHits.length && firstNearPage }, t("相近结果 ", "Near matches: "), number(near)),
      (exact > 0 || behind > 0) && excelLink(`${ARCHIVE}/documents.xlsx`, selection)),
    list(exactHits),
    !total && !behind && empty(t("没有符合条件的文件。请减少关键词或放宽条件。", "Nothing matches. Try fewer words or wider filters.")),
    nearHits.length > 0 && h("section.near", null,
      h("div.bar", null,
        h("div", null,
          h("h2", null, t("相近结果", "Near matches")),
          h("p.hint", null, t("这些文件用了别的说法，或只含部分搜索词。", "These use other names for your words, or hold only some of them."))),
        excelLink(`${ARCHIVE}/documents.xlsx`, { ...selection, near: "true" }, t("连同相近结果导出", "Excel with near matches"))),
      list(nearHits)),
    pager(query, total),
  ];
}

function entry(hit, { q, on }) {
  const at = ({ attachment, line }) => ({ file: attachment, line });
  const snippet = (each) =>
    h("p.snippet", { lang: "zh-CN" },
      each.attachment && h("span.source", { title: each.attachment }, t("附件：", "File: "), each.attachment),
      each.place && h("a.place", { href: place({ view: "document", id: hit.id, q, on, ...at(each) }) }, each.place),
      each.ocr && [badge("ocr"), " "],
      marked(each.text, each.highlights));
  // A document that is found by its title opens at the top.
  const opening = !hit.title_highlights.length && hit.snippets[0]?.place ? at(hit.snippets[0]) : {};
  return h("li", null,
    h("h2", null, hit.withdrawn && badge("withdrawn"), validityBadge(hit.validity),
      documentLink(hit, q, marked(hit.title, hit.title_highlights), { on, ...opening })),
    facts(hit),
    hit.same_as && h("p.hint", null, t("转载，", "A reposting of "), documentLink({ id: hit.same_as }, q, t("与原文相同", "the same text"))),
    validityLine(hit.validity, hit.id),
    hit.snippets.map(snippet));
}
