"""Separate a photograph's pixels in two rounds, as the BIRCH paper does with its trees.

The first round tells the sky from the land by brightness. The second looks only at the land, with
the bands rescaled so that hue counts for more than light and shade.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image

import birch


def main(step=1, path="separate_pixels.png"):
    photo = load_sample_image("china.jpg")[::step, ::step]
    pixels = photo.reshape(-1, 3).astype(float)

    first = birch.Birch(n_clusters=2).fit(pixels)
    is_land = first.labels_ == first.cluster_centers_.sum(axis=1).argmin()

    red, green, blue = pixels[is_land].T
    bands = np.column_stack([4 * (red - green), 2 * (green - blue), (red + green + blue) / 3])
    parts = np.zeros(len(pixels), dtype=int)
    parts[is_land] = 1 + birch.Birch(n_clusters=4).fit_predict(bands)

    figure, axes = plt.subplots(2, 3, figsize=(10, 4.9), layout="constrained")
    axes[0, 0].imshow(photo)
    axes[0, 0].set_title("all pixels")
    for part, ax in enumerate(axes.flat[1:]):
        is_shown = (parts == part).reshape(*photo.shape[:2], 1)
        ax.imshow(np.where(is_shown, photo, np.uint8(255 if part else 0)))
        ax.set_title(f"round {2 if part else 1}: {is_shown.mean():.0%} of the pixels")
    for ax in axes.flat:
        ax.set_axis_off()
    figure.savefig(path)
    return parts


if __name__ == "__main__":
    main()
