# textpare compare --grid grids/recipes --data.train articles.csv
# The paper's appendix: its 35 recipes and full length, on BERT-base, with five seeds.
config: paper/minimization
grid:
  data.recipe: [full, paper]
seeds: [1, 2, 3, 4, 5]
