"""`LabelSpace` and its three kinds, in one place to import them from."""

from textpare.in_context.labels.base import Label as Label
from textpare.in_context.labels.base import LabelSpace as LabelSpace
from textpare.in_context.labels.base import Partition as Partition
from textpare.in_context.labels.base import format_label as format_label
from textpare.in_context.labels.classes import Classes as Classes
from textpare.in_context.labels.interval import Interval as Interval
from textpare.in_context.labels.texts import Texts as Texts
