# textpare compare --grid grids/sicl_table2 --data.train rows.csv
# SICL's Table 2: the greatest depth and width, one at a time.
config: paper/sicl_driven
grid:
  data.shots: [5, 10]
  data.width:
    - {data.width: 4, data.depth: 2}
    - {data.width: 2, data.depth: 3}
    - {data.width: 3, data.depth: 3}
    - {data.width: 4, data.depth: 3}
