"""Tiny real models with random weights, and made-up rows that they can learn."""

import csv
import json
import random
import string
from pathlib import Path

CLI = Path(__file__).parent.parent / "cli.py"
TOPICS = {
    "food": ["bread", "cheese", "soup", "salad", "butter"],
    "sport": ["goal", "match", "coach", "team", "score"],
    "tech": ["chip", "laptop", "server", "code", "robot"],
    "travel": ["train", "hotel", "beach", "flight", "ticket"],
}
FILLER = [
    "the",
    "and",
    "a",
    "of",
    "was",
    "we",
    "it",
    "very",
    "then",
    "with",
    "day",
    "new",
    "one",
    "some",
    "there",
    "good",
]
CHAT = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def topic_rows(count, labels=("food", "sport", "tech"), filler=12, seed=0):
    """Each text has three words of its topic among the filler. Any label names stand for the topics in turn."""
    chance = random.Random(seed)
    rows = []
    for number in range(count):
        index = number % len(labels)
        words = chance.choices(FILLER, k=filler) + chance.choices(list(TOPICS.values())[index % 4], k=3)
        chance.shuffle(words)
        rows.append({"text": " ".join(words) + ".", "label": labels[index]})
    return rows


def tag_rows(count, filler=8):
    """Each text has two words of each of its tags, of which it has from none to three."""
    chance = random.Random(0)
    rows = []
    for _ in range(count):
        tags = [topic for topic in list(TOPICS)[:3] if chance.random() < 0.4]
        words = chance.choices(FILLER, k=filler) + [word for tag in tags for word in chance.sample(TOPICS[tag], 2)]
        rows.append({"text": " ".join(chance.sample(words, len(words))), "label": tags})
    return rows


def score_rows(count):
    """From 1 to 5, by how many of a text's four telling words are about food and not sport."""
    chance = random.Random(0)
    rows = []
    for number in range(count):
        words = chance.choices(TOPICS["food"], k=number % 5) + chance.choices(TOPICS["sport"], k=4 - number % 5)
        rows.append({"text": " ".join(words + chance.choices(FILLER, k=6)), "label": 1 + number % 5})
    return rows


FEATURES = "price,plan,opened,paid"


def table_rows(count, seed=0):
    """A label takes both the text's topic and the price. The other columns are noise, and `plan` has gaps."""
    chance = random.Random(seed)
    rows = []
    for row in topic_rows(count, ("food", "sport"), filler=6, seed=seed):
        price = chance.choice([chance.randint(1, 40), chance.randint(1000, 4000)])
        columns = {
            "price": price,
            "plan": chance.choice(["free", "team", "school", None]),
            "opened": f"2024-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}",
            "paid": chance.random() < 0.5,
        }
        rows.append({"text": row["text"], **columns, "label": f"{'dear' if price > 500 else 'cheap'} {row['label']}"})
    return rows


def topic_of(text):
    return next(topic for topic, words in TOPICS.items() if any(word in text for word in words))


def write_csv(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return Path(path)


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_json(path):
    return json.loads(Path(path).read_text())


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").split("\n") if line]


def fit_flags(backbone, train):
    return [
        f"--model.backbone={backbone}",
        f"--data.train={train}",
        "--trainer.max_epochs=1",
        "--trainer.logger=false",
        "--trainer.precision=32-true",
    ]


def wordpiece():
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

    characters = string.ascii_lowercase + string.digits + string.punctuation + "我们喜欢足球比赛面包很好吃今天的了是"
    words = [*FILLER, *TOPICS, *(word for words in TOPICS.values() for word in words), "or"]
    pieces = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *characters, *(f"##{c}" for c in characters), *words])
    tokenizer = Tokenizer(models.WordPiece({piece: n for n, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


def byte_level():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    special = ["<pad>", "<|end|>", "<|start|>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=400, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator((f"Text: {row['text']}\nAnswer: {row['label']}" for row in topic_rows(50)), trainer)
    return tokenizer


def encoder(folder, kind="bert"):
    import torch
    from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast(tokenizer_object=wordpiece(), pad_token="[PAD]", unk_token="[UNK]")
    sizes = {
        "distilbert": {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 32},
        "xlnet": {"d_model": 16, "n_layer": 2, "n_head": 2, "d_inner": 32},
    }.get(
        kind,
        {
            "hidden_size": 16,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "intermediate_size": 32,
            "max_position_embeddings": 130,
        },
    )
    ids = (
        dict.fromkeys(("bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 2)
        if kind == "modernbert"
        else {}
    )
    torch.manual_seed(0)
    AutoModel.from_config(
        AutoConfig.for_model(kind, vocab_size=len(tokenizer), pad_token_id=0, **sizes, **ids)
    ).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def llm(folder, kind):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast(tokenizer_object=byte_level(), pad_token="<pad>", eos_token="<|end|>")
    tokenizer.chat_template = CHAT if kind == "llama" else None
    sizes = {
        "llama": {
            "hidden_size": 16,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "intermediate_size": 32,
            "initializer_range": 0.3,
        },
        "gpt2": {"n_embd": 16, "n_layer": 2, "n_head": 2, "initializer_range": 0.3},
        "t5": {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0},
        "bart": {
            "d_model": 16,
            "encoder_layers": 1,
            "decoder_layers": 1,
            "encoder_ffn_dim": 32,
            "decoder_ffn_dim": 32,
            "init_std": 0.3,
        },
    }[kind]
    config = AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), pad_token_id=0, bos_token_id=1, eos_token_id=1, **sizes
    )
    torch.manual_seed(0)
    (AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM).from_config(config).save_pretrained(
        folder
    )
    tokenizer.save_pretrained(folder)
    return folder


def image_encoder(folder):
    import torch
    from transformers import Dinov2Config, Dinov2Model
    from transformers.models.bit.image_processing_pil_bit import BitImageProcessorPil

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=16, patch_size=8)
    Dinov2Model(config).save_pretrained(folder)
    BitImageProcessorPil(size={"shortest_edge": 16}, crop_size={"height": 16, "width": 16}).save_pretrained(folder)
    return folder


def vision_llm(folder):
    import torch
    from transformers import (
        Idefics3Config,
        Idefics3ForConditionalGeneration,
        Idefics3Processor,
        PreTrainedTokenizerFast,
    )
    from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

    tokenizer = PreTrainedTokenizerFast(tokenizer_object=byte_level(), pad_token="<pad>", eos_token="<|end|>")
    content = "{% for part in m.content %}{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}"
    images = Idefics3ImageProcessorPil(size={"longest_edge": 32}, max_image_size={"longest_edge": 16})
    processor = Idefics3Processor(
        images, tokenizer, image_seq_len=4, chat_template=CHAT.replace("{{ m.content }}", content)
    )
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    sizes["initializer_range"] = 0.3
    config = Idefics3Config(
        text_config=sizes | {"model_type": "llama", "vocab_size": len(tokenizer), "pad_token_id": 0},
        vision_config=sizes | {"image_size": 16, "patch_size": 4},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=0,
    )
    torch.manual_seed(0)
    Idefics3ForConditionalGeneration(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def write_images(folder, count, colours=("red", "green", "blue", "yellow")):
    """A folder for each colour, of squares that differ in one pixel."""
    from PIL import Image

    for number in range(count):
        colour = colours[number % len(colours)]
        image = Image.new("RGB", (12, 12), colour)
        image.putpixel((0, 0), (number, 0, 0))
        Path(folder, colour).mkdir(parents=True, exist_ok=True)
        image.save(Path(folder, colour, f"{number}.png"))
    return Path(folder)


def shipped_method(run="run"):
    return next(
        key.split("/")[1]
        for key, value in read_json(f"{run}/metrics.json").items()
        if key.endswith("/shipped") and value
    )


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def pair_rows(count, filler=3):
    chance = random.Random(0)
    rows = []
    for number in range(count):
        first, second = chance.sample(sum(TOPICS.values(), []), 2)
        texts = [
            " ".join([word, *chance.choices(FILLER, k=filler)]) for word in (first, first if number % 2 else second)
        ]
        rows.append({"text": texts[0], "text_pair": texts[1], "label": "same" if number % 2 else "other"})
    return rows


def noise_rows(count, words):
    chance = random.Random(0)
    vocabulary = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(3000)]
    return [
        {"text": " ".join(chance.choices(vocabulary, k=words)), "label": "abcd"[index % 4]} for index in range(count)
    ]


def rare_rows(count, rare_share=0.1, seed=0):
    """Rows of `spam` among `ham`. Spam leans towards words of food, so that no model gets every row right."""
    chance = random.Random(seed)
    other_words = [word for topic in ("sport", "tech", "travel") for word in TOPICS[topic]]
    rows = []
    for number in range(count):
        is_rare = number % round(1 / rare_share) == 0
        food_share = 0.45 if is_rare else 0.15
        words = [chance.choice(TOPICS["food"] if chance.random() < food_share else other_words) for _ in range(8)]
        rows.append({"text": " ".join(words + chance.choices(FILLER, k=4)), "label": "spam" if is_rare else "ham"})
    return rows


FOUR_TOPICS = tuple(TOPICS)
TOPIC_ORDER_FLAG = "--data.order=[food, sport, tech, travel]"
TAG_ROWS = tag_rows(120)
TAG_NAMES = ["food", "sport", "tech"]
