"""Keras on several processes, where it would divide the batches among them by itself."""

from ..._errors import UsageError


def check_keras_does_not_shard() -> None:
    """Refuse a distribution that would divide the batches among several processes."""
    import keras

    distribution = keras.distribution.distribution()
    if distribution is None:
        return
    if _process_count(keras.backend.backend()) > 1 and distribution.auto_shard_dataset:
        raise UsageError(
            "Keras would divide the batches of to_keras() among its processes, which can hang on the last ones.",
            "Pass rank=, world_size= and drop_remainder=True to batches(), and auto_shard_dataset=False to the "
            "distribution.",
        )


def _process_count(backend: str) -> int:
    """Return how many processes train together. A distribution tells this only in the newest versions of Keras."""
    if backend == "jax":
        import jax

        return jax.process_count()
    if backend == "torch":
        from ..torch.dataloader import process_count

        return process_count()
    return 1
