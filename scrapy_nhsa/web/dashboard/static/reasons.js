// Why a file could not be read or fetched. The service says it in English.

import { h } from "./dom.js";
import { t } from "./language.js";

const REASONS = [
  [/only OCR can read (.*)/, (all, what) => `${what.match(/\d+/g).reduce((sum, each) => sum + Number(each), 0)} 页扫描件或图片需要 OCR 识别`],
  [/^OCR fails on (\d+)/, (all, count) => `${count} 张图片未能识别`],
  [/^OCR finds no text|holds no text/, () => "其中没有文字"],
  [/needs a password/, () => "需要密码"],
  [/^it is named (\S+) but/, (all, kind) => `名为 ${kind}，内容却不是`],
  [/^(\d+) of its (\d+) pages do not open/, (all, lost, pages) => `${pages} 页中有 ${lost} 页打不开`],
  [/^only the first ([\d,]+) characters/, (all, most) => `只读取了前 ${most} 个字符`],
  [/^(\d+) embedded/, (all, count) => `${count} 个公式或图表未读取`],
  [/^(\d+) formula/, (all, count) => `${count} 个公式没有保存结果，按空单元格读取`],
  [/^(\d+) page\(s\) have text printed over/, (all, count) => `${count} 页文字重叠，顺序可能有误`],
  [/^(\d+) page\(s\) have text that may be covered/, (all, count) => `${count} 页有文字可能被遮盖或裁去，仍已读入`],
  [/^it took over (\d+)/, (all, seconds) => `读取超过 ${seconds} 秒`],
  [/^the stored copy is lost/, () => "存档副本丢失，请运行 scrapy nhsa verify --repair"],
  [/^(\d+) table\(s\) have no ruled/, (all, count) => `${count} 个表格没有竖线，分列可能有误`],
  [/^read by OCR/, () => "由 OCR 识别，可能有错字"],
  [/^it is only a link/, () => "只是指向其他网页的链接"],
  [/^no table of drugs/, () => "其中没有找到药品表格"],
  [/^it has the name outside/, () => "此名称出现在药品表格之外，请查看原文"],
  [/^it lists (.*): add the mark/, (all, names) => `目录列有${names}，请补上药盒名称后的编号`],
  [/^it may belong to the group (.*)/, (all, entry) => `可能属于“${entry}”一类，请查看凡例`],
  [/^it may be in the absent part (.*)/, (all, part) => `可能列在缺少的${part}部分`],
  [/^the page's copy of it is damaged/, () => "网页内嵌的数据已损坏"],
  [/^the page names a file on its author/, () => "指向作者电脑上的文件，原网站也无法显示"],
  [/HTTP (\d{3})/, (all, status) => `网站返回 HTTP ${status}`],
];

/** In Chinese, a reason that is not listed shows only as a tooltip: the badge beside it says its kind. */
export function whyUnread(reason = "") {
  const known = reason.replace(/^[a-z_]+: /, "").split("; ").flatMap((part) => {
    const [pattern, say] = REASONS.find(([each]) => each.test(part)) ?? [];
    return pattern ? [say(...part.match(pattern))] : [];
  });
  return reason && t(h("span", { title: reason }, known.join("；") || "（详情）"), reason);
}
