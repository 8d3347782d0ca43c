"""What the shells of gymnasium's and Stable-Baselines3's vector envs have in common."""

from collections.abc import Callable, Iterable
from typing import Any

from rewardwrap.engine.engine import Engine
from rewardwrap.rewards import RewardLike, sharing
from rewardwrap.vector.stand_ins import StandIns
from rewardwrap.wrappers.base import Info
from rewardwrap.wrappers.capture import Moment

Moments = list[tuple[int, Moment]]


class Batch:
    """One engine for the rows of a vector env.

    Attributes:
        stand_ins: Where moments come from if the envs themselves do not report them.
    """

    def __init__(
        self, reward: RewardLike, rows: int, share: str | None, payment: dict[str, Any]
    ) -> None:
        self.engine = Engine(sharing.acquire(self, reward, share), rows, **payment)
        self.stand_ins: StandIns | None = None

    def prepare(self, call_each: Callable[..., Iterable[Moment]]) -> None:
        """Call before each reset and step. `call_each` calls a method of every env by name."""
        watch = self.stand_ins and self.stand_ins.watch
        self.engine.prepare(watch or (lambda names: call_each("watch_rewards", names)))

    def settle(self, moments: Moments, env_rewards: Any = ()) -> dict[int, tuple[float, Info]]:
        """Pays the rows that stepped, and then starts the episodes of those that were reset.

        The moments say which happened, so every kind of autoreset is the same here.
        """
        stepped = {row: moment for row, moment in moments if moment.step > 0}
        paid = self.engine.step(stepped, {row: env_rewards[row] for row in stepped})
        for row, moment in moments:
            if moment.step == 0:
                self.engine.begin(row, moment)
        return paid

    def close(self) -> None:
        self.engine.close()
        sharing.release(self)


def refuse_changed_space(kind: str, wrapper: Any) -> None:
    raise ValueError(
        f"These options change the {kind} space, which {type(wrapper).__name__} has already "
        "taken over. Call rw.wrap first, and put that wrapper around the result."
    )
