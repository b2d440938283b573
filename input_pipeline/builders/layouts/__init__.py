"""Each data set's tree, and how its files pair up. Only names are read here."""

from input_pipeline.builders.layouts import carvalho, casia, columbia, fantastic_reality, realistic_tampering

LAYOUTS = {
    "fantastic_reality": fantastic_reality.LAYOUT,
    "casia2": casia.LAYOUT_V2,
    "casia1": casia.LAYOUT_V1,
    "carvalho": carvalho.LAYOUT,
    "columbia": columbia.LAYOUT,
    "realistic_tampering": realistic_tampering.LAYOUT,
}
DATASETS = tuple(LAYOUTS)
