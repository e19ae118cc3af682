// The proxy pool, best first. The service masks the passwords.

import { address, get, send } from "./api.js";
import { h, update } from "./dom.js";
import { minute, number, t } from "./language.js";
import { live } from "./live.js";
import { card, code, empty, figure, pageOf, pager, table } from "./parts.js";

const REMOVED = "/proxies/removed";
const PAGE = 50;
const BEST = 100;

export function proxiesView(context) {
  const [figures, list, keptOut] = [h("dl.figures"), h("div"), h("div")];
  const start = (pageOf(context.query) - 1) * PAGE;

  const { notices, act } = live(context, 15, async () => {
    const [pool, removed] = await Promise.all([get("/proxies"), get(REMOVED)]);
    const share = (test) => number(pool.filter(test).length);
    update(figures,
      figure(t("代理总数", "In the pool"), number(pool.length)),
      figure(t("满分", "At full score"), share((entry) => entry.score >= BEST)),
      figure(t("尚未测试", "Not tested yet"), share((entry) => !entry.tested_at)));
    update(list, pool.length
      ? [proxyTable(pool.slice(start, start + PAGE), act), pager(context.query, pool.length, PAGE)]
      : empty(t("代理池是空的。添加方法见 ", "The pool is empty. To fill it, see "), code("scrapy nhsa proxies --help")));
    update(keptOut, removed.length > 0 && card(t("已移除，不再自动加入", "Kept out"), removedTable(removed, act)));
  }, () => [figures, list, keptOut].forEach((part) => update(part)));
  return [notices, figures, card(t("代理", "Proxies"), list), keptOut];
}

const removedTable = (entries, act) => table(
  [t("代理", "Proxy"), t("来源", "Source"), ""],
  entries.map(({ id, proxy, source }) => [
    h("span.address", null, proxy), source || "–",
    act(t("放回", "Put back"), () => send("DELETE", address(REMOVED, { proxy: id })), { key: id }),
  ]));

function proxyTable(entries, act) {
  return table(
    [t("代理", "Proxy"), t("分数", "Score"), t("来源", "Source"), t("地区", "Region"), t("上次测试", "Last tested"), ""],
    entries.map(({ id, proxy, score, source, region, tested_at }) => [
      h("span.address", null, proxy),
      h("span.score", null, h("progress", { value: score, max: BEST, "aria-hidden": "true" }), score),
      source || "–",
      region || "–",
      h("time", null, minute(tested_at) || "–"),
      act(t("移除", "Remove"), () => send("DELETE", address("/proxies", { proxy: id })), {
        key: id,
        question: t(`从代理池移除 ${proxy}？来源不会再把它加回。`, `Remove ${proxy} from the pool? No source will add it again.`),
      }),
    ]));
}
