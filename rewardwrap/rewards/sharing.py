"""Lets the open envs of one registered id share what their rewards learn."""

import weakref
from typing import NamedTuple

from rewardwrap.rewards import Reward, RewardLike, build
from rewardwrap.wrappers.base import plain


class _Lease(NamedTuple):
    key: tuple[str, str]
    rewards: list[Reward]


_leases: weakref.WeakKeyDictionary[object, _Lease] = weakref.WeakKeyDictionary()


def acquire(holder: object, reward: RewardLike, share: str | None) -> list[Reward]:
    """Builds `reward`, unless another holder has the same one under the name `share`."""
    if share is None:
        return build(reward)
    key = (share, repr(plain(reward)))
    shared = next((lease for lease in _leases.values() if lease.key == key), None)
    _leases[holder] = shared or _Lease(key, build(reward))
    return _leases[holder].rewards


def release(holder: object) -> None:
    _leases.pop(holder, None)
