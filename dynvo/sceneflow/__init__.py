"""RAFT-3D and its layers."""

from dynvo.sceneflow.custom import SceneFlowModel
from dynvo.sceneflow.estimator import Motion, SceneFlow

__all__ = ["Motion", "SceneFlow", "SceneFlowModel"]
