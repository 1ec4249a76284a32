"use strict";
// The page is complete without this script, but for the breakdown by feature. Text enters it as text nodes only.

const ROWS_AT_FIRST = 8;
const root = document.documentElement;
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const number = (value) => value.toLocaleString("en");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function storedTheme(theme) {
  try {
    return theme ? localStorage.setItem("convfuzz-theme", theme) : localStorage.getItem("convfuzz-theme");
  } catch {
    return null; // Sandboxed artifact viewers deny storage.
  }
}

function setUpTheme() {
  const button = one("#theme");
  const isDark = () => (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  const label = () => (button.textContent = isDark() ? "Light" : "Dark");
  button.addEventListener("click", () => {
    root.dataset.theme = isDark() ? "light" : "dark";
    storedTheme(root.dataset.theme);
    label();
  });
  label();
}

async function copy(button) {
  const source = one("pre", button.closest("figure"));
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    source.closest("details")?.setAttribute("open", "");
    getSelection().selectAllChildren(source);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

// A table's head can stay in view only where the table needs no scrolling of its own.
function keepHeadInView(box) {
  new ResizeObserver(() => box.classList.toggle("fits", box.firstElementChild.offsetWidth <= box.clientWidth)).observe(box);
}

// Findings

const searchTexts = new WeakMap();

function searchText(row) {
  if (!searchTexts.has(row)) {
    const parts = [one("summary", row) ?? row, ...all("dd", row)];
    searchTexts.set(row, [row.dataset.id, ...parts.map((part) => part.textContent)].join(" ").toLowerCase());
  }
  return searchTexts.get(row);
}

const chosenFilters = () => [...new FormData(one("#filters"))].filter(([, value]) => value);

function applyFilters() {
  const chosen = chosenFilters();
  const meets = (row) => ([name, value]) =>
    name === "q"
      ? value.toLowerCase().split(/\s+/).every((word) => searchText(row).includes(word))
      : row.dataset[name] === value;
  let [matched, total] = [0, 0];
  for (const group of all(".group")) {
    const rows = all(".row", group);
    const matches = rows.filter((row) => chosen.every(meets(row)));
    const whole = group.dataset.whole || matches.length <= ROWS_AT_FIRST + 2;
    const shown = new Set(whole ? matches : matches.slice(0, ROWS_AT_FIRST));
    for (const row of rows) row.hidden = !shown.has(row);
    group.hidden = !matches.length;
    one("h3 .count", group).textContent = (chosen.length ? `${number(matches.length)} of ` : "") + number(rows.length);
    Object.assign(one(".more", group), { hidden: Boolean(whole), textContent: `Show all ${number(matches.length)}` });
    matched += matches.length;
    total += rows.length;
  }
  one("#filters output").textContent = chosen.length ? `${number(matched)} of ${number(total)} match` : "";
  one("#filters [type=reset]").hidden = !chosen.length;
}

function setFilters(query) {
  for (const field of all("#filters [name]")) field.value = query.get(field.name) ?? "";
  applyFilters();
}

function showWhole(group) {
  group.dataset.whole = "true";
  applyFilters();
}

function setUpFilters(form) {
  const changed = () => {
    const query = String(new URLSearchParams(chosenFilters()));
    history.replaceState(null, "", query ? `#findings?${query}` : "#findings");
    applyFilters();
  };
  form.addEventListener("input", changed);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", () => {
    setFilters(new Map());
    changed();
    form.elements.q.focus();
  });
  for (const button of all(".more")) {
    button.addEventListener("click", () => {
      const group = button.closest(".group");
      const hidden = all(".row[hidden]", group);
      showWhole(group);
      const first = hidden.find((row) => !row.hidden);
      one("summary", first)?.focus();
    });
  }
  applyFilters();
}

function stepFinding(step) {
  const summaries = all(".group:not([hidden]) .row:not([hidden]) > summary");
  const position = summaries.findIndex((summary) => summary.parentNode.contains(document.activeElement));
  summaries[position < 0 ? 0 : position + step]?.focus();
}

// The breakdown of one operator

let details;

function tallyCell(entry) {
  const [state, ...counts] = entry ?? ["untested"];
  const { passed, failed, unspecified } = Object.fromEntries(details.counts.map((name, at) => [name, counts[at]]));
  const title = counts.flatMap((count, at) => (count ? [`${number(count)} ${details.counts[at]}`] : [])).join(", ");
  const failures = failed && `${number(failed)} of ${number(passed + failed + unspecified)}`;
  const text = failures || (state === "passed" || state === "partial" ? number(passed) : "");
  const mark = element("i", { className: "mark", ariaHidden: "true" }, details.marks[state]);
  const spoken = element("span", { className: "spoken" }, ` ${state}`);
  return element("td", { className: state }, element("span", { title }, mark, text, spoken));
}

function breakdownTable(operator, column) {
  const row = (label, cells) => element("tr", {}, element("th", { scope: "row" }, ...label), ...cells);
  const heads = all("#standings thead th:not(.absent)").map((head) => head.cloneNode(true));
  heads[0].textContent = "Feature";
  heads[column + 1].classList.add("chosen");
  const groups = operator.groups.map(([group, values]) => {
    const family = (at) => element("span", { className: at ? "family spoken" : "family" }, group);
    return element("tbody", {}, ...values.map(([value, cells], at) => row([family(at), ` ${value}`], cells.map(tallyCell))));
  });
  const pairs = operator.pairs.map((count) => element("td", {}, `${number(count)} of ${number(operator.possiblePairs)}`));
  return element(
    "table",
    { className: "grid" },
    element("thead", {}, element("tr", {}, ...heads)),
    element("tbody", {}, row(["All cases"], operator.totals.map(tallyCell))),
    ...groups,
    element("tfoot", {}, row(["Pairs of features executed"], pairs)),
  );
}

function relatedFindings(op, backend, failed) {
  const rows = all("#findings details.row").filter((row) => row.dataset.backend === backend);
  const own = rows.filter((row) => row.dataset.op === op);
  const ofParts = rows.filter((row) => row.dataset.op.split("+").every((name) => op.split("+").includes(name)));
  const items = (own.length || !failed ? own : ofParts).map((row) => {
    const link = element("a", { href: `#${row.id}` }, row.dataset.kind);
    return element("li", {}, link, `: ${one(".what", row).textContent}`);
  });
  return items.length ? [element("ul", { className: "related" }, ...items)] : [];
}

function showBreakdown(op, backend) {
  details ??= JSON.parse(one("#details").textContent);
  const operator = details.operators.find(({ name }) => name === op);
  const column = details.backends.indexOf(backend);
  if (!operator || column < 0) return;
  const total = tallyCell(operator.totals[column]);
  const scroller = element("div", { className: "scroll", tabIndex: 0 }, breakdownTable(operator, column));
  one("#breakdown-title").textContent = `${op} on ${backend}`;
  one("#breakdown-body").replaceChildren(
    element("p", { className: "about" }, `${total.firstChild.title || "No cases"}. An invalid case passes by being rejected.`),
    ...relatedFindings(op, backend, total.className === "failed"),
    scroller,
  );
  const dialog = one("#breakdown");
  dialog.style.setProperty("--columns", details.backends.length);
  dialog.showModal();
  one(".chosen", scroller).scrollIntoView({ block: "nearest", inline: "center" });
}

function setUpMatrix(table) {
  const dialog = one("#breakdown");
  dialog.addEventListener("close", () => {
    if (!dialog.open && location.hash.startsWith("#matrix?")) history.replaceState(null, "", "#matrix");
  });
  dialog.addEventListener("click", (event) => {
    const box = dialog.getBoundingClientRect();
    const outside = event.x < box.left || event.x > box.right || event.y < box.top || event.y > box.bottom;
    if (event.target === dialog && outside) dialog.close();
  });
  // The matrix is one stop for the Tab key, not hundreds.
  const links = all("tbody a", table);
  const rove = (current) => links.forEach((link) => (link.tabIndex = link === current ? 0 : -1));
  rove(links[0]);
  table.addEventListener("focusin", (event) => rove(event.target));
  table.addEventListener("keydown", (event) => {
    const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    const cell = event.target.closest("td");
    if (!step || !cell || event.altKey || event.metaKey) return;
    event.preventDefault();
    table.rows[cell.parentNode.rowIndex + step[0]]?.cells[cell.cellIndex + step[1]]?.querySelector("a")?.focus();
  });
}

// Deep links: #finding-…, #rule-…, #findings?backend=…&op=…&kind=…&q=… and #matrix?op=…&backend=…

function followLink() {
  const [, name, search] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const query = new URLSearchParams(search);
  const target = document.getElementById(name);
  one("#breakdown")?.close();
  if (!target) return;
  if (name === "matrix" && search) {
    if (!one("#standings").contains(document.activeElement)) target.scrollIntoView();
    return showBreakdown(query.get("op"), query.get("backend"));
  }
  const group = target.closest(".group");
  if (name === "findings" || group?.hidden || target.hidden) setFilters(query);
  if (target.hidden) showWhole(group);
  if (target.matches("details")) {
    target.open = true;
    one("summary", target).focus({ preventScroll: true });
  }
  target.scrollIntoView();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select") || one("dialog[open]")) return;
  if (event.key === "/" && one("#filters")) {
    event.preventDefault();
    one("#filters [name=q]").focus();
  } else if (event.key === "j" || event.key === "k") {
    stepFinding(event.key === "j" ? 1 : -1);
  } else if (event.key === "Escape" && event.target.closest("details[open]")) {
    const open = event.target.closest("details[open]");
    open.open = false;
    one("summary", open).focus();
  }
}

function onClick({ target }) {
  if (target.matches(".copy")) copy(target);
  else if (target.closest("a")?.getAttribute("href") === location.hash) followLink();
}

root.classList.add("script");
if (storedTheme()) root.dataset.theme = storedTheme();
document.addEventListener("DOMContentLoaded", () => {
  setUpTheme();
  if (one("#filters")) setUpFilters(one("#filters"));
  if (one("#standings")) setUpMatrix(one("#standings"));
  root.classList.add("ready");
  all("section > .scroll, .panel > .scroll").forEach(keepHeadInView);
  document.addEventListener("keydown", onKey);
  document.addEventListener("click", onClick);
  addEventListener("hashchange", followLink);
  followLink();
});
