// Plain text for reading: a line is a paragraph, and lines with tabs are a table.

import { h, outsideLink } from "./dom.js";

const ADDRESS = /(https?:\/\/[\w.~:/?#@!$&*+,;=%-]*[\w/=#])/i;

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

/** `links` are {start, end, make(label)}, in order, counted in code points of `text`. The line `here`, from 1, stands out. */
export function prose(text, words, links = [], here = 0) {
  const blocks = [];
  let [rows, offset, next] = [null, 0, 0];

  /** The next line or cell, with the links that lie in it. */
  function take(part) {
    if (next === links.length) return withAddresses(part, words);
    const [points, start, pieces] = [Array.from(part), offset, []];
    const slice = (from, to) => points.slice(from - start, to - start).join("");
    let reached = start;
    offset += points.length + 1;
    for (; links[next]?.start < offset; next++) {
      const link = links[next];
      pieces.push(withAddresses(slice(reached, link.start), words), link.make(highlighted(slice(link.start, link.end), words)));
      reached = link.end;
    }
    return [pieces, withAddresses(slice(reached, offset), words)];
  }

  for (const [at, line] of text.split("\n").entries()) {
    const chosen = { "aria-current": at + 1 === here && "location" };
    const cells = line.split("\t").map(take);
    if (cells.length > 1) {
      if (!rows) blocks.push(h("div.scroll", null, h("table", null, (rows = h("tbody")))));
      rows.append(h("tr", chosen, cells.map((cell) => h("td", null, cell))));
    } else if (line.trim()) {
      rows = null;
      blocks.push(h("p", chosen, cells));
    }
  }
  return h("div.prose", { lang: "zh-CN" }, blocks);
}

/** An address that is written out becomes a link. */
const withAddresses = (text, words) => text.split(ADDRESS).map((piece, place) =>
  (place % 2 ? outsideLink(piece, highlighted(piece, words)) : highlighted(piece, words)));
