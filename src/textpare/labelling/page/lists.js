// The two lists of rows to pick from: the results of a search, and the earlier answers.

import { act } from "./api.js";
import { byId, element, formatNumber, isolated, labelText } from "./dom.js";

let pick; // called with a row's key
let lastPicked = 0; // the index of the row that was opened, to come back to

export function setUpLists(onPick) {
  pick = onPick;
  byId("search-form").addEventListener("submit", async (event) => {
    event.preventDefault();
    await showSearch();
    byId("search-rows").querySelector("button")?.focus();
  });
  byId("review-order").addEventListener("change", () => showReview());
  byId("review-label").addEventListener("change", () => showReview());
  byId("review-more").addEventListener("click", async () => {
    const shownCount = byId("review-rows").children.length;
    await addReviewRows(shownCount);
    byId("review-rows").children[shownCount]?.firstChild.focus();
  });
}

export function setReviewLabels(labels) {
  const select = byId("review-label");
  const shown = [...select.options].map((option) => option.value);
  if (JSON.stringify(shown) === JSON.stringify(["", ...labels])) return;
  select.replaceChildren(new Option("All labels", ""), ...labels.map((name) => new Option(name, name)));
  select.hidden = labels.length === 0;
}

export async function showSearch() {
  const query = byId("query").value.trim();
  if (!query) return;
  const reply = await act("search", { query });
  if (!reply.ok) return;
  const shown = reply.total > reply.rows.length ? `, of which ${reply.rows.length} are shown` : "";
  byId("search-count").textContent = `Unlabelled rows with all these words: ${formatNumber(reply.total)}${shown}.`;
  byId("search-rows").replaceChildren(...reply.rows.map((row) => listItem(row)));
}

export function showReview() {
  return addReviewRows(0);
}

/** Move the focus by some rows in the list on show. */
export function moveInList(view, step) {
  const buttons = [...byId(`${view}-rows`).querySelectorAll("button")];
  const index = buttons.indexOf(document.activeElement) + step;
  if (index < 0 && view === "search") byId("query").focus();
  buttons[index]?.focus();
}

/** Come back to a list after one of its rows was opened. */
export async function returnToList(view, step) {
  const list = byId(`${view}-rows`);
  if (view === "search") {
    await showSearch();
    step = 0; // a row that has been labelled has left the list
  }
  list.children[Math.min(lastPicked + step, list.children.length - 1)]?.firstChild.focus();
}

/** Show the new label of the earlier answer that was opened. The list keeps its order, so that nothing moves. */
export function markReviewed(label) {
  const note = byId("review-rows").children[lastPicked]?.querySelector(".note");
  note?.replaceChildren(element("b", {}, isolated(labelText(label))), " · checked");
}

async function addReviewRows(start) {
  const doubtedFirst = byId("review-order").value === "doubt";
  const reply = await act("review", { doubted_first: doubtedFirst, label: byId("review-label").value || null, start });
  if (!reply.ok) return;
  const list = byId("review-rows");
  if (start === 0) list.replaceChildren();
  list.append(...reply.rows.map((row) => listItem(row, answerNote(row))));
  const count = `Answers: ${formatNumber(reply.total)}, the ${doubtedFirst ? "most doubted" : "latest"} first.`;
  byId("review-count").textContent = `${count} ↓ and ↑ move, and Enter opens one.`;
  byId("review-more").hidden = list.children.length >= reply.total;
}

function answerNote(row) {
  const note = element("span", { className: "note" }, element("b", {}, isolated(labelText(row.label))));
  if (row.by === "llm") note.append(" · model-labelled");
  if (row.suggestion !== null) note.append(" · the model says ", isolated(labelText(row.suggestion)));
  if (row.doubt >= 0.01) note.append(` · ${Math.round(100 * row.doubt)}% doubt`);
  return note;
}

function listItem(row, note = "") {
  const button = element("button", { type: "button" }, note, element("span", { dir: "auto" }, row.text));
  const item = element("li", {}, button);
  button.addEventListener("click", () => {
    lastPicked = [...item.parentElement.children].indexOf(item);
    pick(row.key);
  });
  return item;
}
