"""What every recipe is built from: choices, sizes, values, drafts, and the faults that suit any operator."""

from .choices import OPSETS, Aspect, Choices, Swarm, swarms
from .delivery import deliver, second_runs
from .draft import Change, Draft, Fault, Recipe, Step, draw_dtype, has_attribute
from .faults import MIXED_TYPES, UNIVERSAL_FAULTS, extremes, nudge
from .values import Data, cast, integers, sample, special_values, sprinkle, uniform, vector
from .windows import Axis, Window
