"""Token ids for a local LLM: those of a text, and the special tokens that go around a prompt and after an answer."""

from functools import cached_property
from typing import Any, NamedTuple

from textpare.errors import require

Ids = tuple[int, ...]

PLACEHOLDER = "TEXTPARE-SLOT"  # stands for a message, to see what a chat template writes around it


class Frame(NamedTuple):
    """The tokens that a model expects around a prompt, and those with which it ends an answer."""

    before_prompt: Ids
    after_prompt: Ids
    after_answer: Ids


class SafeTokenizer:
    """Wraps a Hugging Face tokenizer so that only a template's markup, never a user's text, becomes special tokens."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def text_ids(self, text: str) -> Ids:
        """Tokenize a text in which any special token is spelled out as ordinary text."""
        ids = self._tokenize(text, split_special_tokens=True)
        # A sentencepiece vocabulary has the special tokens as ordinary pieces too, which only a space breaks up.
        special_ids = sorted(set(ids) & self._special_ids)
        for token in self._tokenizer.convert_ids_to_tokens(special_ids):
            if token in text and len(token) > 1:
                return self.text_ids(break_up(token, text))
        return ids

    def markup_ids(self, markup: str) -> Ids:
        """Tokenize a piece of a chat template, whose special tokens are meant as such."""
        return self._tokenize(markup, split_special_tokens=False)

    def end_of_turn(self, markup_after_answer: str) -> Ids:
        """Return the one token that ends an answer: the first of the template's markup after it, or else EOS."""
        return self.markup_ids(markup_after_answer)[:1] or (self._tokenizer.eos_token_id,)

    def chat_frame(self, model_name: str) -> Frame:
        """Return the frame that the chat template gives a user's message and its answer, with thinking turned off."""
        user_turn = {"role": "user", "content": PLACEHOLDER}
        assistant_turn = {"role": "assistant", "content": PLACEHOLDER}
        options = {"tokenize": False, "enable_thinking": False}

        prompt = self._tokenizer.apply_chat_template([user_turn], add_generation_prompt=True, **options)
        require(PLACEHOLDER in prompt, f"The chat template of {model_name} takes no plain text. Name a text model.")
        before_prompt, after_prompt = prompt.split(PLACEHOLDER, 1)
        if after_prompt.rstrip().endswith("<think>"):  # this template's thinking cannot be turned off, so close it
            after_prompt += "\n</think>\n\n"

        conversation = self._tokenizer.apply_chat_template([user_turn, assistant_turn], **options)
        after_answer = conversation.rpartition(PLACEHOLDER)[2].strip(" ")
        return Frame(self.markup_ids(before_prompt), self.markup_ids(after_prompt), self.end_of_turn(after_answer))

    def plain_frame(self, is_encoder_decoder: bool) -> Frame:
        """Return the frame without a chat template: the special tokens that the tokenizer adds to any text."""
        sample = self._tokenizer("a", return_special_tokens_mask=True)
        ids = tuple(sample["input_ids"])
        text_indices = [index for index, is_special in enumerate(sample["special_tokens_mask"]) if not is_special]
        before_text = ids[: text_indices[0]]
        after_text = ids[text_indices[-1] + 1 :]
        eos = (self._tokenizer.eos_token_id,)
        if is_encoder_decoder:
            return Frame(before_text, after_text, eos)

        # A causal model continues the prompt, so nothing may close it. The answer ends with its line.
        newline = self.text_ids("a\n")[len(self.text_ids("a")) :]
        return Frame(before_text, (), newline or eos)

    def _tokenize(self, text: str, *, split_special_tokens: bool) -> Ids:
        encoded = self._tokenizer(
            text, add_special_tokens=False, split_special_tokens=split_special_tokens, verbose=False
        )
        return tuple(encoded["input_ids"])

    @cached_property
    def _special_ids(self) -> set[int]:
        return set(self._tokenizer.all_special_ids) - {self._tokenizer.unk_token_id}


def break_up(token: str, text: str) -> str:
    """Put a space after the token's first character wherever it occurs in the text, so that it is no longer a token."""
    return text.replace(token, f"{token[0]} {token[1:]}")
