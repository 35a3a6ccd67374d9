"""Loading a model folder of the kind `in_context`."""

from textpare.cascade.recall import RecallEvidence
from textpare.cascade.scorer import LoadContext
from textpare.cascade.storage import load_cascade
from textpare.in_context.icl_cascade import ICLCascade
from textpare.in_context.llm_scorer import LLMScorer, load_prompter_after
from textpare.in_context.model import LLMOnlyModel
from textpare.in_context.older_formats import OLDER_ICL_FILE, describe_older_icl
from textpare.in_context.prompter_files import load_prompter
from textpare.runs.model_folder import CASCADE
from textpare.storage import read_json


def load(context: LoadContext) -> LLMOnlyModel | ICLCascade:
    folder = context.folder
    if (folder / CASCADE).is_file():
        description = read_json(folder / CASCADE)
    elif (folder / OLDER_ICL_FILE).is_file():
        description = describe_older_icl(folder)
    else:
        return LLMOnlyModel(prompter=load_prompter(context))

    cascade = load_cascade(description, context)
    last_scorer = cascade.scorers[-1]
    if isinstance(last_scorer, LLMScorer):
        prompter = last_scorer.prompter
    else:
        prompter = load_prompter_after(cascade.scorers, context, predicts=False)
    return ICLCascade(cascade=cascade, recall_evidence=RecallEvidence.load(folder), prompter=prompter)
