# textpare config sweep --output sweep.yaml && wandb sweep sweep.yaml
# A W&B sweep over recipes and learning rates, for `wandb agent`. Put your own file in place of the sample.
program: textpare
command: ["${program}", fit, --config, classifier, --data.train, "sample:bbc", "${args}"]
project: textpare
method: bayes
run_cap: 20
metric:
  name: val/macro_f1
  goal: maximize
parameters:
  data.recipe:
    values: [evidence, head, head+tail, "rake:20", "first+last+tfidf:10", "first+proper_nouns:10+nouns:10"]
  model.learning_rate:
    distribution: log_uniform_values
    min: 5.0e-5
    max: 5.0e-4
