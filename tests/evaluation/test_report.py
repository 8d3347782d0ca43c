import base64
import contextlib
import io

import numpy as np
import pytest
from browser import CHROMIUM, offline_context
from dials import Dial, Level
from episodes import labelled, level, recording
from PIL import Image

import rewardwrap as rw
from rewardwrap.demos import find_videos
from rewardwrap.evaluation import Episode, evaluate, report
from rewardwrap.integrations.rollouts import random_policy, record_episode
from rewardwrap.media.tensors import middle
from rewardwrap.media.videos import write_video

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")

RISING = tuple(range(0, 250, 10))
SHADE = """video => {
    const context = new OffscreenCanvas(1, 1).getContext("2d");
    context.drawImage(video, 0, 0, 1, 1);
    return context.getImageData(0, 0, 1, 1).data[0];
}"""
READY = "[...document.querySelectorAll('video')].every(v => v.readyState > 1 && !v.seeking)"


@pytest.fixture(scope="module")
def context():
    with offline_context() as context:
        yield context


@pytest.fixture
def show(context, tmp_path):
    """Opens a report. It must raise no error, and ask for nothing outside itself."""
    problems = []
    with contextlib.closing(context.new_page()) as page:
        page.set_default_timeout(20_000)
        page.on("pageerror", problems.append)
        page.on("console", problems.append)
        page.on("request", lambda r: r.url.startswith(("file:", "blob:")) or problems.append(r))

        def show(*arguments, **options):
            evaluate(*arguments, out=tmp_path, **options)
            page.goto((tmp_path / "report.html").as_uri())
            wait(page, READY)
            return page

        yield show
    assert problems == []


def wait(page, condition):
    page.wait_for_function(f"() => {condition}")


def readouts(page):
    return page.locator(".chart output").all_text_contents()


def seen(page):
    sources = page.locator("#seen img").evaluate_all("images => images.map(image => image.src)")
    return [np.array(Image.open(io.BytesIO(base64.b64decode(s.split(",")[1])))) for s in sources]


def test_the_curves_follow_two_videos(show):
    data = labelled(successful=[RISING], failure=[(0, 5, 7)], suboptimal=[(0, 90) * 9])
    clips = rw.rewards.PerClip(lambda clips: clips[:, -1, 0, 0, 0], 4, frames=2)
    page = show(data, level(), clips)
    assert page.locator(".verdict h3").all_text_contents() == ["per_frame", "per_clip"]
    assert readouts(page) == ["A –", "B –"] * 2  # noqa: RUF001
    for step in (13, 24, 7):
        page.locator("#step").fill(str(step))
        wait(page, READY)
        assert readouts(page) == [f"A {10 * step}", "B 7", f"A {step // 4 * 40}", "B 7"]
        assert page.locator(".A video").evaluate(SHADE) == pytest.approx(10 * step, abs=4)

    page.click("#play")
    wait(page, "document.querySelector('#now').value === 'step 24'")
    assert readouts(page)[0] == "A 240"
    page.get_by_label("Episode B").select_option(label="suboptimal: suboptimal0")
    wait(page, READY)
    box = page.locator(".chart svg").first.bounding_box()
    page.locator(".chart svg").first.click(position={"x": box["width"] * 153 / 880, "y": 30})
    wait(page, READY)
    assert readouts(page)[:2] == ["A 30", "B 90"]


def test_the_metrics_follow_the_menus(show):
    data = labelled("a", successful=[(0, 1, 9)], failure=[(0, 8, 8)])
    page = show(data + labelled("b", successful=[(0, 5, 5)], failure=[(0, 2, 2)]), level())

    def gap():
        return page.locator("#metrics tr", has_text="Gap").locator("b").text_content()

    assert gap() == "2"
    page.select_option("#task", "a")
    assert gap() == "1"
    page.select_option("#aggregate", "sum")
    assert gap() == "-6"


def test_names_stay_text_and_label_the_confusion_matrix(show):
    tasks = ["</script><b id=made>x</b> & é", "__proto__"]
    name = '<img id=made src="x"><!--'
    data = [
        Episode(name, task, recording((0, n), [1]), "successful") for n, task in enumerate(tasks)
    ]
    goals = dict(zip(tasks, "03", strict=True))
    spec = {"type": "similarity", "encoder": Dial(), "text": goals, "goal_key": "k", "name": name}
    page = show(data, spec)
    assert page.locator("#made").count() == 0
    assert page.locator(".verdict h3").text_content() == name
    for scope in ("col", "row"):
        assert page.locator(f".matrix th[scope={scope}]").all_text_contents() == tasks
    cells = [float(cell) for cell in page.locator(".matrix td").all_text_contents()]
    assert cells == pytest.approx([1, 0.866, 0, 0.5], abs=1e-6)
    assert page.locator(".chart h3").all_text_contents() == [name, "The env's own reward"]


def test_the_frames_shown_are_those_that_the_model_got(show):
    class Cropping(Level):
        def centre(self, pixels):
            return middle(pixels, (4, 6))

    frames = np.random.default_rng(0).integers(256, size=(9, 21, 33, 3), dtype=np.uint8)
    given = []
    clips = rw.rewards.PerClip(lambda clips: given.append(clips[0]) or [0], 4, frames=2, size=8)
    cropping = {"type": "similarity", "encoder": Cropping(), "image": frames[0]}
    page = show([Episode("e", "t", frames, "suboptimal")], clips, cropping)
    assert page.locator("#seen figcaption").all_text_contents()[:2] == ["step 6", "step 8"]
    np.testing.assert_array_equal(seen(page)[:2], given[-1])
    np.testing.assert_array_equal(seen(page)[-1], given[-1][-1, 2:6, 1:7])


def test_the_best_and_worst_paid_frames_are_shown_without_any_success(show):
    page = show(labelled(failure=[(0, 30, 10, 50), (0, 60, 20, 40)]), level())
    captions = page.locator("#extremes figcaption").all_text_contents()
    assert captions == [f"{value}failure" for value in (60, 50, 40, 10, 20, 30)]
    image = base64.b64decode(page.locator("#extremes img").first.get_attribute("src").split(",")[1])
    assert np.asarray(Image.open(io.BytesIO(image))).min() == 60


def test_a_full_page_says_so_and_still_measures_everything(show, monkeypatch):
    monkeypatch.setattr(report, "MAX_BYTES", 1)
    page = show(labelled(successful=[RISING] * 2, failure=[(0, 1)]), level())
    assert page.locator("#shown").text_content() == "The page has room for 1 of 3 episodes."
    assert page.locator("#metrics .dot").count() == 3


@pytest.mark.parametrize("encoder", ["pixels", pytest.param("dinov2", marks=pytest.mark.slow)])
def test_on_cartpole_goal_similarity_is_flagged_and_progress_passes(show, tmp_path, root, encoder):
    demos = find_videos(root / "benchmarks" / "teaching" / "demos" / "cartpole-swingup")
    data = [Episode(demo.name, "swing up", demo, "successful") for demo in demos[3:]]
    with rw.make("rewardwrap/cartpole-swingup-v0", action_repeat=4, quality="fast") as env:
        for seed in range(2):  # Filmed as the demos were.
            episode = record_episode(env, random_policy(env, seed), seed, (120, 160))
            write_video(path := tmp_path / f"{seed}.mp4", episode.frames)
            data.append(Episode(f"random {seed}", "swing up", path, "failure"))
    model = {"encoder": encoder, "size": 84}
    goal = {"type": "similarity", "image": demos[0], **model}
    page = show(data, demos[:3], goal, {"type": "tracking", "demo": demos[0], **model}, stride=2)
    assert page.locator(".verdict h3").all_text_contents() == ["progress", "similarity", "tracking"]
    progress, similarity, _ = page.locator(".verdict p").all_text_contents()
    assert progress.startswith("No exploit found")
    assert "standing still earns more than starting to move" in similarity
    page.locator("#step").fill("100")
    wait(page, READY)
    name = page.locator(".A option:checked").text_content().removeprefix("successful: ")
    expected = rw.score(demos[:3], demos[0].with_name(name), stride=2)
    assert float(readouts(page)[0][2:]) == pytest.approx(expected[99], rel=1e-3)
