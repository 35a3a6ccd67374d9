# textpare fit --config paper/bbc
# BBC News from the Hugging Face hub, with the paper's best recipe for it.
extends: paper/minimization
data:
  init_args:
    train: SetFit/bbc-news
    recipe: rake:20
