"""Every number that shapes what `progress` pays, with its reason. The manual has the equations.

Saved state holds fitted models, not these numbers, so a change here changes what it pays.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Pixels:
    """The reward on pixels. Squared distances are scaled so that two typical frames are 1 apart."""

    side: int = 84  # Of a square with the frames' area. The grids below gain nothing from more.

    # The features. A grid is given as the side of a square with as many cells.
    brightness_grid: int = 24  # Coarse enough that nearby poses overlap.
    colour_grid: int = 12  # Video keeps colour at half the resolution.
    flow_grid: int = 42  # Where flow is measured: a step moves things by about a cell.
    motion_grid: int = 7  # Where it is averaged, so that it does not depend on the exact pose.
    blur: float = 0.7  # In cells. It smooths the passage from one cell to the next.
    faint_slope: float = 1.0  # A slope of fewer grey levels per cell is taken for noise.
    flow_saturation: float = 0.3  # In cells a step. It is low, as demos may have any frame rate.
    energy_saturation: float = 2.0  # The same for motion energy, which has no direction.
    energy_weight: float = 2.0  # Its largest value, which matches flow's range from -1 to 1.
    energy_noise: float = 8.0  # Squared slopes below this are a bare background.
    widest_embedding: int = 1024  # An encoder's longer ones are folded, to bound the state's size.

    # The examples that are taken from the demos.
    examples: int = 500  # From all demos together. A fit's time grows with the cube of this.
    strides: tuple[float, ...] = (0.5, 1, 2, 4, 8)  # The demo's frames that a step might last.
    jitter: float = 0.3  # Moves shorter than this part of a demo's whole reach are not progress.
    label_by_path: float = 0.9  # The rest of a label is by time, so that a pause adds little.
    pick_by_path: float = 0.4  # The rest of the sampling is by time, so that held poses count.
    examples_per_negative: int = 4  # Negatives are played backwards or held still.
    resting: float = 0.1  # Examples of resting at the end, for each other one.

    # The agent's past.
    past: int = 1000  # The frames that are kept, by reservoir sampling.
    recent: int = (
        300  # Of those, the ones that follow the present, so an exploit soon stops paying.
    )
    recent_life: int = 1500  # The mean life of a recent frame, in steps.
    first_fit: int = 16  # Refits begin after this many frames, and their intervals double.
    fit_interval: int = 250  # They then stay here, where fitting costs about as much as a step.
    fit_slowing: int = 50  # Later, a refit waits for one new frame in this many.
    offset_pairs: int = 15  # Matching frames of agent and demos, whose difference is taken off.
    same_pose: float = 0.2  # Frames within this squared distance count once among those pairs.

    # The regressions. Each pair is for the sharp one, and then the smooth one.
    motion_to_a_goal: float = 0.15  # Motion's part of a squared distance. A goal is mostly a pose.
    motion_in_a_cycle: float = 0.35  # A gait is told from standing by its motion.
    ridges: tuple[float, float] = (0.1, 10.0)  # One follows single frames, and one their crowd.
    bends: tuple[float, float] = (0.7, 1.2)  # One lifts first steps, and one favours the goal.
    shares: tuple[float, float] = (1.0, 0.8)  # The most that each can pay by itself.
    trust_in_negatives: float = 0.3  # Low, as an agent may rightly pass through them.
    at_goal: float = 0.8  # From this label on, a demo counts as at its goal.
    near_goal: float = 0.3  # The smooth regression ignores negatives this near the goal.
    near_start: float = 0.4  # The floor fades over this squared distance from a start.
    floor_reach: float = 1.3  # It is level near a start, so noise cannot get under it.
    floor_margin: float = 0.02  # Of the goal's value: how far the floor is above a start's value.
    highest_floor: float = 0.3  # A cap, which matters where the goal is to stay at the start.

    # Pace, where the demos show a gait and the ground scrolls. Shifts are in cells of flow_grid.
    edge_slope: float = 0.2  # From about this many grey levels per cell, a slope is an edge.
    least_scroll: float = 0.05  # A smaller mean shift for each frame is a camera's drift.
    steady_scroll: float = 0.75  # The least mean shift, in its deviations. Swaying has less.
    pace_share: float = 0.7  # The rest is paid on the spot, so that an agent first stands up.
    high_pace: float = 3.0  # In the demos' shifts per frame, as a step may last several frames.

    # Terminations. Nearness runs from 0 at a demo's start to 1 at its end.
    strict_nearness: float = 0.9  # For a success in an env that is known to have failures.
    usual_nearness: float = 0.8  # For a success otherwise.
    loosest_nearness: float = 0.5  # However differently the demos end.
    nearness_margin: float = 0.2  # By which an ending may be less near than the demos' own ends.
    failed_nearness: float = 0.45  # Below this, an ending is a clear failure.
    along_nearness: float = 0.55  # To a demo's second half, if a recording shows it terminating.
    under_way: float = 0.5  # The label at which that second half begins.
    success_value: float = 0.5  # What a last frame must also be worth.
    far_end: float = 0.7  # The squared distance from its start at which a demo has gone somewhere.
    rare_failures: float = 0.05  # The share of clear failures that shows an env to have failures.
    common_failures: float = 0.25  # The same, if a recording shows it terminating on success.


@dataclass(frozen=True)
class Tracking:
    """How poses are read off videos. A view is the height of the picture at the robot's hand."""

    side: int = 256  # Of a camera's picture at most. It resolves a millimetre or two on a table.
    most_demos: int = 10  # More would take longer, and hardly move the mean paths.
    most_frames: int = 60  # Of each demo. That keeps set-up near a minute.
    resets: int = 40  # They show what is placed at random, and over what range.
    draws: int = 250  # Made-up placements. With this many, one overlaps even a small marker.
    slack: float = 0.1  # The part of its seen range by which a placement may lie outside it.
    joint_slack: float = 0.05  # The most past a robot's limit, or a link folds out of sight.

    coarse_cell: int = 8  # In pixels. A part is found from about this far away.
    fine_cell: int = 2  # Finer cells would see compression and the lack of anti-aliasing.
    most_iterations: int = 4  # At one cell size. Most frames settle in one or two.
    settled: float = 0.3  # A step that moves nothing by this part of a cell is the last.
    noise: float = 12.0  # In grey levels: how much a fine cell differs at the right pose.
    first_noise: float = 40.0  # Higher for placements, or a small marker's blur sets its depth.
    outlier: float = 25.0  # Larger differences count less and less, as shadows cause them.

    momentum: float = 0.8  # The part of its last move that the robot is expected to repeat.
    robot_step: float = 0.03  # In views: how far from that it may be after a frame.
    object_step: float = 0.05  # The part of that for a free object, whose depth is hard to see.
    largest_turn: float = 0.1  # In radians a frame, for a joint whose turning hardly shows.
    touch: float = 0.01  # In views. Things this close may move each other.
    stickiness: float = 1.0  # The cost that it takes to decide that a carried object was let go.
    on_marker: float = 0.03  # In views. What ends this near a marker's line of sight ends on it.

    checked_frames: int = 5  # Of each demo, rendered again for the self-check.
    mismatch: float = 60.0  # A distance between colours that shading and compression stay under.
    most_mismatched: float = 0.5  # The part of a thing's pixels that may exceed it.


@dataclass(frozen=True)
class Stages:
    """The reward on poses. Lengths are parts of the path that they are measured on."""

    waypoints: int = 48  # On a mean path, which puts them about a centimetre apart on a table.
    moved: float = 0.04  # An object that moves less than this part of the hand's reach is scenery.
    onset: float = 0.1  # The part of its way at which an object counts as under way.
    object_detour: float = 1.5  # The cost of distance from a path. More would copy every swerve.
    hand_detour: float = 3.0  # Higher, or the hand goes straight to the wrong side of a handle.
    opening: float = 0.5  # The cost of the distance that the fingers have yet to open or close.
    object_slope: float = 0.8  # The share of an object's value that rises evenly along its path.
    hand_slope: float = 0.5  # Lower, since a grip has to be exact.
    sharpness: float = 0.1  # The length over which the rest of the value rises at the end.
    hand_share: float = 0.45  # Much more, and keeping a perfect grip beats moving the object.
    arrived: float = 0.5  # A termination is a success if each path has less than this left.
    stray: float = 3.0  # A demo that ends this many times further off than most is left out.
    shortest: float = 0.5  # Of the demos' own. A mean of paths from all sides is stretched to it.
    close: float = 0.15  # One that ends this near to the others is always kept.
    most_scatter: float = 0.5  # Demos that end further apart than this show no common goal.
    fast: float = 0.9  # The quantile of a spinning object's speeds that the demos aim for.
    half_pace: float = 4.0  # A step that turns as far as this many such frames pays half.


PIXELS = Pixels()
TRACKING = Tracking()
STAGES = Stages()
