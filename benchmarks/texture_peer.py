"""Whole-image texture synthesis beside plenoptic, judged by plenoptic's own statistics and loss.

    python benchmarks/texture_peer.py [--steps 20] [NAME ...]

plenoptic runs its documented L-BFGS settings for so many steps. We then run until its loss, of our
image, is as low as it reached. The time spent taking that loss is not counted.
"""

import argparse
import math

import plenoptic as po
import skimage.data
import torch
from floor import clock

from metamerlab.stimuli.synthesis import Tolerance, synthesize_texture

LBFGS = {
    "max_iter": 10, "max_eval": 10, "history_size": 100, "line_search_fn": "strong_wolfe", "lr": 1,
}  # fmt: skip


def compare(name, steps):
    sample = (getattr(skimage.data, name)()[:256, :256] / 255).astype("float32")
    image = torch.from_numpy(sample)[None, None]
    began = clock()
    po.set_seed(0)
    model = po.models.PortillaSimoncelli(sample.shape)
    loss = po.loss.portilla_simoncelli_loss_factory(model, image)
    metamer = po.Metamer(image, model, loss_function=loss)
    metamer.setup(optimizer=torch.optim.LBFGS, optimizer_kwargs=LBFGS)
    metamer.synthesize(max_iter=steps)
    theirs_s = clock() - began

    def error(candidate):
        with torch.no_grad():
            return float(loss(model(candidate), model(image)))

    goal = error(metamer.metamer)
    for evaluations in (10, 14, 20, 28, 40, 56, 80, 112, 160, 224, 320):
        began = clock()
        result = synthesize_texture(sample, tolerance=Tolerance(1e-9, math.inf, 1e-9, evaluations))
        ours_s, reached = clock() - began, error(torch.from_numpy(result.image)[None, None])
        if reached <= goal:
            break
    print(
        f"{name:8} plenoptic {goal:.3f} in {theirs_s:.1f} s; ours {reached:.3f} in {ours_s:.1f} s "
        f"({evaluations} evaluations), {theirs_s / ours_s:.1f} times sooner"
        + ", NOT REACHED"
        * (reached > goal),
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["gravel", "brick", "grass"])
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name in options.names:
        compare(name, options.steps)
