from .evaluation.exploitability import Exploitability as Exploitability
from .evaluation.exploitability import exploitability as exploitability
from .evaluation.matches import Result as Result
from .evaluation.matches import Score as Score
from .evaluation.matches import evaluate as evaluate
from .policies.loading import load as load
from .search.beliefs import sample_worlds as sample_worlds
from .solver import solve as solve
