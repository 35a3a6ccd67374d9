// The labelling page: which view and which row are on show, and what each key does.

import { act, onStatus, poll } from "./api.js";
import { showCard } from "./card.js";
import { byId, labelText } from "./dom.js";
import * as lists from "./lists.js";
import { setUpPanel, showStatus } from "./panel.js";
import { Picker } from "./picker.js";

const VIEWS = ["label", "search", "review"];
const VIEW_BY_KEY = { "/": "search", ";": "review" };

const picker = new Picker(answer);
let view = "label";
let card; // null once no row is left, and undefined until the server has answered
let pickedFrom = null; // the list in which the card's row was picked, if the loop did not give it
let isBusy = false; // a key that comes before the next row shows must not label that row unseen

async function exclusively(action) {
  if (isBusy) return;
  isBusy = true;
  try {
    await action();
  } finally {
    isBusy = false;
  }
}

function setView(name) {
  view = name;
  for (const other of VIEWS) byId(`${other}-view`).hidden = other !== name;
  for (const button of document.querySelectorAll("nav button")) {
    button.ariaCurrent = String(button.dataset.view === (pickedFrom ?? name));
  }
}

function setCard(newCard, list = null) {
  card = newCard;
  pickedFrom = list;
  byId("card").hidden = byId("skip").hidden = card === null;
  byId("finished").hidden = card !== null;
  byId("skip-title").textContent = list ? "Back to the list" : "Skip";
  setView("label");
  if (card === null) return;
  showCard(card);
  picker.setCard(card);
  picker.focusUnlessTouched();
}

async function showReplyTo(route, body) {
  const reply = await act(route, body);
  if (reply.ok) setCard(reply.card);
  return reply.ok && !reply.problem;
}

function shownRow() {
  return { key: card.key, version: card.version, chosen_by: card.chosen_by, suggestion: card.guess?.label ?? null };
}

function answer(label) {
  return exclusively(async () => {
    const list = pickedFrom;
    const reply = await act("answer", { ...shownRow(), label });
    if (!reply.ok) return;
    const isSaved = !reply.problem;
    byId("last").textContent = isSaved ? `Saved: ${labelText(label)}` : "";
    if (list === null) return setCard(reply.card);
    if (list === "review" && isSaved) lists.markReviewed(label);
    await backToList(1);
  });
}

function skip() {
  return exclusively(async () => {
    if (pickedFrom) return backToList(0);
    if (card && (await showReplyTo("skip", shownRow()))) byId("last").textContent = "Skipped";
  });
}

function undo() {
  return exclusively(async () => {
    if (await showReplyTo("undo")) byId("last").textContent = "Undone";
  });
}

function pick(key) {
  return exclusively(async () => {
    const reply = await act("pick", { key });
    if (reply.ok) setCard(reply.card, view);
  });
}

function backToList(step) {
  const list = pickedFrom;
  pickedFrom = null;
  setView(list);
  return lists.returnToList(list, step);
}

function open(name) {
  return exclusively(async () => {
    if (name === "label") return showReplyTo("current");
    pickedFrom = null;
    setView(name);
    if (name === "search") return byId("query").select();
    await lists.showReview();
    lists.moveInList("review", 1);
  });
}

/** Do what a key means on the card, and return whether it means anything. */
function pressOnCard(event) {
  const { key } = event;
  const isOnButton = event.target.matches("button");
  if (key === "ArrowDown" || key === "ArrowUp") {
    if (event.target === byId("row")) return false;
    picker.focus();
    picker.move(key === "ArrowDown" ? 1 : -1);
  } else if (key === "PageDown" || key === "PageUp") {
    byId("row").scrollBy(0, (key === "PageDown" ? 0.8 : -0.8) * byId("row").clientHeight);
  } else if (key === "Escape") {
    if (picker.escape()) return true;
    if (pickedFrom) skip();
    else open("label");
  } else if (key === "Enter" && !isOnButton) {
    if (card && !event.repeat) picker.enter();
  } else if (!picker.isEmpty) {
    return false;
  } else if (event.repeat) {
    return key !== "Tab"; // a key that is held down must not run through the rows
  } else if (key === "ArrowLeft") {
    undo();
  } else if (key === "ArrowRight") {
    skip();
  } else if (key in VIEW_BY_KEY) {
    open(VIEW_BY_KEY[key]);
  } else {
    return Boolean(card) && picker.press(key);
  }
  return true;
}

function pressInList(event) {
  const { key } = event;
  if (key === "Escape") {
    open("label");
  } else if ((key === "ArrowDown" || key === "ArrowUp") && !event.target.matches("select")) {
    lists.moveInList(view, key === "ArrowDown" ? 1 : -1);
  } else if (key === "ArrowLeft" && event.target.matches("button")) {
    if (!event.repeat) undo();
  } else if (key in VIEW_BY_KEY && !event.target.matches("input")) {
    open(VIEW_BY_KEY[key]);
  } else {
    return false;
  }
  return true;
}

document.addEventListener("keydown", (event) => {
  const isInOtherField = byId("rename").open || event.target === byId("new-label");
  if (event.target === byId("new-label") && event.key === "Escape") picker.focus();
  if (isInOtherField || event.isComposing || event.altKey) return;
  if (event.ctrlKey || event.metaKey) {
    const isTyping = view === "label" ? !picker.isEmpty : event.target.matches("input");
    if (event.key !== "z" || isTyping) return;
    event.preventDefault();
    if (!event.repeat) undo();
    return;
  }
  if (view === "label" ? pressOnCard(event) : pressInList(event)) {
    event.preventDefault();
  } else if (view === "label" && event.key.length === 1 && event.key !== " ") {
    picker.focus(); // so that a name can be typed wherever the focus was
  }
});

for (const button of document.querySelectorAll("nav button")) {
  button.addEventListener("click", () => open(button.dataset.view));
}
byId("undo").addEventListener("click", undo);
byId("skip").addEventListener("click", skip);
lists.setUpLists(pick);
setUpPanel(() => open(pickedFrom ?? view));

onStatus((status) => {
  const labels = status.labels.map(([name]) => name);
  showStatus(status);
  picker.usualScores = status.usual_scores;
  picker.setLabels(status.task, labels);
  lists.setReviewLabels(labels);
  byId("undo").disabled = !status.can_undo;
});
poll(() => card === undefined && open("label"));
