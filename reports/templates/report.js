"use strict";
// The page is complete without this script, but for the breakdown by feature. Text enters it as text nodes only.

const ROWS_AT_FIRST = 12;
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

function download(button) {
  const text = one("pre", button.closest("figure")).textContent;
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  element("a", { href, download: button.value }).click();
  URL.revokeObjectURL(href);
}

// A table's head can stay in view only where the table needs no scrolling of its own. Whatever is scrolled to must
// clear that head, and the first column.
function keepHeadInView(box) {
  const measure = () => {
    const corner = one("thead th", box);
    box.classList.toggle("fits", box.firstElementChild.offsetWidth <= box.clientWidth);
    box.style.setProperty("--head", `${corner.offsetHeight + 8}px`);
    box.style.scrollPaddingLeft = `${corner.offsetWidth + 4}px`;
  };
  measure(); // The page's own link is followed before the observer first reports.
  new ResizeObserver(measure).observe(box);
}

function hasWords(text, search) {
  return search.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

// Causes

const searchTexts = new WeakMap();
const symptoms = (row) => (row.matches(".gone") ? [row] : all(".finding", row));
const chosenFilters = () => [...new FormData(one("#filters"))].filter(([, value]) => value);

function searchText(row) {
  if (!searchTexts.has(row)) {
    const parts = all(".grade, .what, .essentials span span, dd", row).map((part) => part.textContent);
    const ops = symptoms(row).map((symptom) => symptom.dataset.op);
    searchTexts.set(row, [row.dataset.names, ...ops, ...parts].join(" ").toLowerCase());
  }
  return searchTexts.get(row);
}

function meets(row, [name, value]) {
  if (name === "q") return hasWords(searchText(row), value);
  if (name === "kernel") return all("a.kernel", row).some((link) => link.textContent === value);
  if (name in row.dataset) return row.dataset[name] === value;
  return symptoms(row).some((symptom) => symptom.dataset[name] === value);
}

function applyFilters() {
  const chosen = chosenFilters();
  let [matched, total] = [0, 0];
  for (const group of all(".group")) {
    const rows = all(".row", group);
    const matches = rows.filter((row) => chosen.every((filter) => meets(row, filter)));
    const major = matches.filter((row) => !row.closest(".minor"));
    const whole = group.dataset.whole || major.length <= ROWS_AT_FIRST + 2;
    const shown = new Set(matches);
    if (!whole) major.slice(ROWS_AT_FIRST).forEach((row) => shown.delete(row));
    for (const row of rows) row.hidden = !shown.has(row);
    group.hidden = !matches.length;
    const fold = one(".minor", group);
    if (fold) fold.hidden = matches.length === major.length;
    one("h3 .count", group).textContent = (chosen.length ? `${number(matches.length)} of ` : "") + number(rows.length);
    const textContent = `Show ${number(major.length - ROWS_AT_FIRST)} more`;
    Object.assign(one(".more", group), { hidden: Boolean(whole), textContent });
    matched += matches.length;
    total += rows.length;
  }
  one("#filters output").textContent = chosen.length ? `${number(matched)} of ${number(total)} match` : "";
  one("#filters [type=reset]").hidden = !chosen.length;
  one("#no-match").hidden = matched > 0;
}

// Someone who filters is looking for something, which a fold must not hide.
function filtersChanged() {
  applyFilters();
  for (const fold of all(".minor")) fold.open = chosenFilters().length > 0;
}

function setFilters(query) {
  for (const field of all("#filters [name]")) {
    const value = query.get(field.name) ?? "";
    if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value, value));
    field.value = value;
  }
  filtersChanged();
}

function filtersAddress() {
  const query = String(new URLSearchParams(chosenFilters()));
  return query ? `#findings?${query}` : "#findings";
}

function showWhole(group) {
  group.dataset.whole = "true";
  applyFilters();
}

// The address is that of the cause or symptom opened last, so that it can be copied.
function noteInAddress(row, opens) {
  const shown = opens ? row : row.parentNode.closest(".row");
  history.replaceState(null, "", shown ? `#${shown.id}` : filtersAddress());
}

function setUpFilters(form) {
  const changed = () => {
    history.replaceState(null, "", filtersAddress());
    filtersChanged();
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

function stepCause(step) {
  const summaries = all(".group :is(.row, .minor) > summary").filter((summary) => summary.checkVisibility());
  const position = summaries.findLastIndex((summary) => summary.parentNode.contains(document.activeElement));
  summaries[position < 0 ? 0 : position + step]?.focus();
}

// Divergences

function setUpDivergences(search) {
  search.addEventListener("input", () => {
    for (const reason of all(".reason")) {
      const entries = all(".divergence", reason);
      for (const entry of entries) {
        entry.hidden = !hasWords(`${one(".title", reason).textContent} ${entry.textContent}`.toLowerCase(), search.value);
      }
      reason.hidden = entries.every((entry) => entry.hidden);
      reason.open = Boolean(search.value);
    }
    const [shown, total] = [all(".divergence:not([hidden])").length, all(".divergence").length];
    one(".finder output").textContent = search.value ? `${number(shown)} of ${number(total)} match` : "";
  });
}

// Kernels

const KERNELS_TO_SHOW = { thin: ".thin", failing: ".failed, .doubtful" };

// A link may name the one backend to open.
function filterKernels(backend) {
  const { q, show } = one("#kernel-filters").elements;
  const filtered = Boolean(q.value.trim() || show.value);
  for (const panel of all(".kernels")) {
    for (const cell of all("li", panel)) {
      const text = `${panel.dataset.backend} ${cell.dataset.path}`.toLowerCase();
      cell.hidden = !hasWords(text, q.value) || !cell.matches(KERNELS_TO_SHOW[show.value] ?? "*");
    }
    for (const row of all("dl > div", panel)) row.hidden = !one("li:not([hidden])", row);
    const matches = Boolean(one("li:not([hidden])", panel));
    if (filtered || backend) panel.open = matches && (!backend || backend === panel.dataset.backend);
  }
  const [shown, total] = [all(".kernels li:not([hidden])").length, all(".kernels li").length];
  one("#kernel-filters output").textContent = filtered ? `${number(shown)} of ${number(total)} match` : "";
}

function setKernelFilters(query) {
  const { q, show } = one("#kernel-filters").elements;
  q.value = query.get("q") ?? "";
  show.value = Object.hasOwn(KERNELS_TO_SHOW, query.get("show")) ? query.get("show") : "";
  filterKernels(query.get("backend"));
}

function setUpKernels(form) {
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    const query = String(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
    history.replaceState(null, "", query ? `#kernels?${query}` : "#kernels");
    filterKernels();
  });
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

function relatedCauses(op, backend, failed) {
  const rows = all("#findings details.row").filter((row) => row.dataset.backend === backend);
  const having = (test) => rows.filter((row) => symptoms(row).some((symptom) => test(symptom.dataset.op)));
  const own = having((chain) => chain === op);
  const ofParts = having((chain) => chain.split("+").every((name) => op.split("+").includes(name)));
  const items = (own.length || !failed ? own : ofParts).map((row) => {
    const link = element("a", { href: `#${row.id}` }, one(".title", row).textContent);
    return element("li", {}, `${row.dataset.severity}: `, link);
  });
  if (!items.length) return [];
  const heading = `${number(items.length)} ${items.length === 1 ? "cause" : "causes"}${own.length ? "" : " in its operators"}`;
  return [element("h3", {}, heading), element("ul", { className: "related" }, ...items)];
}

function showBreakdown(op, backend) {
  details ??= JSON.parse(one("#details").textContent);
  const operator = details.operators.find(({ name }) => name === op);
  const column = details.backends.indexOf(backend);
  if (!operator || column < 0) return sayAbsent(`${op} on ${backend}`);
  const total = tallyCell(operator.totals[column]);
  const scroller = element("div", { className: "scroll", tabIndex: 0 }, breakdownTable(operator, column));
  one("#breakdown-title").textContent = `${op} on ${backend}`;
  one("#breakdown-body").replaceChildren(
    element("p", { className: "about" }, `${total.firstChild.title || "No cases"}. An invalid case passes by being rejected.`),
    ...relatedCauses(op, backend, total.className === "failed"),
    scroller,
  );
  const dialog = one("#breakdown");
  dialog.style.setProperty("--columns", details.backends.length);
  dialog.showModal();
  const [corner, chosen] = [one("thead th", scroller), one(".chosen", scroller)].map((head) => head.getBoundingClientRect());
  scroller.scrollLeft = chosen.left - corner.right - 2;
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
    const next = table.rows[cell.parentNode.rowIndex + step[0]]?.cells[cell.cellIndex + step[1]]?.querySelector("a");
    next?.focus({ preventScroll: true });
    next?.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
}

// Deep links: #cause-…, #finding-…, #rule-…, #findings?backend=…&op=…&severity=…&kind=…&kernel=…&q=…,
// #matrix?op=…&backend=… and #kernels?backend=…&show=…&q=…

function sayAbsent(what) {
  Object.assign(one("#absent"), { hidden: false, textContent: `The link leads to ${what}, which this report does not have.` });
  scrollTo(0, 0);
}

// A cause may go by a finding's old id, and a finding by its cause's, so the prefix decides nothing.
function linked(name) {
  const id = name.replace(/^(cause|finding)-/, "");
  const exact = [name, `cause-${id}`, `finding-${id}`].map((each) => document.getElementById(each)).find(Boolean);
  const named = all("[data-names]").filter((each) => each.dataset.names.split(" ").includes(id));
  return exact ?? named.find((each) => each.matches(".finding")) ?? named[0];
}

function followLink() {
  const [, name, search] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const query = new URLSearchParams(search);
  one("#breakdown")?.close();
  one("#absent").hidden = true;
  if (!name) return;
  let target = linked(name);
  if (!target) return sayAbsent(name);
  if (name === "matrix" && search) {
    if (!one("#standings").contains(document.activeElement)) target.scrollIntoView();
    return showBreakdown(query.get("op"), query.get("backend"));
  }
  if (name === "kernels") setKernelFilters(query);
  const [group, row] = [target.closest(".group"), target.closest(".row")];
  if (target.matches("div.finding")) target = row;
  if (name === "findings" || group?.hidden || row?.hidden || target.hidden) setFilters(query);
  if (row?.hidden) showWhole(group);
  for (let fold = target.closest("details"); fold; fold = fold.parentNode.closest("details")) fold.open = true;
  (target.matches("details") ? one("summary", target) : target).focus({ preventScroll: true });
  target.scrollIntoView();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select") || one("dialog[open]")) return;
  if (event.key === "/" && one("#filters")) {
    event.preventDefault();
    one("#filters [name=q]").focus();
  } else if (event.key === "j" || event.key === "k") {
    stepCause(event.key === "j" ? 1 : -1);
  } else if (event.key === "Escape" && event.target.closest("details[open]")) {
    const open = event.target.closest("details[open]");
    open.open = false;
    one("summary", open).focus();
    if (open.dataset.names) noteInAddress(open, false);
  }
}

// Dragging over a call to copy it should not open its row.
const selectsIn = (summary) => !getSelection().isCollapsed && summary.contains(getSelection().anchorNode);

function onClick(event) {
  const { target } = event;
  const summary = target.closest("[data-names] > summary");
  if (target.matches(".copy")) copy(target);
  else if (target.matches(".download")) download(target);
  else if (summary && event.detail === 1 && selectsIn(summary)) event.preventDefault();
  else if (summary) noteInAddress(summary.parentNode, !summary.parentNode.open);
  else if (target.closest("a")?.getAttribute("href") === location.hash) followLink();
}

root.classList.add("script");
if (storedTheme()) root.dataset.theme = storedTheme();
document.addEventListener("DOMContentLoaded", () => {
  setUpTheme();
  if (one("#filters")) setUpFilters(one("#filters"));
  if (one("#standings")) setUpMatrix(one("#standings"));
  if (one("#kernel-filters")) setUpKernels(one("#kernel-filters"));
  if (one(".finder")) setUpDivergences(one(".finder input"));
  root.classList.add("ready");
  all("section > .scroll, .panel > .scroll").forEach(keepHeadInView);
  document.addEventListener("keydown", onKey);
  document.addEventListener("click", onClick);
  addEventListener("hashchange", followLink);
  followLink();
});
