# textpare compare --grid grids/sicl_figure6 --data.train rows.csv
# SICL's Figure 6: the number of demonstrations.
config: paper/sicl_driven
grid:
  data.shots: [2, 4, 6, 8, 10]
