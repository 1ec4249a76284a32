"""What every recipe is built from: choices, sizes, values, drafts, and the faults that suit any operator."""

from .choices import OPSETS, Aspect, Choices, NoChoice, Swarm, swarms
from .delivery import deliver, second_runs
from .draft import Change, Draft, Fault, Recipe, Step, draw_dtype, float32_unless, has_attribute, rarely_other_dtype
from .faults import MIXED_TYPES, UNIVERSAL_FAULTS, extremes, nudge
from .values import Data, cast, integers, sample, special_values, sprinkle, uniform, vector
from .windows import Axis, Window
