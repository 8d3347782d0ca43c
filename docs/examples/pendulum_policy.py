"""The scripted swing-up that pendulum.mp4 shows."""

import numpy as np


def swing_up(observation: np.ndarray) -> np.ndarray:
    cos, sin, speed = observation
    if cos > 0.85:  # Near the top: balance.
        torque = -10 * np.arctan2(sin, cos) - 2 * speed
    else:  # Pump in the energy that is missing.
        torque = (15 - speed**2 / 2 - 15 * cos) * np.sign(speed or 1)
    return np.clip([torque], -2, 2).astype(np.float32)
