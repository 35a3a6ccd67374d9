# textpare fit --config paper/sicl_free_2m --data.train rows.csv
# Table 7's cheap training-free SICL: two demonstrations, and both questions in one prompt.
extends: paper/sicl_free
data:
  init_args:
    shots: 2
    one_prompt: true
