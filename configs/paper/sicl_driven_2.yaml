# textpare fit --config paper/sicl_driven_2 --data.train rows.csv
# Table 7's cheap training-driven SICL: two demonstrations.
extends: paper/sicl_driven
data:
  init_args:
    shots: 2
