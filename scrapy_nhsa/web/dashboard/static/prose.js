// Plain text for reading: a line is a paragraph, and lines with tabs are a table.

import { h } from "./dom.js";

/** Matches the words of a search as they were typed; null if there are none. */
export function wordsOf(q = "") {
  const words = q.match(/[^\s"“”]+/g)?.sort((a, b) => b.length - a.length);
  const literal = (word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return words ? new RegExp(`(${words.map(literal).join("|")})`, "i") : null;
}

export function highlighted(text, words) {
  if (!words) return text;
  return text.split(words).map((piece, place) => (place % 2 ? h("mark", null, piece) : piece));
}

export function prose(text, words) {
  const blocks = [];
  let rows = null;
  for (const line of text.split(/\r?\n/)) {
    if (line.includes("\t")) {
      if (!rows) blocks.push(h("div.scroll", null, h("table", null, (rows = h("tbody")))));
      rows.append(h("tr", null, line.split("\t").map((cell) => h("td", null, highlighted(cell, words)))));
    } else if (line.trim()) {
      rows = null;
      blocks.push(h("p", null, highlighted(line, words)));
    }
  }
  return h("div.prose", { lang: "zh-CN" }, blocks);
}
