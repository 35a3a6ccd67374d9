"""Scripts for an LLM that gives log-probabilities and has known biases."""

import math

from tests.tiny import topic_of


def with_logprobs(scores):
    total = math.log(sum(map(math.exp, scores.values())))
    tops = sorted(
        ({"token": name, "logprob": score - total} for name, score in scores.items()), key=lambda top: -top["logprob"]
    )
    return {"message": {"content": tops[0]["token"]}, "logprobs": {"content": [tops[0] | {"top_logprobs": tops}]}}


def biased(label_bias=0.0):
    """It knows each text's topic, likes `food`, and always takes the first lettered group."""

    def script(asked):
        if not asked.is_final:
            return with_logprobs({name: -3.0 * index for index, name in enumerate(asked.options)})
        return with_logprobs(
            {name: 2.0 * (name == topic_of(asked.text)) + label_bias * (name == "food") for name in asked.options}
        )

    return script
