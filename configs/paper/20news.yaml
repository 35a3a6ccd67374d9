# textpare fit --config paper/20news
# 20 Newsgroups from the Hugging Face hub, with the paper's best recipe for it.
extends: paper/minimization
data:
  init_args:
    train: SetFit/20_newsgroups
    recipe: first+proper_nouns:10+nouns:10
