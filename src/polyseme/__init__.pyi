from . import analysis as analysis
from . import classify as classify
from . import nn as nn
from . import pipelines as pipelines
from . import pretrain as pretrain
from . import tasks as tasks
from .checkpoint import convert as convert
from .data.outputs.reading import read_vectors as read_vectors
from .embedder import Embedder as Embedder
from .embedder import load as load
from .errors import ClusterError as ClusterError
from .errors import DataError as DataError
from .errors import ModelError as ModelError
from .errors import OutputError as OutputError
from .errors import PolysemeError as PolysemeError
from .errors import PolysemeWarning as PolysemeWarning
from .errors import TrainingError as TrainingError
from .errors import UsageError as UsageError
from .text import Token as Token

__version__: str
