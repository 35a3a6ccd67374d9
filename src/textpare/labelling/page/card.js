// Showing a row: why it was chosen, its texts and columns, and the model's guess with the words behind it.

import { byId, element, isolated, labelText } from "./dom.js";

const LONG_TEXT_CHARACTERS = 500;
const ORIGINS = {
  random: ["Random", "It is for measuring the score."],
  diverse: ["Diverse", "It is for covering more of the pile."],
  unsure: ["Unsure", "The model is unsure of this row, and of many like it."],
  likely: ["Likely", "It looks like the rows that you are searching for."],
};

export function showCard(card) {
  const [title, note] = origin(card);
  byId("origin").textContent = title;
  byId("origin-note").textContent = note;

  const words = card.guess?.words ?? {};
  const paragraphs = card.texts.map((text) => {
    const className = text.length > LONG_TEXT_CHARACTERS ? "long" : "";
    return element("p", { dir: "auto", className }, ...withMarks(text.trim(), words));
  });
  byId("texts").replaceChildren(...paragraphs);
  byId("cells").replaceChildren(
    ...card.columns.map(([name, value]) =>
      element("div", {}, element("dt", {}, isolated(name)), element("dd", {}, isolated(value))),
    ),
  );
  byId("row").scrollTop = 0;
  byId("guess").replaceChildren(...guessLines(card));
}

function origin(card) {
  if (card.answer?.by === "llm") return ["Model-labelled", "Confirm the LLM's label, or correct it."];
  if (card.answer) return ["Labelled", "Keep your label, or change it."];
  return ORIGINS[card.chosen_by];
}

function guessLines(card) {
  const headline = element("p");
  if (card.answer) {
    const title = card.answer.by === "llm" ? "The LLM's label: " : "Your label: ";
    headline.append(title, element("b", {}, isolated(labelText(card.answer.label))), card.guess ? " · " : "");
  }
  if (card.guess) {
    headline.append("The model's guess: ", element("b", {}, isolated(labelText(card.guess.label))));
  } else if (!card.answer) {
    const isRandom = card.chosen_by === "random";
    headline.className = "note";
    headline.append(isRandom ? "No guess is shown on a random row, so that it cannot sway the score." : "No guess.");
  }

  const isScore = typeof card.guess?.label === "number";
  const titles = isScore ? { for: "Higher", against: "Lower" } : { for: "For", against: "Against" };
  const reasons = element("p", { className: "note" });
  for (const [side, words] of Object.entries(card.guess?.words ?? {})) {
    if (words.length === 0) continue;
    reasons.append(element("span", { className: side }, `${titles[side]}: `, isolated(words.join(", ")), ". "));
  }
  return [headline, reasons];
}

/** Return the text as nodes, with the words that speak for the guess and against it marked. */
function withMarks(text, words) {
  const sideByWord = new Map();
  for (const [side, sideWords] of Object.entries(words)) {
    for (const word of sideWords) sideByWord.set(word.toLowerCase(), side);
  }
  return text.split(/([\p{L}\p{M}\p{N}_]+(?:'\p{L}+)?)/u).map((piece) => {
    const side = sideByWord.get(piece.toLowerCase());
    return side ? element("mark", { className: side }, piece) : piece;
  });
}
