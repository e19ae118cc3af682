// The service's refusals of typed input, in the reader's words and language.

import { number, t, word } from "./language.js";

// How each message of the service begins, and what to say in its place.
const MESSAGES = [
  [/^the URL must begin/, () => t("网址须以 http:// 或 https:// 开头", "an address must begin with http:// or https://")],
  [/^the URL has no valid host/, () => t("网址中的主机名或端口有误", "the host or the port is not valid")],
  [/^the URL is two addresses/, () => t("这是两个网址，请每行写一个", "these are two addresses; put each on a line")],
  [/^the URL holds a control/, () => t("网址含有不可见的字符", "the address holds an invisible character")],
  [/^(\S+) is a loopback.* only if (\w+)/, (all, host, setting) =>
    t(`${host} 是本机或内网地址，须先列入 ${setting}`, `${host} is a local or private address; ${setting} must name it first`)],
  [/^the first date \((.*)\) is after the last \((.*)\)/, (all, first, last) => t(`开始日期（${first}）晚于结束日期（${last}）`, all)],
  [/^'(.*)' is not a date.*/, (all, typed) => t(`“${typed}”不是日期，请写成 2026-01-05`, all)],
  [/^the archive has no site '?(.*?)'?;.*/, (all, typed) => t(`档案中没有网站“${typed}”`, all)],
  [/^the archive has no column '?(.*?)'?;.*/, (all, typed) => t(`档案中没有栏目“${typed}”`, all)],
  [/^the archive has no document '(.*)';.*/, (all, id) => t(`档案中没有编号为“${id}”的文件`, all)],
  [/^\w+ should have at most (\d+) char/, (all, most) => t(`不能超过 ${number(most)} 个字符`, `at most ${number(most)} characters are allowed`)],
  [/^(Input|String) should/, () => t("取值无效", "this value is not valid")],
];

// What a task's error or remark says in the API's terms, and the same in the form's.
const REMARKS = [
  [/submit it with render: true/, () => t("请勾选“用浏览器加载”后重新提交", "submit it again with “Load in a browser”")],
  [/^the body is in pictures or attached files.*/, (all) => t("正文在图片或附件中，未能读取。", all)],
];

export const inFormWords = (text) => REMARKS.reduce((said, [pattern, say]) => said.replace(pattern, say), `${text}`);

export function plainly(message) {
  const text = message.replace(/^Value error, /, "");
  for (const [pattern, say] of MESSAGES) {
    const match = text.match(pattern);
    if (match) return say(...match);
  }
  return text;
}

/** `detail` is a sentence, or the validator's list of fields. */
export function explain(detail) {
  if (!Array.isArray(detail)) return plainly(`${detail}`);
  return detail.map(({ loc, msg }) => `${word(loc.at(-1))}${t("：", ": ")}${plainly(msg)}`).join("; ");
}
