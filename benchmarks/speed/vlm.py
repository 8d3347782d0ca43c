"""The vlm reward's question on 8 Pendulum envs, with SmolVLM-256M. Times are CPU time."""

import sys
import time
from collections.abc import Callable, Iterator

import gymnasium as gym
import numpy as np
import torch
import transformers
from PIL import Image

import rewardwrap as rw
from benchmarks.speed import Row

MODEL, QUESTION, ENVS = "HuggingFaceTB/SmolVLM-256M-Instruct", "Is the red rod pointing up?", 8
TOLERANCES = {"fp32": 0.05, "bf16": 0.1}
"""Against a baseline in bf16, both sides have rounding errors."""
ACTIONS = np.zeros((ENVS, 1), np.float32)


def pendulums() -> gym.vector.VectorEnv:
    return gym.make_vec("Pendulum-v1", ENVS, "sync", render_mode="rgb_array")


def plain(dtype: torch.dtype) -> Callable[[], list[float]]:
    """Calls transformers for each frame, and like ours does not cut the frame into tiles."""
    processor, envs = transformers.AutoProcessor.from_pretrained(MODEL), pendulums()
    model = transformers.AutoModelForImageTextToText.from_pretrained(MODEL, dtype=dtype)
    content = [{"type": "image"}, {"type": "text", "text": f"{QUESTION} Answer Yes or No."}]
    messages = [{"role": "user", "content": content}]
    chat = processor.apply_chat_template(messages, add_generation_prompt=True)
    answers = processor.tokenizer.encode(" Yes No", add_special_tokens=False)

    @torch.inference_mode()
    def ask(frame: np.ndarray) -> float:
        image = Image.fromarray(frame)
        inputs = processor([image], [chat], do_image_splitting=False, return_tensors="pt")
        return model(**inputs).logits[0, -1, answers].float().softmax(0)[0].item()

    def step() -> list[float]:
        envs.step(ACTIONS)
        return [ask(frame) for frame in envs.render()]

    envs.reset(seed=0)
    ask(envs.render()[0])
    return step


def wrapped() -> Callable[[], np.ndarray]:
    spec = {"type": "vlm", "model": MODEL, "question": QUESTION, "device": "cpu"}
    [reward] = rw.rewards.build(spec)
    rw.score(reward, np.zeros((2, 8, 8, 3), np.uint8))  # Loads the weights.
    envs = rw.wrap(pendulums(), reward=reward)
    envs.reset(seed=0)
    return lambda: envs.step(ACTIONS)[1]


def timed(step: Callable[[], object]) -> tuple[np.ndarray, float]:
    start = time.process_time()
    scores = np.array(step())
    return scores, ENVS / (time.process_time() - start)


def rows() -> Iterator[Row]:
    scores, ours = timed(wrapped())
    for name, dtype in {"fp32": torch.float32, "bf16": torch.bfloat16}.items():
        expected, baseline = timed(plain(dtype))
        print(f"Plain {name} scores {expected.round(3)}, ours {scores.round(3)}", file=sys.stderr)
        gap = np.abs(scores - expected).max()
        assert gap < TOLERANCES[name], f"The scores {scores} differ from {expected} in {name}."
        yield Row(f"vlm question, against plain {name} calls", ours, baseline, gap)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for work, ours, baseline, gap, _ in rows():
        times = f"{1 / ours:.2f} s a frame against {1 / baseline:.2f}"
        print(f"{work}: {times}, {ours / baseline:.2f}x, largest gap {gap:.3f}", flush=True)
