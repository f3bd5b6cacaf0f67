"""The parts of the paper's method, one at a time."""

import numpy as np
import pytest

from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.folder import KaggleFolder
from cloudtracks.patterns.maps import GRID, Cutoffs, Maps
from cloudtracks.patterns.training import augment, blanks
from cloudtracks.patterns.training.plan import Answers, PatternRun, Teacher, decode_folder
from cloudtracks.patterns.training.settings import PAPER_ENCODERS, MemberSettings, PatternSettings
from tests import kaggle

torch = pytest.importorskip("torch")
fit = pytest.importorskip("cloudtracks.patterns.training.fit")
network = pytest.importorskip("cloudtracks.patterns.training.network")


def learning(model):
    return {name.split(".")[0] for name, weight in model.named_parameters() if weight.grad is not None}


def test_the_paper_preset_is_the_papers_recipe():
    settings = PatternSettings(data=".", out=".", preset="paper")
    assert [member.name for member in settings.members()] == [f"fpn-{name}" for name in PAPER_ENCODERS]
    member = settings.members()[0]
    assert (member.epochs, member.epochs * member.frozen_share, member.optimiser) == (50, 5, "rangerlars")
    assert settings.relabel == "train" and member.patience and member.loss == member.augment == "paper"
    assert not any(member.patience for member in PatternSettings(data=".", out=".").members())
    assert len({member.size for member in settings.members()}) == 3
    for bad, cause in (
        ({"encoders": ["vgg"]}, "no encoder 'vgg'"),
        ({"sizes": ["525x350"]}, "multiples of 32"),
        ({"encoders": ["resnet18"], "sizes": ["96x64", "128x96"]}, "--size asks for 2 networks, of 1"),
        ({"keep": 5}, "--keep asks for 5 networks, of 4"),
    ):
        with pytest.raises(CloudtracksError, match=cause):
            PatternSettings(data=".", out=".", **bad).members()


@pytest.mark.parametrize("encoder", PAPER_ENCODERS)
@pytest.mark.parametrize(("decoder", "stride"), [("fpn", 4), ("unet", 1), ("light", 16)])
def test_each_decoder_fits_each_encoder(encoder, decoder, stride):
    model = network.PatternNetwork(MemberSettings(encoder=encoder, decoder=decoder), pretrained=False)
    with torch.no_grad():
        assert model.eval()(torch.zeros(1, 3, 64, 96)).shape == (1, 8, 64 // stride, 96 // stride)


def test_a_student_gets_more_epochs_if_no_member_is_like_it():
    def epochs(**changes):
        return PatternSettings(data=".", out=".", **changes).student().epochs

    other_size = {"encoders": ["resnet18", "mobilenetv3"], "sizes": ["96x64", "192x128"]}
    assert epochs() < epochs(decoder="fpn") == epochs(**other_size) < epochs(preset="paper")


def test_the_classifier_learns_apart_and_frozen_layers_do_not_change():
    member = MemberSettings(encoder="mobilenetv3", decoder="light", frozen_stride=4)
    model, images = network.PatternNetwork(member, pretrained=True).train(), 255 * torch.rand(2, 3, 64, 96)
    model.logits(images)[1].sum().backward()
    assert learning(model) == {"classifier"}
    model.zero_grad()
    model.logits(images)[0].sum().backward()
    assert learning(model) == {"encoder", "decoder", "head"} and model.encoder.conv_stem.weight.grad is None
    model.zero_grad()
    model.freeze_encoder(True)
    before = {name: value.clone() for name, value in model.encoder.state_dict().items()}
    model.logits(images)[0].sum().backward()
    assert learning(model) == {"decoder", "head"}
    assert all(torch.equal(value, before[name]) for name, value in model.encoder.state_dict().items())


def test_the_loss_is_the_sum_of_three_and_lets_go_of_sure_mistakes():
    half = network.paper_loss(torch.zeros(1, 1, 100, 100), torch.ones(1, 1, 100, 100))
    assert float(half) == pytest.approx(1.25 * np.log(2) - np.log(2 / 3), abs=1e-4)
    logits = torch.tensor([[[[1.0, 6.0]]]], requires_grad=True)
    network.paper_loss(logits, torch.zeros(1, 1, 1, 2)).backward()
    assert logits.grad[0, 0, 0, 0] > 0 and logits.grad[0, 0, 0, 1] == 0


def test_rangerlars_damps_large_tensors_and_steps_back_every_sixth_step():
    small, large = (torch.nn.Parameter(torch.full((100,), value)) for value in (0.1, 10.0))
    optimiser, path = network.rangerlars([{"params": [small, large], "lr": 1e-3}], 0), []
    for _ in range(6):
        small.grad, large.grad = torch.ones(100), torch.ones(100)
        optimiser.step()
        path.append((0.1 - small[0].item(), 10 - large[0].item()))
    # RAdam's first five steps are plain momentum. The large tensor's norm is 100, against a cap of 10.
    assert path[4] == pytest.approx((5e-3, 5e-4), rel=0.03)
    assert path[5][0] == pytest.approx(path[4][0] / 2, rel=0.03)


@pytest.mark.parametrize("change", augment.CHANCES, ids=lambda change: change.__name__)
def test_each_augmentation_changes_the_image_and_keeps_its_labels_in_place(change, monkeypatch):
    monkeypatch.setattr(augment, "CHANCES", {change: 1})
    monkeypatch.setattr(augment, "flips", lambda rng, *pair: pair)
    rng = np.random.default_rng(1)
    image = kaggle.picture({0: (0.1, 0.2, 0.6, 0.7)}) + rng.integers(0, 9, (64, 96, 3), np.uint8)
    target = np.repeat(np.uint8(255) * (image[..., :1] > 130), 4, axis=2)
    changed, moved = augment.augment(rng, image, target)
    assert changed.shape == image.shape and changed.dtype == np.uint8 and (changed != image).any()
    assert ((changed[..., 0] > 130) == (moved[..., 0] > 127)).mean() > 0.98
    assert (moved != target).any() == (change in augment.WARPS)


def test_some_pictures_become_sea_deck_or_gap_and_hold_no_pattern_there():
    rng, image = np.random.default_rng(0), kaggle.picture({1: (0, 0, 1, 1)})
    pairs = [blanks.with_blanks(rng, image, np.full((64, 96, 4), 255, np.uint8)) for _ in range(400)]
    assert 0.65 < np.mean([target.all() for _, target in pairs]) < 0.8
    for changed, target in pairs:
        assert target[(changed == image).all(axis=2)].all() and not target[~changed.any(axis=2)].any()
    reds = [np.median(changed[..., 0]) for changed, target in pairs if not target.any()]
    assert min(reds) < 50 and max(reds) > 150


def test_a_grey_network_sees_red_alone():
    planes = 255 * torch.rand(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))
    planes[1, 0] = planes[0, 0]
    for picture in ("grey", "true-colour"):
        member = MemberSettings(encoder="resnet18", decoder="light", picture=picture)
        answers = network.PatternNetwork(member, pretrained=False).eval()(planes)
        assert torch.allclose(*answers, atol=1e-5) == (picture == "grey")


def test_pseudo_labels_come_first_and_never_from_held_out_images(tmp_path, monkeypatch):
    monkeypatch.setitem(augment.AUGMENTATIONS, "gentle", lambda rng, *pair: pair)
    monkeypatch.setattr(fit, "with_blanks", lambda rng, *pair: pair)
    dataset = decode_folder(
        KaggleFolder(kaggle.write_folder(tmp_path / "data", 18)), (64, 96), True, tmp_path
    )
    for part in ("train", "unlabelled"):
        count = len(dataset.part(part))
        only_sugar = Maps(np.ones((count, *GRID, 4)), np.tile([0, 0, 0, 1.0], (count, 1)))
        Answers(tmp_path / "teacher", part).write(only_sugar, only_sugar)
    teacher = Teacher(use="pseudo-labels", runs=["teacher"], parts=["train", "unlabelled"], cutoffs=Cutoffs())
    member = MemberSettings(encoder="resnet18", size=(64, 96), steps=100, batch_size=2, augment="gentle")
    run = PatternRun(member=member, seed=0, fold=1, dataset="", teacher=teacher, parent=tmp_path)
    course, rng = fit.Lessons(run, dataset), np.random.default_rng(0)
    assert sorted(course.labelled + course.held_out) == dataset.part("train") and course.held_out
    assert course.held_out != fit.Lessons(run.model_copy(update={"fold": 2}), dataset).held_out

    batches = [course.batch(rng, step) for step in range(1, 11)]
    shown = {image.tobytes() for images, *_ in batches for image in images}
    assert shown == {dataset.images[n].tobytes() for n in course.labelled + dataset.part("unlabelled")}
    assert all(frozen and (present == [0, 0, 0, 1]).all() for _, _, present, frozen, _ in batches)
    _, _, present, frozen, noisy = course.batch(rng, 11)
    assert noisy and not frozen and (present.sum(axis=1) == 2).all()


@pytest.mark.parametrize(("start", "expected"), [("member", [False] * 4), (None, [True, True, False, False])])
def test_a_student_learns_probabilities_and_ends_without_noise(tmp_path, monkeypatch, start, expected):
    monkeypatch.setattr(fit, "with_blanks", lambda rng, *pair: pair)
    dataset = decode_folder(
        KaggleFolder(kaggle.write_folder(tmp_path / "data", 8)), (64, 96), False, tmp_path
    )
    count = len(dataset.part("train"))
    unsure = Maps(np.full((count, *GRID, 4), 0.2), np.full((count, 4), 0.4))
    Answers(tmp_path / "teacher", "train").write(unsure, unsure)
    teacher = Teacher(use="distillation", runs=["teacher"], parts=["train"], cutoffs=Cutoffs())
    member = PatternSettings(data=".", out=".", sizes=["96x64"], steps=4).student()
    run = PatternRun(member=member, seed=0, fold=0, dataset="", teacher=teacher, start=start, parent=tmp_path)
    batches = [fit.Lessons(run, dataset).batch(np.random.default_rng(0), step) for step in range(1, 5)]
    assert all((target == 51).all() and np.allclose(present, 0.4) for _, target, present, *_ in batches)
    assert [noisy for *_, noisy in batches] == expected
