"""Round trips through a saved file."""

import io
import pickle

import glmle


def saved(fit, **options):
    file = io.BytesIO()
    fit.save(file, **options)
    return file.getvalue()


def loaded_from(content):
    return glmle.MLEResults.load(io.BytesIO(content))


def reloaded(fit):
    return pickle.loads(pickle.dumps(fit))
