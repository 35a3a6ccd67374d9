// Giving a label: by its digit, its button, or a few letters of its name. Tags are toggled, and a score is typed.

import { act } from "./api.js";
import { byId, element, isolated, labelText } from "./dom.js";

const DIGITS = [..."1234567890"];
const MANY_LABELS = 20; // with more, the likeliest come first and have the digits
const NEW_LABEL = Symbol("the choice that adds the typed name");

export class Picker {
  #field = byId("typed");
  #task = "classification";
  #labels = [];
  #card = null;
  #tags = new Set();
  #tagsByCard = new Map(); // so that they are still on when a row comes back, as after an undo
  #choices = []; // the labels on show, and perhaps NEW_LABEL
  #active = -1; // the index of the choice that Enter takes
  #question = ""; // about an odd answer, which a second Enter gives
  usualScores = null; // the lowest and the highest that raise no question

  /** `give` is called with a class, a list of tags or a score. */
  constructor(give) {
    this.give = give;
    this.#field.addEventListener("input", () => this.#filter());
    byId("answer").addEventListener("submit", (event) => {
      event.preventDefault();
      this.enter();
    });
  }

  get isEmpty() {
    return this.#field.value === "";
  }

  setLabels(task, labels) {
    if (JSON.stringify([task, labels]) === JSON.stringify([this.#task, this.#labels])) return;
    this.#task = task;
    this.#labels = labels;
    this.#tags = new Set([...this.#tags].filter((tag) => labels.includes(tag)));
    this.#filter();
  }

  setCard(card) {
    if (this.#card) this.#tagsByCard.set(this.#card.key + this.#card.version, this.#tags);
    this.#card = card;
    const tags = this.#tagsByCard.get(card.key + card.version) ?? (Array.isArray(this.#proposal) ? this.#proposal : []);
    this.#tags = new Set([...tags].filter((tag) => this.#labels.includes(tag)));
    this.clear();
    byId("choices").scrollTop = 0;
  }

  clear() {
    this.#field.value = "";
    this.#filter();
  }

  focus() {
    this.#field.focus({ preventScroll: true });
  }

  /** On a phone, the focus would open the keyboard over the labels. */
  focusUnlessTouched() {
    if (!matchMedia("(pointer: coarse)").matches) this.focus();
  }

  /** Take the label that has this key, and return whether one has. */
  press(key) {
    const label = this.#labels.find((name) => this.#keyOf(name) === key);
    if (label !== undefined) this.#take(label);
    return label !== undefined;
  }

  move(step) {
    const count = this.#choices.length;
    if (count === 0) return;
    this.#active = (Math.max(this.#active, step < 0 ? 0 : -1) + step + count) % count;
    this.#draw();
    byId("choices").children[this.#active].scrollIntoView({ block: "nearest" });
  }

  enter() {
    const typed = this.#field.value.trim();
    if (this.#task === "regression") {
      const score = typed || this.#proposal;
      const [low, high] = this.usualScores ?? [-Infinity, Infinity];
      const number = Number(typed.replace(",", "."));
      const question = typed && (number < low || number > high) ? `${typed} is far from your other scores.` : "";
      if (score !== undefined) this.#giveOrAsk(score, question);
    } else if (this.#active >= 0) {
      this.#take(this.#choices[this.#active]);
    } else if (typed) {
      this.move(1); // onto NEW_LABEL, which takes a second Enter, so that a slip of the finger adds nothing
    } else if (this.#task === "multi_label") {
      this.#giveOrAsk([...this.#tags], this.#tags.size ? "" : "No tag is on.");
    } else if (this.#proposal !== undefined) {
      this.give(this.#proposal);
    }
  }

  /** Clear what is typed or else the tags, and return whether there was anything to clear. */
  escape() {
    const hadSomething = !this.isEmpty || this.#tags.size > 0;
    if (this.isEmpty) this.#tags.clear();
    this.clear();
    return hadSomething;
  }

  #giveOrAsk(label, question) {
    if (question && question !== this.#question) {
      this.#question = question;
      this.#draw();
    } else {
      this.give(label);
    }
  }

  /** What Enter gives if nothing is typed: the row's present label, or else the guess. */
  get #proposal() {
    return this.#card?.answer?.label ?? this.#card?.guess?.label;
  }

  /** A label that is a digit has that key. The first of the others have the digits that are left. */
  #keyOf(label) {
    if (DIGITS.includes(label)) return label;
    const freeDigits = DIGITS.filter((digit) => !this.#labels.includes(digit));
    const inOrder = this.#labels.length > MANY_LABELS ? this.#choices : this.#labels;
    return freeDigits[inOrder.filter((name) => !DIGITS.includes(name)).indexOf(label)];
  }

  async #take(choice) {
    if (choice === NEW_LABEL) {
      const card = this.#card;
      const reply = await act("add_label", { name: this.#field.value });
      if (reply.ok && card === this.#card) this.#take(reply.status.labels.at(-1)[0]);
    } else if (this.#task === "multi_label") {
      if (!this.#tags.delete(choice)) this.#tags.add(choice);
      this.clear();
      this.focusUnlessTouched();
    } else {
      this.give(choice);
    }
  }

  #filter() {
    this.#question = "";
    const typed = searchable(this.#field.value);
    const matches = this.#labels.filter((label) => typed.split(" ").every((term) => searchable(label).includes(term)));
    const ranking = this.#card?.guess?.ranking ?? [];
    const likelihoodRank = (label) => (ranking.includes(label) ? ranking.indexOf(label) : ranking.length);
    if (typed || this.#labels.length > MANY_LABELS) {
      matches.sort((a, b) => closeness(a, typed) - closeness(b, typed) || likelihoodRank(a) - likelihoodRank(b));
    }
    const isNew = typed && this.#task !== "regression" && !matches.some((label) => searchable(label) === typed);
    this.#choices = isNew ? [...matches, NEW_LABEL] : matches;
    this.#active = typed && matches.length ? 0 : -1;
    this.#draw();
  }

  #draw() {
    const list = byId("choices");
    list.className = this.#labels.length > MANY_LABELS ? "many" : "";
    list.replaceChildren(...this.#choices.map((choice, index) => this.#button(choice, index)));

    const [placeholder, hint] = this.#help();
    this.#field.placeholder = this.#field.ariaLabel = placeholder;
    byId("typed-hint").textContent = this.#question ? `${this.#question} Enter again saves that.` : hint;
    byId("typed-hint").classList.toggle("question", Boolean(this.#question));
    const hasAnswer = this.#task === "multi_label" || this.#proposal !== undefined || this.#active >= 0;
    byId("submit").disabled = this.isEmpty && !hasAnswer;
  }

  #button(choice, index) {
    const button = element("button", { type: "button", onclick: () => this.#take(choice) });
    button.classList.toggle("active", index === this.#active);
    if (choice === NEW_LABEL) {
      button.append("Add the label “", isolated(this.#field.value.trim()), "”");
      return button;
    }
    const key = this.isEmpty && this.#keyOf(choice);
    if (key) button.append(element("kbd", {}, key));
    button.append(isolated(choice));
    button.classList.toggle("guessed", choice === this.#proposal);
    if (this.#task === "multi_label") button.ariaPressed = String(this.#tags.has(choice));
    if (this.#labels.length > MANY_LABELS) button.tabIndex = -1; // the arrows reach it, and Tab must get past them all
    return button;
  }

  /** Return the field's placeholder, and a line on what Enter does. */
  #help() {
    const proposal = this.#proposal === undefined ? "" : labelText(this.#proposal);
    if (this.#task === "regression") {
      return ["Type a score", this.isEmpty && proposal ? `Enter gives ${proposal}.` : ""];
    }
    const placeholder = this.#labels.length ? "Type a label, old or new" : "Type the name of a first label";
    const choice = this.#choices[this.#active];
    const moves = this.#choices.includes(NEW_LABEL) ? "↓ moves on, and ↑ to adding a new label." : "↓ and ↑ move.";
    if (choice === NEW_LABEL) return [placeholder, "Enter adds this label."];
    if (choice !== undefined) return [placeholder, `Enter takes ${choice}. ${moves}`];
    if (!this.isEmpty) return [placeholder, "No label matches. Enter twice adds it, and Esc clears."];
    if (this.#task === "multi_label") return [placeholder, `Enter saves: ${labelText([...this.#tags])}. Esc clears.`];
    return [placeholder, proposal ? `Enter gives ${proposal}.` : ""];
  }
}

/** Return a name in lower case, with spaces for the signs between its words. */
function searchable(name) {
  const words = name.normalize("NFC").toLowerCase().replace(/[\s_./-]+/g, " ").trim();
  return words || name.trim();
}

/** Return 0 if the label is what was typed, 1 if its words begin so, and 2 if it only has the letters. */
function closeness(label, typed) {
  const name = searchable(label);
  if (name === typed) return 0;
  return typed.split(" ").every((term) => ` ${name}`.includes(` ${term}`)) ? 1 : 2;
}
