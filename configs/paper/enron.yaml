# textpare fit --config paper/enron
# Enron spam from the Hugging Face hub, with the paper's best recipe for it.
extends: paper/minimization
data:
  init_args:
    train: SetFit/enron_spam
    recipe: first+last+tfidf:10
