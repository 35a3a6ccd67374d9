# textpare fit --config paper/agnews
# AG News from the Hugging Face hub, with the paper's best recipe for it.
extends: paper/minimization
data:
  init_args:
    train: fancyzhx/ag_news
    recipe: first+last
