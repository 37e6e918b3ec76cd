"""Our uniform mongrel beside that of the Texture Tiling Model.

python benchmarks/mongrels.py PHOTOGRAPH MONGREL ECCENTRICITY_PX --figure both.png
"""

import argparse

import numpy as np
import PIL.Image

import metamerlab as ml

PIXELS_PER_DEGREE = 16
CROP_PX = 256


def middle(path: str) -> np.ndarray:
    """Pixel values, which is what that model matches."""
    image = np.asarray(PIL.Image.open(path).convert("RGB"), np.float32) / 255
    top, left = ((size - CROP_PX) // 2 for size in image.shape[:2])
    return image[top : top + CROP_PX, left : left + CROP_PX]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photograph")
    parser.add_argument("mongrel")
    parser.add_argument("eccentricity_px", type=float)
    parser.add_argument("--figure")
    options = parser.parse_args()
    photograph, theirs = middle(options.photograph), middle(options.mongrel)
    settings = {
        "model": "texture",
        "scaling": 0.5,
        "ppd": PIXELS_PER_DEGREE,
        "eccentricity": options.eccentricity_px / PIXELS_PER_DEGREE,
        "overlap": 0.6,
        "acuity": True,
    }
    ours = ml.metamer(photograph, **settings)
    print(f"{ours!r} in {ours.evaluations} evaluations")
    for name, image in {"Theirs": theirs, "Ours": ours.image}.items():
        found = ml.diff(photograph, image, sweep=[0.5], **settings)
        print(f"{name}: {found!r}", flush=True)
        print({group: round(error, 2) for group, error in found.group_errors.items()})
    if options.figure:
        row = np.hstack([photograph, theirs, ours.image])
        PIL.Image.fromarray(np.rint(255 * row).astype(np.uint8)).save(options.figure)


if __name__ == "__main__":
    main()
