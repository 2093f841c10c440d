"""Images against Keras's and PyTorch's own loaders.

python photos.py make FOLDER COUNT WIDTH                 JPEGs of 4:3 in ten class folders
python photos.py epochs FOLDER DATASET ROUNDS            images a second, by way and round, as JSON
python photos.py augmented FOLDER DATASET ROUNDS         the same with a random resized crop and a flip
python photos.py memory DATASET WAY MEMORY_MB            MiB that a loader adds to the process's peak
"""

import json
import math
import os
import random
import resource
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

DISTINCT = 200


def make(folder, count, width):
    """Parts of the two photos that scikit-learn ships, side by side where one is too small. Later files are links."""
    from sklearn.datasets import load_sample_images

    photos = load_sample_images().images
    rng = np.random.default_rng(0)
    width, height = int(width), int(width) * 3 // 4
    paths = [Path(folder, f"class{number % 10}", f"{number}.jpg") for number in range(int(count))]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if number < DISTINCT:
            photo = photos[number % len(photos)]
            mosaic = np.pad(photo, [(0, height), (0, width), (0, 0)], "symmetric")
            top, left = rng.integers(photo.shape[:2])
            Image.fromarray(mosaic[top : top + height, left : left + width]).save(path, quality=90)
        else:
            os.link(paths[number % DISTINCT], path)


def epochs(folder, dataset, rounds):
    import keras

    import npy2tfrec

    ways = {
        "ours": npy2tfrec.load(dataset, batch_size=32, shuffle=True, image_size=(224, 224), encode="labels"),
        "keras": keras.utils.image_dataset_from_directory(folder, image_size=(224, 224), verbose=False),
    }
    time_epochs(ways, dataset, rounds)


class PillowPhotos:
    """What torchvision's ImageFolder does with RandomResizedCrop(224), RandomHorizontalFlip and PILToTensor."""

    def __init__(self, folder):
        self.paths = sorted(Path(folder).glob("*/*.jpg"))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, number):
        with Image.open(self.paths[number]) as file:
            image = file.convert("RGB")
        image = image.crop(random_part(*image.size)).resize((224, 224), Image.BILINEAR)
        if random.random() < 0.5:
            image = image.transpose(Image.FLIP_LEFT_RIGHT)
        return np.array(image).transpose(2, 0, 1), int(self.paths[number].parent.name[-1])


def random_part(width, height):
    for _ in range(10):
        area = width * height * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if across <= width and down <= height:
            left, top = random.randint(0, width - across), random.randint(0, height - down)
            return left, top, left + across, top + down
    return 0, 0, width, height


def augmented(folder, dataset, rounds):
    from torch.utils.data import DataLoader

    import npy2tfrec
    from npy2tfrec import transforms

    steps = [transforms.RandomResizedCrop(224), transforms.RandomFlip(), transforms.ChannelsFirst()]
    ways = {
        "torch": DataLoader(PillowPhotos(folder), 32, shuffle=True, num_workers=2, persistent_workers=True),
        "ours": npy2tfrec.batches(dataset, shuffle=True, transform=steps, encode="labels").to_dataloader(),
    }
    time_epochs(ways, dataset, rounds)


def time_epochs(ways, dataset, rounds):
    import npy2tfrec

    rates = {way: [] for way in ways}
    for _ in range(int(rounds)):
        for way, batches in ways.items():
            start, images = time.perf_counter(), 0
            for x, _ in batches:
                # Not the loop's end, which may wait for seconds until tf.data's autotuner wakes.
                images, seconds = images + x.shape[0], time.perf_counter() - start
            rates[way].append(images / seconds)
            assert images == npy2tfrec.read_manifest(dataset).splits["train"].rows
    print(json.dumps(rates))


def memory(dataset, way, memory_mb):
    """With the way "function", whole images are decoded for a user's function before they are cropped."""
    import npy2tfrec
    from npy2tfrec import transforms

    steps = [transforms.RandomResizedCrop(224), transforms.RandomFlip()]
    if way == "function":
        steps.insert(0, lambda row, rng: row)
    batches = npy2tfrec.batches(dataset, shuffle=True, transform=steps, memory_mb=int(memory_mb))
    before_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in batches:
        pass
    print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before_kib) / 1024)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
