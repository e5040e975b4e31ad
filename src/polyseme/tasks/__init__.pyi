from .exporting import export as export
from .model import TaskModel as TaskModel
from .model import load as load
from .training.run import train as train
