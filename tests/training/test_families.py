from types import SimpleNamespace

import numpy as np
import pytest

from cloudtracks.errors import CloudtracksError
from cloudtracks.simulate.release import simulate_release
from cloudtracks.training.data.examples import Track
from cloudtracks.training.settings import ENCODERS, DataSettings, ModelSettings
from cloudtracks.training.tracks.plan import prepare

torch = pytest.importorskip("torch")
semantic = pytest.importorskip("cloudtracks.training.tracks.semantic")
fit = pytest.importorskip("cloudtracks.training.tracks.fit")
loop = pytest.importorskip("cloudtracks.training.loop")

TILE = (192, 256)
SMALL = ["tracer-scratch", "unet-resnet18", "solov2-resnet18", "maskrcnn-resnet18"]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    return prepare(
        DataSettings(out=folder), simulate_release(folder / "release", 10, (384, 256)), folder, TILE
    )


def learner_for(name, tile=TILE, **changes):
    settings = ModelSettings.named(name, **{"pretrained": False} | changes)
    if settings.family == "instance":
        pytest.importorskip("mmdet")
    torch.manual_seed(0)
    return fit.make_learner(settings, tile)


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("architecture", ["unet", "fpn", "deeplabv3"])
def test_every_architecture_fits_every_encoder(architecture, encoder):
    with torch.device("meta"):
        model = learner_for(f"{architecture}-{encoder}").model.eval()
        assert model(torch.zeros(2, 3, 672, 672)).shape == (2, 1, 672, 672)


def test_augmentation_moves_the_image_and_its_mask_together():
    target = np.zeros((96, 96), np.uint8)
    target[40:46, 30:70] = 1
    centres, upright = [], set()
    for seed in range(60):
        image, moved = semantic.augment(np.random.default_rng(seed), np.dstack([255 * target] * 3), target)
        assert ((image[..., 0] > 127) != moved).sum() <= 4
        centres.append(np.argwhere(moved).mean(axis=0) / 96 - 0.5)
        upright.add(moved.any(axis=1).sum() > moved.any(axis=0).sum())
    assert upright == {True, False}
    assert 0.25 < np.abs(centres).max() < 0.37


def test_the_losses_as_worked_by_hand_ignore_uncertain_pixels():
    logits, target = torch.zeros(4, requires_grad=True), torch.tensor([1, 0, 0, semantic.IGNORED])
    values = {"jaccard": 1 - 0.5 / 2, "bce": 0.75 * np.log(2), "jaccard+bce": 0.375 + 0.375 * np.log(2)}
    for kind, value in values.items():
        loss = semantic.segmentation_loss(logits, target, kind)
        assert loss.item() == pytest.approx(value)
        assert torch.autograd.grad(loss, logits)[0].sign().tolist() == [-1, 1, 1, 0]
    empty = semantic.segmentation_loss(logits, torch.zeros(4), "jaccard")
    assert (torch.autograd.grad(empty, logits)[0] > 0).all()


@pytest.mark.parametrize("name", SMALL)
def test_a_batch_of_empty_images_teaches_every_family(prepared, name):
    learner = learner_for(name, size=96)
    empty = [example for example in prepared.dataset.examples if not example.tracks][:2]
    batch = learner.batch(np.random.default_rng(0), empty)
    learner.loss(*(torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in batch)).backward()
    gradient = torch.cat([w.grad.flatten() for w in learner.model.parameters() if w.grad is not None])
    assert gradient.isfinite().all()
    assert gradient.any()


@pytest.mark.parametrize("name", SMALL)
def test_every_family_takes_a_step_in_mixed_precision(prepared, monkeypatch, name):
    """A CPU's autocast stands in for a GPU's."""
    monkeypatch.setattr(loop, "half_precision", lambda device, wanted: wanted)
    learner = learner_for(name, size=64)
    job = fit.make_job(learner, prepared.dataset, prepared.run(learner.settings, 0))
    assert all(loss.isfinite() for loss in loop.Stepper(job).run(range(1, 3)))


@pytest.mark.parametrize("name", SMALL[:3])
def test_uncertain_tracks_change_a_batch_only_when_ignored(prepared, name):
    learner, clean = learner_for(name, size=192), prepared.dataset
    unsure = [Track(points=[(0, 0), (255, 190)]), Track(points=[(0, 190), (255, 0)])]
    examples = [example.model_copy(update={"uncertain": unsure}) for example in clean.examples]
    marked = clean.model_copy(update={"examples": examples})

    def batch(dataset, uncertain):
        run = prepared.run(learner.settings, 0).model_copy(update={"uncertain": uncertain})
        parts = fit.make_job(learner, dataset, run).batch(np.random.default_rng(0), 1)
        return b"".join(item.tobytes() for part in parts for item in part)

    assert batch(clean, "drop") == batch(marked, "drop") != batch(marked, "ignore")


def test_an_epoch_shows_each_training_image_once_and_no_other(prepared):
    learner, train = learner_for("tracer-scratch"), prepared.dataset.split("train")
    learner.batch = lambda rng, examples: [example.name for example in examples]
    job = fit.make_job(learner, prepared.dataset, prepared.run(learner.settings, 0))
    shown = [name for step in range(1, len(train) // 2 + 1) for name in job.batch(None, step)]
    assert sorted(shown) == sorted(example.name for example in train)
    assert any(not example.tracks for example in train)


def test_the_threshold_has_the_least_count_error_unless_it_is_fixed_or_finds_nothing(prepared):
    example = next(example for example in prepared.dataset.examples if example.tracks)
    mask, count = example.truth()[0], len(example.tracks)
    at = {0.3: (mask, count + 5), 0.4: (mask, count + 1), 0.6: (mask, count + 2), 0.8: (mask & False, count)}

    def chosen(name):
        learner = SimpleNamespace(settings=ModelSettings.named(name), thresholds=at)
        learner.threshold = learner.settings.threshold
        learner.predict = lambda _, levels: [SimpleNamespace(mask=at[v][0], count=at[v][1]) for v in levels]
        return fit.choose_threshold(learner, [example])

    assert (chosen("best-semantic"), chosen("watson-parris")) == (0.4, 0.8)


@pytest.mark.parametrize("name", ["unet-resnet18", "maskrcnn-resnet50"])
def test_weights_that_cannot_be_fetched_are_an_error(monkeypatch, name):
    def unreachable(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr("timm.models._builder.load_pretrained", unreachable)
    with pytest.raises(CloudtracksError, match=r"timm/resnet\d+.a1_in1k were not fetched.*--no-pretrained"):
        learner_for(name, pretrained=True)


def test_the_deformable_backbone_starts_from_imagenet():
    backbone = learner_for("solov2-resnet50", pretrained=True).model.backbone
    source = pytest.importorskip("timm").create_model("resnet50.a1_in1k", pretrained=True)
    assert torch.equal(backbone.layer3[2].conv2.weight, source.layer3[2].conv2.weight)
    assert not backbone.layer3[2].conv2.conv_offset.weight.any()


@pytest.mark.parametrize("geometry", [(1, 1, 1), ((2, 1), (1, 2), (2, 1))])
def test_our_deformable_convolution_is_torchvisions(geometry):
    from torchvision.ops import deform_conv2d

    from cloudtracks.detect.instance.operators import deform_conv

    torch.manual_seed(0)
    image, weight, bias = torch.randn(2, 5, 9, 11), torch.randn(4, 5, 3, 3), torch.randn(4)
    sides = torch.nn.functional.conv2d(image, weight, None, *geometry).shape[2:]
    offset, mask = 3 * torch.randn(2, 18, *sides), torch.rand(2, 9, *sides)
    given = [tensor.requires_grad_() for tensor in (image, offset, mask, weight, bias)]
    ours, theirs = deform_conv(*given, *geometry), deform_conv2d(image, offset, weight, bias, *geometry, mask)
    ours, theirs = ([out, *torch.autograd.grad(out.square().sum(), given)] for out in (ours, theirs))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-4)


def test_the_focal_loss_for_gpus_is_the_one_that_mmdet_uses_on_cpus():
    cpu_loss = learner_for("solov2-resnet18").model.mask_head.loss_cls
    from mmdet.models.losses.focal_loss import sigmoid_focal_loss

    logits, labels = torch.randn(20, 1), torch.arange(20) % 2
    assert sigmoid_focal_loss(logits, labels, None, avg_factor=3) == cpu_loss(logits, labels, avg_factor=3)


@pytest.mark.parametrize("name", ["watson-parris", "best-semantic", "best-instance", "maskrcnn-resnet101"])
@pytest.mark.long
def test_the_full_size_models_take_a_step(prepared, name):
    """On small images, to spare 14 GB. benchmarks/training_speed.py takes the steps at full resolution."""
    learner = learner_for(name, size=128)
    job = fit.make_job(learner, prepared.dataset, prepared.run(learner.settings, 0))
    before = [weight.detach().clone() for weight in learner.model.parameters()]
    (loss,) = loop.Stepper(job).run(range(1, 2))
    changed = sum(
        w.numel() for w, old in zip(learner.model.parameters(), before, strict=True) if (w != old).any()
    )
    assert loss.isfinite()
    assert changed > 15_000_000
