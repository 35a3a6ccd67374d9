# textpare compare --grid grids/backbones --data.train articles.csv --grid data.recipe=full,rake:20
# The paper's Table 4: its seven backbones, with five seeds. Give your best recipes as a second axis.
config: paper/minimization
grid:
  model.backbone:
    - google-bert/bert-base-uncased
    - distilbert/distilbert-base-uncased
    - FacebookAI/roberta-base
    - albert/albert-base-v2
    - xlnet/xlnet-base-cased
    - FacebookAI/xlm-roberta-base
    - google/electra-base-discriminator
seeds: [1, 2, 3, 4, 5]
