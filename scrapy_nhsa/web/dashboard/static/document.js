// One document: its text, files, versions and related documents.

import { ARCHIVE, address, get, place } from "./api.js";
import { citing } from "./cite.js";
import { compareCard, compareLink, versionsLink } from "./compare.js";
import { diff } from "./diff.js";
import { h, outsideLink } from "./dom.js";
import { count, minute, size, t, word } from "./language.js";
import { documentLink, facts, readOverview, siteTitle } from "./listing.js";
import { markCard } from "./mark.js";
import { badge, card, empty, figure, isSet } from "./parts.js";
import { highlighted, prose, wordsOf } from "./prose.js";
import { whyUnread } from "./reasons.js";
import { validityBadge, validityNotice } from "./validity.js";

const MATCHING_LINES = 20;

export async function documentView({ query, signal, canWrite, setTitle }) {
  const path = `${ARCHIVE}/documents/${encodeURIComponent(query.id ?? "")}`;
  const asked = { version: query.version, on: query.on, file: query.file, line: query.line };
  const [reading] = await Promise.all([get(path, asked), readOverview()]);
  const { document: item, texts, related } = reading;
  const words = wordsOf(query.q);
  const pictures = item.images.map((file) => picture(item, file, texts[file.path] ?? [], words));
  const files = item.attachments.length > 0 && card(t("附件", "Files"),
    h("ul.plain", null, item.attachments.map((file) => attachment(item, file, texts[file.path] ?? [], words))));
  // Whoever searched for words that stand only in a file need not scroll past the text.
  const filesFirst = files && files.querySelector("mark") && !words.test(item.content);
  const [citeButton, citation] = citing(reading.citation);
  const links = reading.links.filter(({ url }) => /^https?:/i.test(url)).map((link) => bodyLink(item, link));
  const here = reading.excerpt && !query.file ? Number(query.line) : 0;
  const body = item.content && prose(item.content, words, links, here);
  const line = body && body.querySelector("[aria-current]");
  if (line) (line.closest(".scroll") ?? line).before(placeBar(reading));
  const found = reading.excerpt && query.file &&
    h("section.card", null, placeBar(reading, query.file), prose(reading.excerpt.text, words, [], reading.excerpt.line));
  if (line && !history.state?.scrolled) addEventListener("viewshown", () => line.scrollIntoView({ block: "center" }), { once: true, signal });
  setTitle(item.title);
  return [
    warnings(reading, query),
    validityNotice(reading.validity, item.id),
    isSet(query.diff) && revision(reading),
    h("div.split", null,
      h("div", null,
        h("article.card", null,
          citeButton,
          h("h1", { lang: "zh-CN" }, highlighted(item.title, words)),
          heading(item), citation,
          found,
          filesFirst && files,
          item.text_source === "attachment" && h("p.hint", null, t("以下正文取自附件。", "This text comes from an attachment.")),
          body || empty(t("页面没有文字，请看附件或图片。", "The page has no text; see its files or pictures."))),
        !filesFirst && files,
        pictures.length > 0 && card(t("图片", "Pictures"), h("div.pictures", null, pictures))),
      h("aside", null,
        reading.repeals.length > 0 && card(t("本文废止", "It repeals"), h("ul.plain", null, reading.repeals.map((entry) => repealed(entry, item)))),
        compareCard(reading),
        card(t("相关文件", "Related documents"), relations(related)),
        card(t("版本", "Versions"), h("ol.plain", null, reading.history.map((step) => version(step, reading, query)))),
        canWrite && markCard(item.id, reading.validity))),
  ];
}

/** The name of the place at which the document was opened, with a citation of it. */
const placeBar = ({ excerpt, citation, validity }, file) => h("div.here", null,
  h("b", { lang: "zh-CN" }, [file, excerpt.place].filter(Boolean).join(" ")), " ", validityBadge(validity),
  citing(citation, t("引用此处", "Cite this place")));

function warnings({ withdrawn, version, latest }, query) {
  return [
    withdrawn && h("p.notice.bad", null, t("网站已撤回此文件，以下为存档。", "The site has withdrawn this document. This is the archived copy.")),
    query.on && h("p.notice.plain", null,
      t(`效力按 ${query.on} 判断。`, `The status is as of ${query.on}. `),
      h("a", { href: place({ ...query, on: null }) }, t("查看今天的效力", "See today's"))),
    version < latest && h("p.notice.warn", null,
      t(`这是第 ${version} 版，不是最新版本。`, `This is version ${version}, not the latest. `),
      h("a", { href: place({ ...query, version: null, file: null, line: null }) }, t("查看最新版本", "Read the latest"))),
  ];
}

/** The whole difference of the version that is shown, to which Changes leads. */
function revision({ history, version }) {
  const step = history.find((each) => each.version === version && each.diff_lines > 0);
  return step && card(t(`第 ${version} 版的改动`, `What version ${version} changed`), diff(step), versionsLink(step));
}

/** A link leads to the archive's copy of its target, if there is one. */
function bodyLink(item, { start, end, url, document, sha256 }) {
  const href = sha256 ? fileAddress(item, { sha256 }) : document && place({ view: "document", id: document });
  return { start, end, make: (label) => (href ? h("a", { href }, label) : outsideLink(url, label)) };
}

function heading(item) {
  const named = ["issuer", "document_number", "signed_date", "publish_date", "index"].filter((name) => item[name]);
  return h("dl.heading", null,
    siteTitle(item.site) && figure(t("网站", "Site"), siteTitle(item.site)),
    item.category && figure(t("栏目", "Column"), item.category),
    named.map((name) => figure(word(name), item[name])),
    item.url && figure(t("来源", "Source"), outsideLink(item.url, t("网站原文 ↗", "Original page ↗"))));
}

const fileAddress = (item, file) => address(`${ARCHIVE}/files`, { document: item.id, sha256: file.sha256 });

const notDownloaded = (file) =>
  [outsideLink(file.url, file.name || file.url), " ", badge("missing"), h("p.hint", null, whyUnread(file.error))];

function picture(item, file, texts, words) {
  if (!file.path) return h("div", null, notDownloaded(file));
  const onerror = ({ target }) => target.replaceWith(h("p.hint", null,
    t("无法显示此图片。", "This picture cannot be shown. "), h("a", { href: target.src }, t("下载", "Download it"))));
  return h("div", null,
    texts.map((part) => fileText(part, words, false)),
    h("img", { src: fileAddress(item, file), onerror, alt: file.name || t("图片", "Picture"), loading: "lazy" }));
}

function attachment(item, file, texts, words) {
  if (!file.path) return h("li", null, notDownloaded(file));
  const kind = file.path.match(/\.(\w+)$/)?.[1].toUpperCase();
  return h("li", null,
    h("a", { href: fileAddress(item, file) }, file.name || file.path.split("/").at(-1)), " ",
    h("span.hint", null, [kind, size(file.size)].filter(Boolean).join(" · ")),
    texts.map((part) => fileText(part, words, texts.length > 1)));
}

/** The lines that hold the words show at once; the whole text is built only when it is opened. */
function fileText({ name, status, reason, text, cut, ocr }, words, named) {
  const matching = words ? text.split("\n").filter((line) => words.test(line)) : [];
  // Such lines come from several tables, and a sheet's empty cells would push the words out of sight.
  const compact = (line) => line.trim().replace(/\t+/g, " | ");
  const ontoggle = ({ target }) => target.children.length === 1 && target.append(prose(text, words));
  return h("div.part", null,
    named && h("p.hint", null, name),
    status !== "ok" && h("p.hint", null, badge(status === "interrupted" ? "to_retry" : status), " ", whyUnread(reason)),
    ocr && text && h("p.hint", null, badge("ocr")),
    matching.length > 0 && [
      h("p.hint", null, t("含搜索词：", "With your words: "), count(matching.length, "行", "line")),
      prose(matching.slice(0, MATCHING_LINES).map(compact).join("\n"), words),
    ],
    text && h("details", { ontoggle }, h("summary", null, t("显示全文", "Show the text"))),
    cut && h("p.hint", null, t("文字过长，未全部显示，请下载文件。", "The text is too long to show whole. Download the file.")));
}

const repealed = (entry, item) =>
  h("li", null, documentLink(entry), facts(entry), h("p.hint", null, h("q", { lang: "zh-CN" }, entry.quote)), compareLink(entry.id, item.id));

function relations(related) {
  if (!related.length) return empty(t("没有发现相关文件。", "None found."));
  const entry = (each) => h("li", null, each.withdrawn && [badge("withdrawn"), " "], validityBadge(each.validity), " ", documentLink(each), facts(each));
  return ["same_text", "explained_by", "explains", "cites", "cited_by"].map((relation) => {
    const entries = related.filter((each) => each.relation === relation);
    return entries.length > 0 && [h("h3", null, word(relation)), h("ul.plain", null, entries.map(entry))];
  });
}

function version(step, reading, query) {
  const label = t(`第 ${step.version} 版`, `Version ${step.version}`);
  const name = step.version === reading.version
    ? h("b", null, label)
    : h("a", { href: place({ ...query, version: step.version, file: null, line: null }) }, label);
  return h("li", null,
    h("p.step", null, badge(step.change), step.change !== "withdrawn" && name, h("span.hint", null, minute(step.at))),
    diff(step), versionsLink(step));
}
