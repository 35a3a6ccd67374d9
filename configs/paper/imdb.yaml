# textpare fit --config paper/imdb
# IMDB reviews from the Hugging Face hub, with the paper's best recipe for it.
extends: paper/minimization
data:
  init_args:
    train: stanfordnlp/imdb
    recipe: first+last+adjectives:10+adverbs:5
