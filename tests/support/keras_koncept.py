"""Koncept512 with synthetic weights, in Keras's legacy HDF5 layout.

Run as a script in an environment with TensorFlow 2.15, it builds the real Keras model, and writes `keras_koncept.json`:
the layers in the file that Keras saved, in order, and Keras's own scores. The tests rebuild that file from the JSON.
"""

import json
import sys
import zlib
from pathlib import Path

import h5py
import numpy as np

RECORD_PATH = Path(__file__).with_suffix(".json")


def create_weight(name, shape):
    """Return values seeded by `name`, scaled so that activations keep their magnitude through 244 layers."""
    rng = np.random.RandomState(zlib.crc32(name.encode()))
    if "kernel" in name:
        return (rng.standard_normal(shape) * (2 / np.prod(shape[:-1])) ** 0.5).astype(np.float32)
    is_positive = "variance" in name or "gamma" in name
    return (rng.uniform(0.7, 1.5, shape) if is_positive else rng.normal(0, 0.1, shape)).astype(np.float32)


def create_images():
    coarse = np.random.RandomState(0).uniform(-1, 1, (2, 24, 32, 3)) * np.array([1, 0.3]).reshape(2, 1, 1, 1)
    return coarse.repeat(16, 1).repeat(16, 2).astype(np.float32)


def rebuild_file(path, rename=lambda name: name):
    """Write the HDF5 file without Keras, and return Keras's scores. `rename` maps each layer's and weight's name."""
    record = json.loads(RECORD_PATH.read_text())
    with h5py.File(path, "w") as file:
        file.attrs["layer_names"] = np.array([rename(name) for name in record["layers"]], "S")
        for layer_name, shapes in record["layers"].items():
            layer = file.create_group(rename(layer_name))
            layer.attrs["weight_names"] = [rename(name) for name in shapes]
            for name, shape in shapes.items():
                layer[rename(name)] = create_weight(name, shape)
    return record["scores"]


def main(path):
    from tensorflow import keras  # noqa: PLC0415

    base = keras.applications.InceptionResNetV2(include_top=False, weights=None, input_shape=(384, 512, 3))
    x = keras.layers.GlobalAveragePooling2D(name="final_gap")(base.output)
    for index, width in enumerate((2048, 1024, 256)):
        x = keras.layers.Dense(width, activation="relu", name=f"fc_fc{index}")(x)
        x = keras.layers.Dropout(0.25)(keras.layers.BatchNormalization(name=f"fc_bn{index}")(x))
    model = keras.Model(base.input, keras.layers.Dense(1, name="fc_out")(x))
    for variable in model.weights:
        variable.assign(create_weight(variable.name, tuple(variable.shape)))
    model.save_weights(path)

    with h5py.File(path) as file:
        layers = {
            layer: {name: file[layer][name].shape for name in file[layer].attrs["weight_names"]}
            for layer in file.attrs["layer_names"]
        }
    record = {"scores": model.predict(create_images())[:, 0].tolist(), "layers": layers}
    RECORD_PATH.write_text(json.dumps(record, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
