"""From a pile of unlabelled texts to labelled rows: choosing the rows, keeping the answers, and who gives them.

`Learner` turns the labels so far into a `Plan`: the rows to label next, guesses, and the score. `suggest` asks it once.
The labelling page and the LLM ask it again and again, and keep their answers in a `LabelFile`.
"""

__all__: list[str] = []
