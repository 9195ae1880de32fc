// The report's behaviour: theme, choice of comparison, traffic, and the pair browser. Text only ever becomes text nodes.
"use strict";

const FIELDS = [
  "input", "baseline", "candidate", "baselineRun", "candidateRun", "baselineSpent", "candidateSpent",
  "flaws", "divergence", "similarity", "judge", "harms",
];
const SEARCHED = ["input", "baseline", "candidate", "baselineRun", "candidateRun"];
const PAGE = 10;
const MAX_ALIGNED = 4e6; // Words on one side times words on the other. Past this, the middle is one change.
const MOST_BY_CHANCE = 3;
const WORD = /\s*(?:(?:(?![\u3040-\u9fff])[\p{L}\p{M}\p{N}_])+|\S)|\s+/gu;
const count = new Intl.NumberFormat("en-US").format;

function element(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const made = document.createElement(name);
  made.classList.add(...classes);
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

// The stretches of a longest common subsequence of a[start..n] and b[start..m], as [place in a, place in b, size].
function common(a, b, start, n, m) {
  const blocks = [];
  if ((n - start) * (m - start) > MAX_ALIGNED) return blocks;
  const width = m - start + 1, best = new Uint16Array((n - start + 1) * width);
  const cell = (i, j) => (i - start) * width + j - start;
  for (let i = n - 1; i >= start; i--) {
    for (let j = m - 1, at = cell(i, j); j >= start; j--, at--) {
      best[at] = a[i] === b[j] ? best[at + width + 1] + 1 : Math.max(best[at + width], best[at + 1]);
    }
  }
  for (let i = start, j = start; i < n && j < m; ) {
    let size = 0;
    while (i + size < n && j + size < m && a[i + size] === b[j + size]) size++;
    if (size) {
      blocks.push([i, j, size]);
      i += size;
      j += size;
    } else if (best[cell(i + 1, j)] >= best[cell(i, j + 1)]) i++;
    else j++;
  }
  return blocks;
}

// For each side, which of its words the other side shares. A few words between two larger changes match by chance.
function align(a, b) {
  let start = 0, n = a.length, m = b.length;
  while (start < n && start < m && a[start] === b[start]) start++;
  for (; n > start && m > start && a[n - 1] === b[m - 1]; m--) n--;
  const blocks = [[0, 0, start], ...common(a, b, start, n, m), [n, m, a.length - n]];
  const change = (from, to) => (from && to ? Math.max(to[0] - from[0], to[1] - from[1]) - from[2] : 0);
  const kept = [new Uint8Array(a.length), new Uint8Array(b.length)];
  blocks.forEach((block, at) => {
    const size = block[2], around = Math.min(change(blocks[at - 1], block), change(block, blocks[at + 1]));
    if (size > MOST_BY_CHANCE || size >= around) kept.forEach((side, k) => side.fill(1, block[k], block[k] + size));
  });
  return kept;
}

function marked(words, kept, name) {
  const nodes = [];
  for (let start = 0, end = 0; start < words.length; start = end) {
    while (end < words.length && kept[end] === kept[start]) end++;
    const text = words.slice(start, end).join(""), changed = kept[start] ? "" : text.trimStart();
    nodes.push(text.slice(0, text.length - changed.length), changed && element(name, changed));
  }
  return nodes;
}

function card(pair, marking, measure) {
  const words = [pair.baseline, pair.candidate].map((text) => text.match(WORD) ?? []);
  const kept = marking && align(...words);
  const sides = ["baseline", "candidate"].map((side, n) =>
    element(
      "div.side",
      element(`h3.key.${side}`, n ? "Candidate " : "Baseline ", element("span.spent", pair[side + "Spent"])),
      element("div.text", kept ? marked(words[n], kept[n], n ? "ins" : "del") : pair[side]),
      element("p.run", pair[side + "Run"]),
    ),
  );
  const alike = pair.similarity === null ? "" : ` ${measure} similarity ${pair.similarity.toFixed(2)}.`;
  const flaws = pair.flaws.map((flaw) => element("span.flaw", flaw));
  return element(
    "li.pair",
    element("div.asked", element("span.rank", count(pair.rank)), element("div.text", pair.input), flaws),
    element("div.sides", sides),
    pair.divergence && element("p.remark", pair.divergence, alike),
    pair.judge && element("p.remark", "Judge: " + pair.judge),
  );
}

// Highlights each match without changing the nodes, since one may span the edge of a marked word.
function highlight(blocks, pattern) {
  const found = new Highlight(), everywhere = pattern && new RegExp(pattern, "gi");
  for (const block of pattern ? blocks : []) {
    const nodes = [...block.childNodes].map((node) => node.firstChild ?? node);
    let at = 0, passed = 0;
    const place = (offset) => {
      while (offset > passed + nodes[at].length) passed += nodes[at++].length;
      return [nodes[at], offset - passed];
    };
    for (const match of block.textContent.matchAll(everywhere)) {
      const range = new Range();
      range.setStart(...place(match.index));
      range.setEnd(...place(match.index + match[0].length));
      found.add(range);
    }
  }
  CSS.highlights.set("found", found);
}

async function unpack(text) {
  const binary = atob(text), bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

async function browse(root) {
  const find = (name) => root.querySelector("." + name);
  const pairs = [];
  let matching = [], pattern = "", page = 0, loading = true;

  function add(rows) {
    for (const row of rows) {
      const pair = { rank: pairs.length + 1 };
      FIELDS.forEach((name, n) => (pair[name] = row[n]));
      pairs.push(pair);
    }
  }

  function filter() {
    const query = find("search").value.trim(), axis = find("axis").value, differing = find("differing").checked;
    pattern = query && new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
    const harm = ({ harms }) => (axis === "verbosity" ? Math.abs(harms[axis] ?? 0) : (harms[axis] ?? 0));
    matching = pairs.filter(
      (pair) =>
        (!axis || harm(pair) > 0) &&
        (!differing || pair.divergence) &&
        (!pattern || SEARCHED.some((name) => pattern.test(pair[name]))),
    );
    if (axis) matching.sort((a, b) => harm(b) - harm(a));
    show();
  }

  function show() {
    const first = page * PAGE, shown = matching.slice(first, first + PAGE);
    const range = `${count(first + 1)}–${count(first + shown.length)} of ${count(matching.length)}`;
    find("matches").textContent = (shown.length ? range : "No pair matches.") + (loading ? " (loading the rest…)" : "");
    find("pairs").replaceChildren(...shown.map((pair) => card(pair, find("marking").checked, root.dataset.measure)));
    if (CSS.highlights) highlight(root.querySelectorAll(".text, .run"), pattern);
    find("previous").disabled = page === 0;
    find("next").disabled = first + PAGE >= matching.length;
  }

  function turn(step) {
    page += step;
    show();
    find("matches").scrollIntoView();
  }

  function restart() {
    page = 0;
    filter();
  }

  find("search").addEventListener("input", restart);
  find("axis").addEventListener("change", restart);
  find("differing").addEventListener("change", restart);
  find("marking").addEventListener("change", show);
  find("previous").addEventListener("click", () => turn(-1));
  find("next").addEventListener("click", () => turn(1));

  add(JSON.parse(find("worst").textContent));
  for (const chunk of root.querySelectorAll(".packed")) {
    if (!find("matches").textContent) filter();
    add(await unpack(chunk.textContent));
    chunk.remove();
  }
  loading = false;
  filter();
}

function choose() {
  const articles = [...document.querySelectorAll("article")];
  const chosen = articles.find((article) => "#" + article.id === location.hash) ?? articles[0];
  for (const article of articles) article.hidden = article !== chosen;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === "#" + chosen.id ? "page" : null;
  const browser = chosen?.querySelector(".browser:not(.started)");
  browser?.classList.add("started");
  if (browser) browse(browser);
}

function project({ target }) {
  for (const output of target.closest(".saving").querySelectorAll("output")) {
    const usd = output.dataset.each * Math.max(target.valueAsNumber || 0, 0);
    const maximumFractionDigits = Math.abs(usd) >= 100 ? 0 : 2;
    output.value = usd.toLocaleString("en-US", { style: "currency", currency: "USD", maximumFractionDigits });
  }
}

document.querySelector(".theme").addEventListener("click", () => {
  const settings = document.documentElement.dataset;
  const dark = settings.theme ? settings.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  settings.theme = dark ? "light" : "dark";
});
for (const field of document.querySelectorAll(".traffic")) field.addEventListener("input", project);
addEventListener("hashchange", choose);
choose();
