"""`planted.py` with the faults of graphs alone, for a short run that is not spent on the others."""

import faults_of_graphs
import planted

__version__ = planted.__version__

FAULTS = tuple(fault for fault in planted.FAULTS if hasattr(faults_of_graphs, fault.name))


def prepare(model):
    return planted.Planted(model, FAULTS)
