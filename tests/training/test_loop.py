import json
from dataclasses import replace

import numpy as np
import pytest

from cloudtracks.errors import CloudtracksError

torch = pytest.importorskip("torch")
loop = pytest.importorskip("cloudtracks.training.loop")
gpu = pytest.importorskip("cloudtracks.training.gpu")


def job(seed=0, killed_at=None, **changes):
    torch.manual_seed(0)
    nn = torch.nn
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Dropout(0.3), nn.Conv2d(4, 1, 1))

    def batch(rng, step):
        if step == killed_at:
            raise KeyboardInterrupt
        return [rng.random((2, 1, 6, 6), np.float32)]

    def loss(images):
        return (model(images) - images[..., 1:-1, 1:-1]).square().mean()

    usual = loop.Training(
        model, torch.optim.Adam(model.parameters()), batch, loss, lambda _: 0.02, 60, seed, {}
    )
    return replace(usual, **changes)


def weights(job, folder):
    loop.fit(job, folder)
    return torch.cat([value.flatten() for value in job.model.state_dict().values()])


def test_a_stopped_run_resumes_to_the_same_weights_and_curve(tmp_path, monkeypatch):
    straight = weights(job(), tmp_path / "straight")
    monkeypatch.setattr(loop, "_next_save", lambda _: 0)
    with pytest.raises(KeyboardInterrupt):
        loop.fit(job(killed_at=13), tmp_path / "stopped")
    assert torch.equal(weights(job(killed_at=1), tmp_path / "stopped"), straight)
    assert (tmp_path / "stopped/curve.jsonl").read_text() == (tmp_path / "straight/curve.jsonl").read_text()
    assert not torch.equal(weights(job(seed=1), tmp_path / "other"), straight)


def test_the_weights_that_did_best_on_validation_are_kept(tmp_path):
    scores = iter([1.0, 3.0, 2.0])
    kept = weights(job(validate=lambda: next(scores), validate_every=20), tmp_path / "a")
    assert torch.equal(kept, weights(job(steps=40), tmp_path / "b"))
    curve = map(json.loads, (tmp_path / "a/curve.jsonl").read_text().splitlines())
    assert [(p["step"], p.get("validation")) for p in curve] == [(20, 1), (40, 3), (50, None), (60, 2)]


def test_training_stops_when_validation_stalls_and_stays_stopped(tmp_path):
    scores = iter([1.0, 3.0, 2.0, 3.0])
    stopping = {"validate": lambda: next(scores), "validate_every": 10, "patience": 2}
    kept = weights(job(killed_at=41, **stopping), tmp_path / "a")
    assert json.loads((tmp_path / "a/curve.jsonl").read_text().splitlines()[-1])["step"] == 40
    assert torch.equal(kept, weights(job(killed_at=41, **stopping), tmp_path / "a"))


def test_an_epoch_shows_each_example_once():
    shown = [example for step in range(1, 6) for example in loop.in_epochs(range(10), 4, step, seed=0)]
    assert sorted(shown[:10]) == sorted(shown[10:]) == list(range(10)) and shown[:10] != shown[10:]


def test_a_diverged_run_and_a_foreign_checkpoint_are_errors(tmp_path):
    with pytest.raises(loop.Diverged, match="Lower the learning rate"):
        loop.fit(job(learning_rate=lambda _: 1e30), tmp_path)
    loop.fit(job(steps=1), tmp_path)
    with pytest.raises(CloudtracksError, match="other settings"):
        loop.fit(job(identity={"other": 1}), tmp_path)


@pytest.mark.parametrize("half_type", ["bfloat16", "float16"])
def test_the_mixed_precision_path_learns(tmp_path, monkeypatch, half_type):
    """On a CPU's autocast and gradient scaler, which share their code with a GPU's."""
    monkeypatch.setattr(loop, "half_precision", lambda device, wanted: wanted)
    losses = list(loop.Stepper(job(half_type=getattr(torch, half_type))).run(range(1, 61)))
    assert sum(losses[-10:]) < 0.5 * sum(losses[:10])


@pytest.mark.parametrize("steps", [range(3, 5), range(1, 30)])
def test_batches_made_ahead_come_in_order(steps):
    assert list(gpu.read_ahead(lambda step: step, steps)) == list(steps)


@pytest.mark.parametrize("steps", [range(0), range(4, 9)])
def test_batches_made_by_processes_come_in_order(steps):
    made = gpu.from_processes(lambda step: [np.full(2, step)], steps, 2)
    assert [batch[0].tolist() for batch in made] == [[step, step] for step in steps]


def test_a_repeated_batch_starts_with_new_examples_and_keeps_each_with_its_target():
    batches = ([torch.full((2,), step), torch.full((2,), -step)] for step in range(30))
    joined = list(gpu.with_repeats(batches, 3, np.random.default_rng(0)))
    for step, (images, targets) in enumerate(joined):
        assert len(images) == 8 and images[:2].tolist() == [step, step] and images.max() == step
        assert torch.equal(images, -targets)
    assert len(joined[-1][0].unique()) > 2
