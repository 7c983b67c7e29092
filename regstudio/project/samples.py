"""Builds the project that a sample opens as."""

from regstudio.data.dataset import Dataset
from regstudio.data.samples import Sample
from regstudio.engine.request import Request
from regstudio.engine.request_edits import with_formula
from regstudio.project.state import Project


def build_sample_project(sample: Sample, dataset: Dataset) -> Project:
    draft = Request(target=sample.target, model=sample.model, **sample.options)
    return Project(dataset, with_formula(draft, sample.formula, dataset) if sample.formula else draft)
