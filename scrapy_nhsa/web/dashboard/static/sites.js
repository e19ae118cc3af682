// The sites: how each one's last crawl went, and adding one by its address.

import { ARCHIVE, get, place, send } from "./api.js";
import { DAILY } from "./daily.js";
import { h, update } from "./dom.js";
import { minute, number, t } from "./language.js";
import { live } from "./live.js";
import { badge, card, code, empty, field, problem, table, withoutCommand } from "./parts.js";

const SITES = "/api/v1/sites";

export function sitesView(context) {
  const [list, adding] = [h("div"), h("div")];
  const { notices, act, perform } = live(context, 3, async () => {
    const [{ sites }, daily] = await Promise.all([get(ARCHIVE), get(DAILY)]);
    const added = daily.sites.filter((name) => !sites.some((site) => site.name === name));
    const all = [...sites, ...added.map((name) => ({ name, title: name, documents: 0 }))];
    const crawl = ({ name }) => daily.sites.includes(name) && !daily.running
      && act(t("立即抓取", "Crawl now"), () => send("POST", DAILY, { site: name }), { key: name });
    const headings = [t("网站", "Site"), t("文件", "Documents"), t("最近抓取", "Last crawl"), t("操作", "Action")];
    update(list, all.length
      ? table(headings, all.map((site) => [title(site), documents(site), lastCrawl(site, daily), crawl(site)]))
      : empty(t("还没有网站。", "There is no site yet.")));
    if (context.canWrite && daily.available && !adding.hasChildNodes()) adding.append(addCard(perform));
  });
  return [h("div.bar", null, h("h1", null, t("网站", "Sites"))), notices, h("section.card", null, list), adding];
}

const title = ({ name, title }) => [h("b", { lang: "zh-CN" }, title), title !== name && h("p.hint", null, name)];

const documents = ({ name, documents }) => (documents ? h("a", { href: place({ site: name }) }, number(documents)) : "0");

function lastCrawl({ name, last_run: run }, daily) {
  if (!run) return h("span.hint", null, daily.sites.includes(name) ? t("尚未抓取", "Not crawled yet") : "—");
  return [
    h("a", { href: place({ view: "crawl", spider: name }) }, minute(run.ended_at || run.started_at)), " ",
    badge(run.status === "running" && !daily.running ? "unfinished" : run.status),
    run.message && h("p.hint", null, withoutCommand(run.message)),
  ];
}

function addCard(perform) {
  const found = h("div", { "aria-live": "polite" });
  const look = h("button.primary", null, t("试读", "Look"));
  const form = h("form.filters", { onsubmit },
    field(t("列表页地址", "Address of a list"), h("input", { name: "url", required: true, size: 50, placeholder: "https://" })),
    field(t("简称（如 shanxi）", "Name, such as shanxi"), h("input", { name: "name" })),
    look);

  async function onsubmit(event) {
    event.preventDefault();
    if (look.ariaDisabled) return;
    look.ariaDisabled = "true";
    found.replaceChildren(h("p.hint", null, t("正在读取列表和两篇文章……", "Reading the list and two articles…")));
    const shown = await send("POST", `${SITES}/drafts`, Object.fromEntries(new FormData(form))).then(draft, problem);
    found.replaceChildren(h("div", null, shown));
    look.ariaDisabled = null;
  }

  function draft({ name, report, problems }) {
    const onclick = ({ currentTarget }) => perform(currentTarget, async () => {
      await send("POST", SITES, { name });
      form.reset();
      found.replaceChildren();
      return t(`已添加 ${name}，每日抓取将包含它。`, `Added ${name}. The daily crawl takes it in.`);
    });
    return [
      h("pre.report", null, report.join("\n")),
      problems.length
        ? h("p.notice.warn", null, t("需要手工补全，请在服务器上运行 ", "It needs lines filled in by hand. On the server, run "),
          code("scrapy nhsa add"), problems.map((each) => [h("br"), each]))
        : h("button.primary", { type: "button", onclick }, t(`添加 ${name}`, `Add ${name}`)),
    ];
  }

  return card(t("添加网站", "Add a site"), form, found);
}
