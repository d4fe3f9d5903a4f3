"""What the network is taught. This course keeps every voice; `training.nearest` has another."""

from collections.abc import Iterator

from rtmask.estimators.interface import Model
from rtmask.lab.training.net.batches import Batch, batches
from rtmask.lab.training.net.convert import to_model, to_network
from rtmask.lab.training.net.network import Network
from rtmask.lab.training.net.session import VOICE_WEIGHT, WEIGHTS, Session
from rtmask.lab.training.scenes import Scenes


class Course:
    scenes: type[Scenes] = Scenes
    frame_weights: tuple[float, ...] = (VOICE_WEIGHT,)
    sound_weights = WEIGHTS

    def to_network(self, model: Model) -> Network:
        return to_network(model)

    def to_model(self, network: Network, whole_band: bool = True) -> Model:
        return to_model(network, whole_band)

    def batches(
        self, scenes: Scenes, whole_band: Scenes | None, seed: int, session: Session
    ) -> Iterator[Batch]:
        return batches(scenes, whole_band, seed, session.clips)
