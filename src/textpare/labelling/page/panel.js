// The side panel: the score and its curve, the advice, the labels with their counts, and the command to fit with.

import { act, send } from "./api.js";
import { drawCurve } from "./curve.js";
import { byId, element, formatNumber, isolated } from "./dom.js";

let shownCounts = "";
let shownCurve = "";
let renaming = null;

/** `afterRenaming` is called once a label has been renamed or removed. */
export function setUpPanel(afterRenaming) {
  byId("add-form").addEventListener("submit", async (event) => {
    event.preventDefault();
    const reply = await act("add_label", { name: byId("new-label").value });
    if (reply.ok) byId("new-label").value = "";
  });

  const change = async (route, body) => {
    const reply = await send(route, body);
    byId("rename-problem").textContent = reply.ok ? "" : (reply.problem ?? "The server does not answer.");
    if (!reply.ok) return;
    byId("rename").close();
    afterRenaming();
  };
  byId("rename-form").addEventListener("submit", (event) => {
    event.preventDefault();
    change("rename_label", { name: renaming, new_name: byId("rename-to").value });
  });
  byId("remove").addEventListener("click", () => change("remove_label", { name: renaming }));
  byId("rename-cancel").addEventListener("click", () => byId("rename").close());

  byId("copy").addEventListener("click", () => {
    getSelection().selectAllChildren(byId("command"));
    navigator.clipboard?.writeText(byId("command").textContent); // which exists only on localhost and HTTPS
  });
}

export function showStatus(status) {
  const total = status.by_person + status.by_llm;
  setText("output", status.output);
  setText("total", `${formatNumber(total)} labelled, of ${formatNumber(status.pile_rows)}`);
  const tally = [
    status.by_llm && `${formatNumber(status.by_llm)} model-labelled`,
    status.disputed && `${formatNumber(status.disputed)} left where the LLM and the model disagree`,
    status.skipped && `${formatNumber(status.skipped)} skipped`,
    status.is_reading && "The model is reading the pile",
  ];
  setText("tally", tally.filter(Boolean).join(" · "));
  setText("advice", status.advice);
  byId("advice").classList.toggle("reached", status.can_stop);
  setText("command", status.command);
  byId("labels-box").hidden = status.task === "regression";
  showCurve(status.curve);
  showCounts(status.labels);
}

/** Leave a text alone unless it has changed, so that a selection in it lasts. */
function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function showCurve(curve) {
  if (JSON.stringify(curve) === shownCurve) return;
  shownCurve = JSON.stringify(curve);
  if (curve === null) {
    byId("score").replaceChildren();
    byId("curve").replaceChildren();
    return;
  }
  const isShare = curve.metric !== "mae";
  const format = (score) => (isShare ? `${Math.round(100 * score)}%` : String(Number(score.toPrecision(3))));
  const [, score, low, high] = curve.points.at(-1);
  const interval = `95% interval: ${format(low)} to ${format(high)} · ${formatNumber(curve.scored_rows)} random rows`;
  byId("score").replaceChildren(
    `${curve.title} `,
    element("b", {}, format(score)),
    element("br"),
    element("span", { className: "note" }, interval),
  );
  byId("curve").replaceChildren(drawCurve(curve.points, format, isShare));
}

function showCounts(labels) {
  if (JSON.stringify(labels) === shownCounts) return;
  shownCounts = JSON.stringify(labels);
  const list = byId("counts");
  const focusedIndex = [...list.children].indexOf(document.activeElement.parentElement);
  const most = Math.max(1, ...labels.map(([, count]) => count));
  const items = labels.map(([name, count]) => {
    const properties = { type: "button", title: "Rename or remove", onclick: () => openRenaming(name, count) };
    const button = element("button", properties, isolated(name), element("span", {}, formatNumber(count)));
    button.style.setProperty("--share", `${(100 * count) / most}%`);
    return element("li", {}, button);
  });
  list.replaceChildren(...items);
  items[focusedIndex]?.firstChild.focus();
}

function openRenaming(name, count) {
  renaming = name;
  byId("rename-to").value = name;
  byId("rename-problem").textContent = "";
  byId("remove").hidden = count > 0;
  byId("rename").showModal();
  byId("rename-to").select();
}
