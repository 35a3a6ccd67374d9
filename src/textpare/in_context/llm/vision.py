"""A vision-language model in this process."""

import copy
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor
from transformers.modeling_outputs import BaseModelOutputWithPooling

from textpare.data.formats.images import open_image
from textpare.data.streaming import chunks
from textpare.errors import require
from textpare.in_context.llm.backend import IMAGE, OnReply, Reply, Request
from textpare.in_context.llm.local import SLOT, LocalLLM, likeliest
from textpare.in_context.llm.scoring import Encoded, Ids
from textpare.networks.device import (
    placed,
    within_memory,
)
from textpare.networks.encoder import pad
from textpare.networks.pretrained import from_pretrained, position_limit

# These encode each image apart from the others and from the text, so its features can be kept.
_SEPARABLE = ("idefics3", "smolvlm")
_IMAGES_KEPT = 1024


class VisionLLM(LocalLLM):
    """One prompt at a time. An image is not cut into tiles, which would cost SmolVLM 17 times as much."""

    @cached_property
    def _config(self) -> Any:
        config = from_pretrained(AutoConfig, self.name)
        require(
            hasattr(config, "vision_config") and not config.is_encoder_decoder,
            f"The rows are images, and {self.name} is no vision-language chat model. Name one with --data.llm.",
        )
        return config

    @cached_property
    def processor(self) -> Any:
        separable = self._config.model_type in _SEPARABLE
        processor = from_pretrained(AutoProcessor, self.name)
        require(processor.chat_template, f"{self.name} has no chat template. Name an instruction-tuned model.")
        if separable:
            processor.image_processor.do_image_splitting = False
            processor.image_processor.size = processor.image_processor.max_image_size
        return processor

    @cached_property
    def tokenizer(self) -> Any:
        return self.processor.tokenizer

    @cached_property
    def model(self) -> Any:
        return placed(
            from_pretrained(AutoModelForImageTextToText, self.name, dtype=self._dtype), self.name, self._accelerator
        )

    def count(self, text: str) -> int:
        return super().count(text.replace(IMAGE, "")) + text.count(IMAGE) * getattr(
            self.processor, "image_seq_len", 256
        )

    def room(self, request: Request) -> int:
        limits = (position_limit(self._config.get_text_config(), self.tokenizer), self.context_tokens)
        used = self._processed(request)["input_ids"].shape[1] + self._reply_tokens(request)
        return int(min(filter(None, limits), default=used) - used)

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request], on_reply: OnReply) -> None:
        for place, request in enumerate(requests):
            with within_memory(
                f"{self.name} ran out of memory on one prompt. Use fewer --data.shots, or a smaller LLM."
            ):
                reply = self._reply_to(request)
            on_reply(place, reply)

    def _reply_to(self, request: Request) -> Reply:
        inputs = self._inputs(request)
        if self._writes(request):
            return self._generate(inputs, self._reply_tokens(request), request.writes, request.draw)[0]
        item = Encoded(tuple(inputs["input_ids"][0].tolist()), 1, self._answers(request, self._turn[0]))
        return likeliest(request, item, self._continue(inputs, item.answers))

    def _continue(self, inputs: dict[str, Any], answers: Sequence[Ids]) -> list[float]:
        """Each whole answer's log-probability, after one pass over the prompt."""
        read, scores = self.model(**inputs, use_cache=True, logits_to_keep=1), []
        for batch in chunks(answers, self.batch_size):
            cache = copy.deepcopy(read.cache)
            cache.batch_repeat_interleave(len(batch))
            ids = pad([answer[:-1] for answer in batch], 0, device=self.model.device)["input_ids"]
            logits = torch.cat(
                [read.logits.expand(len(batch), 1, -1), self.model(input_ids=ids, cache=cache).logits], 1
            )
            logs = logits.float().log_softmax(-1)
            scores += [logs[row, range(len(answer)), answer].sum().item() for row, answer in enumerate(batch)]
        return scores

    @cached_property
    def _processed(self) -> Any:
        """A batch's prompts are measured and then answered, and their images are processed once for both."""
        return lru_cache(self.batch_size)(self._process)

    def _process(self, request: Request) -> Any:
        content: list[dict[str, str]] = []
        for piece in request.prompt.split(IMAGE):
            for token in self.tokenizer.get_added_vocab():  # in a label, "<image>" is text
                piece = piece.replace(token, f"{token[0]} {token[1:]}") if token.startswith(("<", "[")) else piece
            content += [{"type": "image"}, {"type": "text", "text": piece}]
        text = self.processor.apply_chat_template(
            [{"role": "user", "content": content[1:]}], add_generation_prompt=True
        )
        images = [[open_image(image) for image in request.images]] if request.images else None
        starts = bool(self.tokenizer.bos_token) and text.startswith(self.tokenizer.bos_token)
        return self.processor(text=[text], images=images, add_special_tokens=not starts, return_tensors="pt")

    def _inputs(self, request: Request) -> dict[str, Any]:
        inputs = dict(self._processed(request).to(self.model.device, self._dtype))
        if self._config.model_type not in _SEPARABLE or not request.images:
            return inputs
        features = BaseModelOutputWithPooling(pooler_output=list(map(self._features, request.images)))  # type: ignore[arg-type]
        kept = {name: value for name, value in inputs.items() if not name.startswith("pixel_")}
        return kept | {"mm_encoder_outputs": {"image": features}}

    @cached_property
    def _features(self) -> Any:
        def features(image: bytes) -> torch.Tensor:
            pixels = self.processor.image_processor([[open_image(image)]], return_tensors="pt").to(self.model.device)
            encode = self.model.base_model.get_image_features
            return encode(pixels["pixel_values"], pixels.get("pixel_attention_mask"), return_dict=True).pooler_output[0]

        return lru_cache(_IMAGES_KEPT)(features)

    @cached_property
    def _turn(self) -> tuple[str, str]:
        """What the template puts before an answer, beyond the prompt, and after it."""
        turns = [{"role": role, "content": [{"type": "text", "text": SLOT}]} for role in ("user", "assistant")]
        prompt = self.processor.apply_chat_template(turns[:1], add_generation_prompt=True)
        before, _, after = self.processor.apply_chat_template(turns).rpartition(SLOT)
        return before[len(prompt) :] if before.startswith(prompt) else "", after.strip(" ")

    @cached_property
    def _frame(self) -> tuple[Ids, Ids, Ids]:
        return (), (), self._ids(self._turn[1], markup=True)[:1] or (self.tokenizer.eos_token_id,)
