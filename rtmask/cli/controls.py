"""What the keys of the live screen do. Every change glides, in the engine or the limiter."""

import queue
import threading

from rtmask.estimators import NAMES
from rtmask.estimators.model_file import shipped_model
from rtmask.live.relay import Relay

VOLUME_STEP_DB = 2
ATTENUATION_STEP_DB = 2
MOST_ATTENUATION_DB = 60


class Controls:
    def __init__(self, relay: Relay, notices: "queue.SimpleQueue[str]") -> None:
        self._relay, self._engine, self._notices = relay, relay.engine, notices
        self._first_model = relay.engine.model
        self._attenuation_db = relay.engine.options.max_attenuation  # None follows the estimator's default.
        self._loader: threading.Thread | None = None
        self.estimator = self._first_model.estimator.name  # The one in use, or on its way.
        self.bypassed = False

    @property
    def attenuation_db(self) -> float:
        default = self._engine.model.max_attenuation_db
        return default if self._attenuation_db is None else self._attenuation_db

    @property
    def loading(self) -> bool:
        return self._loader is not None and self._loader.is_alive()

    def press(self, key: str) -> None:
        match key:
            case "b" | " ":
                self.bypassed = not self.bypassed
            case "up" | "+" | "=" | "down" | "-":
                self._relay.set_gain(
                    self._relay.gain_db + (-VOLUME_STEP_DB if key in ("down", "-") else VOLUME_STEP_DB)
                )
            case "right" | "]" | "left" | "[":
                step = -ATTENUATION_STEP_DB if key in ("left", "[") else ATTENUATION_STEP_DB
                self._attenuation_db = max(0, min(self.attenuation_db + step, MOST_ATTENUATION_DB))
            case "s":
                self._engine.set_binary(not self._engine.binary)
            case "m":
                self._relay.limiter["muted"] = not self._relay.limiter["muted"]
            case "e" if not self.loading:
                self.estimator = NAMES[(NAMES.index(self.estimator) + 1) % len(NAMES)]
                self._loader = threading.Thread(target=self._switch_estimator)
                self._loader.start()
        self._apply_attenuation()

    def _apply_attenuation(self) -> None:
        self._engine.set_max_attenuation(0 if self.bypassed else self.attenuation_db)

    def _switch_estimator(self) -> None:
        """On its own thread, since `use` compiles an estimator that is new to this computer.

        The program waits for it before it exits, because the compiler crashes if it is cut off.
        """
        try:
            if self.estimator == self._first_model.estimator.name:
                self._engine.use(self._first_model, self._engine.options.threshold)
            else:
                self._engine.use(shipped_model(self.estimator))
        except (ValueError, OSError) as error:
            self._notices.put(f"Cannot switch to {self.estimator}: {error}")
        self._apply_attenuation()
