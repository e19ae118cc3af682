// What each catalogue and price list says of a drug; for several names, a line for each.

import { ARCHIVE, get, place } from "./api.js";
import { compareLink, difference } from "./compare.js";
import { h } from "./dom.js";
import { whileIndexing } from "./indexing.js";
import { count, number, t } from "./language.js";
import { documentLink, excelLink, facts, lastRunWarning, readOverview, searchBox, siteTitle } from "./listing.js";
import { badge, card, code, empty, field, figure, filters, problem, select, table } from "./parts.js";
import { whyUnread } from "./reasons.js";
import { nearNotes, placeOf, spotOf } from "./rows.js";
import { validityBadge } from "./validity.js";

const MAX_CHARACTERS = 1500;
const FIELDS = {
  name: ["名称", "Name"],
  drug_class: ["甲乙类", "Class"],
  form: ["剂型", "Form"],
  strength: ["规格", "Strength"],
  payment: ["医保支付标准", "Payment standard"],
  period: ["有效期", "Period"],
  price: ["价格", "Price"],
  maker: ["企业", "Maker"],
  restriction: ["限定支付范围", "Restriction"],
};
const STATUSES = {
  listed: ["已列入", "Listed", "good"],
  other_forms: ["仅列入其他剂型", "Only in other forms", "warn"],
  not_listed: ["未列入", "Not listed", "bad"],
  unknown: ["无法判断", "Cannot tell", "warn"],
};
const EVENTS = {
  first: ["最早存档版本已列入", "Already listed", "plain"],
  entered: ["调入", "Entered", "good"],
  changed: ["变更", "Changed", "warn"],
  left: ["调出", "Left", "bad"],
};

const label = ([chinese, english, tone]) => h(`span.badge.${tone}`, null, t(chinese, english));
/** A name that no table has may be the brand of a listed drug. */
const statusOf = ({ status }, drug) =>
  label(status === "not_listed" && !drug.is_known ? ["未列入此名称", "Not listed under this name", "warn"] : STATUSES[status]);
const drugLink = (name, site) => h("a", { href: place({ view: "drug", q: name, site }), lang: "zh-CN" }, name);
const notNational = (scope) => t(`非国家目录：${scope}`, `Not the national catalogue: ${scope}`);
/** The catalogues in force, the national one first. */
const inForce = (drug) => drug.listings.filter((each) => each.in_force).sort((a, b) => Boolean(a.scope) - Boolean(b.scope));
const ended = () => t("有效期已过，请查看是否续约或有更新的清单。", "This period has ended. Look for a renewal or a newer list.");

export async function drugView({ query, signal, setTitle }) {
  const [q, site] = [query.q?.trim(), query.site];
  const [overview, found] = await Promise.all([readOverview(), q && get(`${ARCHIVE}/drugs`, { q, site }).catch((error) => ({ error }))]);
  setTitle(found?.length === 1 ? found[0].name : t("药品", "Drugs"));
  return [
    lastRunWarning(overview),
    form(query, overview),
    !found ? empty(t("输入通用名、药盒上的名称或商品名。可粘贴一列名称，一次查询。", "Type a generic name, the name on the box, or a brand. Paste a column of names to ask for all."))
      : found.error ? problem(found.error) : [
        whileIndexing(found[0].behind, signal),
        h("div.bar", null,
          h("h1", null, found.length > 1 ? count(found.length, "个药品", "drug") : found[0].name),
          excelLink(`${ARCHIVE}/drugs.xlsx`, { q, site })),
        found.length > 1 ? overviewOf(found, site) : page(found[0], site),
      ],
  ];
}

function form(query, { sites }) {
  const box = searchBox(query, t("药品名称，多个用逗号分隔", "A drug, or several with commas"));
  const input = box.querySelector("input");
  const note = h("p.notice.bad.whole", { role: "alert", hidden: true },
    t(`名单超过 ${number(MAX_CHARACTERS)} 字。请分批查询，或运行 `, `The list has over ${number(MAX_CHARACTERS)} characters. Divide it, or run `),
    code("scrapy nhsa drug --list FILE"));
  const check = () => {
    note.hidden = input.value.length <= MAX_CHARACTERS;
    input.setCustomValidity(note.hidden ? "" : note.textContent);
  };
  input.addEventListener("input", check);
  // A field of one line would run a pasted column of names together.
  input.addEventListener("paste", (event) => {
    event.preventDefault();
    const names = event.clipboardData.getData("text").trim().replace(/\s*[\r\n]\s*/g, "，");
    input.setRangeText(names, input.selectionStart, input.selectionEnd, "end");
    check();
  });
  const options = [["", t("全部网站", "All sites")], ...sites.map(({ name, title }) => [name, title])];
  return filters({ view: "drug" }, box, (sites.length > 1 || query.site) && field(t("网站", "Site"), select("site", options, query.site)), note);
}

function overviewOf(drugs, site) {
  const verdict = (drug) => {
    const current = inForce(drug);
    return current.length ? current.map((each) => h("div", null,
      statusOf(each, drug), " ",
      current.length > 1 && documentLink(each.source), " ",
      h("span.hint", null, [siteTitle(each.source.site), each.scope && notNational(each.scope)].filter(Boolean).join(" · ")),
      each.status === "unknown" ? each.caveats.map(({ reason }) => h("p.hint", null, whyUnread(reason)))
        : !drug.is_known && h("p.hint", null, t("若是商品名，请改用通用名", "If it is a brand, try the generic name")),
      each.rows.map((row) => h("p", { lang: "zh-CN" },
        h("a", { href: rowPlace(row) }, [row.name, row.form, row.drug_class && `${row.drug_class}类`].filter(Boolean).join(" · ")),
        [row.payment, row.restriction, row.has_ended && ended()].map((text) => text && h("span.hint", null, " ", text))))))
      : label(STATUSES.unknown);
  };
  const prices = (drug) => drug.listings.filter((each) => each.kind === "procurement").length;
  return h("section.card.drugs", null, table(
    [t("查询名称", "Name"), t("现行目录", "Catalogue in force"), t("集采清单", "集采 lists")],
    drugs.map((drug) => [drugLink(drug.name, site), verdict(drug), prices(drug) > 0 && number(prices(drug))])));
}

function page(drug, site) {
  const current = inForce(drug);
  const sources = Object.fromEntries(drug.listings.map(({ source }) => [source.id, source]));
  return [
    drug.generic_names.length > 0 && h("p.notice.plain", null,
      t("按通用名查询：", "Looked up as "), drug.generic_names.join("、"),
      drug.brand_rows.slice(0, 1).map((row) => [" ", h("a", { href: place({ view: "rows", q: drug.name, document: row.id }) }, t("查看依据", "See the row"))])),
    !drug.is_known && h("p.notice.warn", null, t("档案的表格中没有此名称。若是商品名，请改用通用名。", "No table has this name. If it is a brand, try the generic name.")),
    !current.length && h("p.notice.warn", null, t("档案中没有现行的药品目录。", "The archive has no drug catalogue that is in force.")),
    h("div.split", null,
      h("div", null, [...current, ...drug.listings.filter((each) => !each.in_force)].map((each) => listing(each, drug))),
      h("aside", null,
        drug.history.length > 0 && card(t("调整历史", "History"), h("ol.plain", null, drug.history.map((each) => step(each, sources)))),
        drug.similar.length > 0 && card(t("名称相近的其他药品", "Similar names"), h("div.chips", null, drug.similar.map((name) => drugLink(name, site)))))),
  ];
}

function listing({ source, kind, status, in_force, scope, absent_parts, rows, other_forms, caveats }, drug) {
  const kinds = {
    catalogue: in_force ? ["现行目录", "Catalogue in force", "busy"] : ["非现行目录", "Catalogue, not in force", "plain"],
    procurement: ["集采", "集采 list", "plain"],
    other: ["其他清单", "Other list", "plain"],
  };
  return h("section.card.found", null,
    h("p.step", null, statusOf({ status }, drug), label(kinds[kind]), source.withdrawn && badge("withdrawn"), validityBadge(source.validity)),
    h("h2", null, documentLink(source)),
    facts(source),
    Boolean(scope) && h("p.notice.plain", null, notNational(scope)),
    absent_parts.length > 0 && h("p.notice.warn", null, t("此份目录缺少：", "This copy has no table of "), absent_parts.join("、")),
    caveats.length > 0 && h("p.notice.warn", null,
      t("存疑：", "In doubt: "), caveats.map(({ attachment, reason }) => [attachment, " ", whyUnread(reason), h("br")])),
    rows.map(entry),
    other_forms.length > 0 && [h("h3", null, t("其他剂型（不含所查药品）", "Other forms, which do not cover this one")), other_forms.map(entry)]);
}

/** The search for this very row, in its document. */
function rowPlace({ name, row }) {
  const words = [name.split("、")[0], row.cells.find((cell, at) => /剂型$/.test(row.header[at]))];
  return place({ view: "rows", q: words.filter(Boolean).map((text) => text.replace(/\s+/g, "")).join(" "), document: row.id });
}

function entry(found) {
  const given = Object.keys(FIELDS).filter((field) => field !== "name" && found[field]);
  const text = (field) => (field === "payment" && found.payment === "*" ? t("*（未公开）", "* (not published)") : found[field]);
  return h("div.drug", null,
    h("b", { lang: "zh-CN" }, found.name),
    h("dl", null, given.map((field) => figure(t(...FIELDS[field]), h("span", { lang: "zh-CN" }, text(field))))),
    found.has_ended && h("p.notice.warn", null, ended()),
    nearNotes(found.row),
    h("p.hint", null, h("a", { href: rowPlace(found) }, [placeOf(found.row), spotOf(found.row)].filter(Boolean).join(" · "))));
}

const step = ({ change, id, before, facts: changes }, sources) => h("li.edit", null,
  h("p.step", null, label(EVENTS[change]), h("span.hint", null, sources[id].publish_date)),
  documentLink(sources[id]),
  changes.map((each) => [h("h4", null, t(...FIELDS[each.column])), difference(each.old, each.new)]),
  before && compareLink(before, id, t("与上一版比较", "Compare with the edition before")));
