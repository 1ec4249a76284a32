"""Names the kernels of a program from XLA's text of it, as it stands after every rewrite."""

import re

_COMPUTATION = re.compile(r"^(?:ENTRY )?(%\S+) .*\{\n((?:  .*\n)*)", re.MULTILINE)
_INSTRUCTION = re.compile(
    r" = \(?(\w+)\[.*? (convolution|dot|reduce-window|select-and-scatter|scatter|pad|custom-call)\(.*"
)
_LIBRARY_FUSION = re.compile(r'calls=(%[^\s,]+).*"kind":"__(\w+?)_fusion"')
_TARGET = re.compile(r'custom_call_target="([^"]+)"')
_FEATURES = ("lhs_dilate", "rhs_dilate", "feature_group_count", "batch_group_count")
_TYPES = {"f": "float", "bf": "bfloat", "s": "int", "u": "uint"}


def paths_of(text: str) -> list[str]:
    libraries = dict(_LIBRARY_FUSION.findall(text))
    paths = []
    for name, body in _COMPUTATION.findall(text):
        for found in _INSTRUCTION.finditer(body):
            line, dtype, opcode = found[0], found[1], found[2]
            target = _TARGET.search(line)
            words = [libraries.get(name, "xla"), target[1] if target else opcode]
            if opcode == "convolution":
                labels = line.partition("dim_labels=")[2].partition("_")[0]
                words.append(f"{len(labels) - 2}d")
            words += [feature for feature in _FEATURES if f"{feature}=" in line]
            family, bits = re.findall(r"(\D*)(.*)", dtype)[0]
            is_plain = family in _TYPES and bits in ("8", "16", "32", "64")
            paths.append(" ".join([*words, _TYPES[family] + bits if is_plain else "other types"]))
    return list(dict.fromkeys(paths))
