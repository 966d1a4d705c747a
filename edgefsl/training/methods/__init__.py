"""The few-shot methods by name. Each has its own file and implements `Method`."""

from edgefsl.training.methods.baseline import Baseline
from edgefsl.training.methods.baseline_plus import BaselinePlus
from edgefsl.training.methods.dynamic import Dynamic
from edgefsl.training.methods.imprint import Imprint
from edgefsl.training.methods.maml import MAML
from edgefsl.training.methods.matching import MatchingNet
from edgefsl.training.methods.method import Method
from edgefsl.training.methods.proto import ProtoNet
from edgefsl.training.methods.relation import RelationNet

METHODS: dict[str, type[Method]] = {
    "dynamic": Dynamic,
    "imprint": Imprint,
    "baseline": Baseline,
    "baseline++": BaselinePlus,
    "matching": MatchingNet,
    "proto": ProtoNet,
    "relation": RelationNet,
    "maml": MAML,
}
