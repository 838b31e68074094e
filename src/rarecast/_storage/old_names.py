"""The private names in the first release's pickles, and the manifest's structs that they stand for.

No real module may take one of these names. This file is imported with the package, so it imports
nothing else until an old pickle asks for one.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

OLD_MODULES = {
    "rarecast._calibration.maps": "CalibrationMap",
    "rarecast._core.columns": "Column",
    "rarecast._core.findings": "Finding",
    "rarecast._core.labels": "Classes",
    "rarecast._evaluation.evidence": "Comparison Cost Estimate Evidence Pairs Segment",
    "rarecast._features.bins": "Bins",
    "rarecast._features.contrast": "Histograms",
    "rarecast._features.derived": "Derived",
    "rarecast._features.drift": "Profile Scores",
    "rarecast._features.schema": "Input Schema",
    "rarecast._learners.foreign": "ForeignBag ForeignEnsemble",
    "rarecast._metrics.scored": "Scored",
    "rarecast._scoring.ensemble": "Bag Ensemble",
    "rarecast._scoring.forest": "Forest",
    "rarecast._scoring.frozen": "FrozenModel",
    "rarecast._scoring.terms": "Curve Levels",
    "rarecast._thresholds.clustering": "Clustering",
    "rarecast._thresholds.decision": "Decision",
    "rarecast._training.trained": "Roles Trained",
}


class _OldModules(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in OLD_MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        manifest = import_module("rarecast._storage.manifest")
        for name in OLD_MODULES[module.__name__].split():
            setattr(module, name, getattr(manifest, name))


sys.meta_path.append(_OldModules())
