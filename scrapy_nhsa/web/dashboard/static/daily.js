// The daily run on the Crawl page: what it crawls, its next time, its last outcome, and "Crawl now".

import { get, send } from "./api.js";
import { h, update } from "./dom.js";
import { minute, t } from "./language.js";
import { live } from "./live.js";
import { badge, code, withoutCommand } from "./parts.js";

export const DAILY = "/api/v1/daily";

export const names = (columns) => columns.join(t("、", ", "));

/** `onRead` is given each reply of the service, and `changesOf(last)` sums up the last daily run.
 * `crawlStatus()` is that of the spider's crawl, which may hold up a daily run that has begun. */
export function dailyPanel(context, spider, onRead, changesOf, crawlStatus) {
  const panel = h("div");
  const { notices: [, outcome], act } = live(context, 2, async () => {
    const read = await get(DAILY);
    const daily = read.sites.includes(spider) ? read : { available: false };
    onRead(daily);
    update(panel, daily.available && h("section.card.daily", null,
      h("div", null,
        h("h2", null, t("每日抓取", "Daily crawl")),
        h("p", null, t(daily.sites.length > 1 ? "抓取网站：" : "抓取栏目：", "It crawls: "), names(daily.columns)),
        schedule(daily), lastRun(daily, changesOf, crawlStatus())),
      daily.other_crawl
        ? h("p.hint", null, t("另一次抓取正在进行，结束后才能开始。", "Another crawl is running. This one can start when that has ended."))
        : !daily.running && act(t("立即抓取", "Crawl now"), () => send("POST", DAILY), { kind: "primary" })));
  }, () => update(panel));
  return [panel, outcome]; // The page around it already says when the service is down.
}

function schedule({ at, next_at, due, running, other_crawl }) {
  if (!at) {
    return h("p.hint", null,
      t("未设定时间。要每天自动抓取，请这样启动服务：", "No time is set. To crawl every day, start the service with "),
      code("scrapy nhsa serve --daily 06:30"));
  }
  const soon = running || other_crawl
    ? t("当前抓取结束后立即开始", "as soon as the crawl in progress has ended")
    : t("即将开始", "in a moment");
  return h("p", null, t("下次：", "Next: "), due ? soon : [h("time", null, minute(next_at)), t("（北京时间）", " (Beijing time)")]);
}

function lastRun({ last }, changesOf, crawlStatus) {
  const isHeld = last?.status === "running" && ["pausing", "paused", "waiting", "blocked"].includes(crawlStatus);
  return last && [
    h("p", null,
      last.status === "running" ? t("本次：", "This run: ") : t("上次：", "Last: "),
      h("time", null, minute(last.started_at)), " ", badge(isHeld ? crawlStatus : last.status), " ", changesOf(last)),
    last.message && h("p.hint", null, withoutCommand(last.message)),
  ];
}
